"""Every code has a sentence, every sentence is used, and none is made while mail is judged."""

import ast
import re
from pathlib import Path
from string import Formatter

import mailguard
from mailguard.authentication.dmarc_record import POLICIES
from mailguard.core import reason, verdict
from mailguard.core.codes import DECISIONS, REASONS
from mailguard.core.reason import about, because, listing
from mailguard.core.verdict import CheckResult, RuleCode, decision_sentence
from tests.support.mail import GTUBE, message
from tests.support.site import Site

ROOT = Path(mailguard.__file__).parent
WORKED_OUT = {
    "f'spf-{match.result}'": ["spf-pass", "spf-fail", "spf-softfail", "spf-neutral"],
    "f'dmarc-asks-{policy}'": [f"dmarc-asks-{policy}" for policy in POLICIES],
    "UPSTREAM": ["upstream"],
    "code": [],
}


def codes_in(node):
    if isinstance(node, ast.IfExp):
        return codes_in(node.body) + codes_in(node.orelse)
    return [node.value] if isinstance(node, ast.Constant) else WORKED_OUT[ast.unparse(node)]


def reasons_given():
    """Each code in the source, with the number of its arguments."""
    for path in ROOT.rglob("*.py"):
        source = path.read_text()
        for call in ast.walk(ast.parse(source)) if re.search(r"(because|NotVerified)\(", source) else ():
            if isinstance(call, ast.Call) and (name := ast.unparse(call.func)) in ("because", "NotVerified"):
                code, *arguments = call.args[name == "NotVerified" :]
                yield from ((found, len(arguments)) for found in codes_in(code))


def test_every_reason_has_a_sentence_and_the_arguments_for_it():
    given = set(reasons_given())
    assert {code for code, _ in given} | {"as-recorded"} == set(REASONS)
    for code, count in given:
        places = [int(place) for _, place, _, _ in Formatter().parse(REASONS[code]) if place]
        assert max(places, default=-1) < count, code


def test_every_decision_has_a_sentence():
    # A history that an earlier release wrote may hold `opening`.
    assert set(DECISIONS) == {*RuleCode, "opening"}
    assert decision_sentence("rule:deny-all") == "Your rule deny-all decided."


def test_arguments_stay_text():
    found = CheckResult("lists", "deny", about(because("own-list", "{0}@xn--bcher-kva.example"), "{1.real}"))
    assert found.sentence == "{0}@bücher.example's own deny list has {1.real}."
    assert CheckResult("virus", "infected").sentence == "ClamAV found ?."
    assert str(listing(["a", because("quoted", "b"), "c"], 2)) == 'a, "b", c and 2 more'


def test_no_sentence_is_made_while_mail_is_judged(tmp_path, monkeypatch):
    rules = [{"name": "all", "size_above": 1, "lean": 1}]
    site = Site(tmp_path, people={"deny": ["example.org"]}, rules=rules)
    for module in (reason, verdict):
        monkeypatch.setattr(module, "filled", None)
    found = site.result(message(GTUBE), "ann@example.test").checks
    assert [result.outcome for result in found] == ["found", "odd-message-id", "deny", "all"]
