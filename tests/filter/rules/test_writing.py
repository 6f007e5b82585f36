"""A bad rule is refused with its line, and a good one can be shown and read again."""

import pytest
import yaml

from mailguard.config import load_config
from mailguard.config.reference import plain
from mailguard.core.errors import MailguardError
from mailguard.filter.rules.draft import rules_in_text

START = "rules:\n  - {name: first, subject: a, action: spam}\n  - name: second\n"


def load(tmp_path, text):
    (file := tmp_path / "mailguard.yaml").write_text(text)
    return load_config(file)


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        (["action: spam", "subject: '(a'"], 5, "missing )"),
        (["action: spam", "subject: '*coin*'"], 5, "write .* for any text"),
        (["action: spam", "subject: 'a(?!b)'"], 5, "look-around"),
        (["action: spam", r'subject: "\bcoin"'], 5, "single quotes"),
        (["action: spam", "subject: >", "  coin", "text: a"], 5, "line break"),
        (["action: spam", "text: '((a{100}){100}){100}'"], 5, "not a regular expression"),
        (["action: spam", "subject: ''"], 5, "not nothing"),
        (["action: spam", "text: a", "sender:"], 6, "at least 1"),
        (["action: spam", "text: a", "score_above:"], 6, "a number"),
        (["action: spam", "text: a", "size_above:"], 6, "bytes"),
        (["action: spam", "text: a", "header: {List-Id: }"], 6, "at least 1"),
        (["action: spam", "text: a", "not:"], 6, "at least one condition"),
        (["action: spam", "subjet: a"], 5, "did you mean rules[1].subject"),
        (["action: spam", "any:", "  - subject: a", "  - not: {client: 192.0.2.300}"], 7, "an IP address"),
        (["action: spam", "attachment: '*.exe, *.iso'"], 5, "[one, two]"),
        (["action: spam", "sender: com"], 5, "top-level domain"),
        (["action: spam", "sender: Ann <ann@example.org>"], 5, "no name"),
        (["action: spam", "link: https://far.example/"], 5, "a domain"),
        (["action: spam", "size_above: big"], 5, "10MB"),
        (["action: spam", "score_above: 5"], 5, "at most 1"),
        (["action: spam", "check: {dmark: fail}"], 5, "no such check"),
        (["action: spam", "check: {dmarc: failed}"], 5, "pass, fail"),
        (["action: spam", "header: {'List-Id:': a}"], 5, "a header's name"),
        (["action: ham", "any:", "  - header: {From: boss}"], 6, "use `sender`"),
        (["subject: a", "action: block"], 5, "quarantine"),
        (["subject: a"], 3, "either an action"),
        (["subject: a", "action: spam", "lean: 1"], 3, "either an action"),
        (["action: reject"], 3, "at least one condition"),
    ],
)
def test_a_bad_rule_is_refused_with_its_line(tmp_path, capfd, lines, line, cause):
    with pytest.raises(MailguardError) as refusal:
        load(tmp_path, START + "".join(f"    {one}\n" for one in lines))
    assert f"line {line}: rules[1]" in str(refusal.value) and cause in str(refusal.value)
    assert not capfd.readouterr().err


def test_names_are_distinct_and_fit_in_a_header(tmp_path):
    for name, cause in ("first", "two rules have this name"), ('"a\\nb; c"', "ASCII letters"):
        with pytest.raises(MailguardError, match=f"line 3.*{cause}"):
            load(tmp_path, START.replace("second", name) + "    subject: b\n    action: spam\n")


def test_a_sender_cannot_let_mail_in_where_nothing_authenticates(tmp_path):
    off = "checks: {authentication: false}\nrules:\n  - name: it\n"
    assert load(tmp_path, off + "    sender: example.org\n    action: reject\n").rules
    for rest in "sender: example.org\n    action: ham", "not: {sender: example.org}\n    action: reject":
        with pytest.raises(MailguardError, match=r"line 4.*forged"):
            load(tmp_path, f"{off}    {rest}\n")


def test_what_config_show_prints_can_be_read_again(tmp_path):
    rest = "    lean: -1\n    size_above: 2MB\n    score_above: 0\n"
    rest += "    not: {any: [check: {spf: fail}, text: 'a,b']}\n"
    shown = plain(load(tmp_path, START + rest))["rules"]
    assert shown[1]["not"] == {"any": [{"check": {"spf": ["fail"]}}, {"text": ["a,b"]}]}
    assert shown[1]["score_above"] == 0
    assert plain(load(tmp_path, yaml.safe_dump({"rules": shown})))["rules"] == shown


@pytest.mark.parametrize(
    "pasted",
    [
        "name: a\r\nsubject: b\r\naction: spam",
        "  - name: a\n    subject: b\n    action: spam",
        "log: {}\nrules:\n- {name: a, subject: b, action: spam}",
    ],
)
def test_a_draft_is_one_rule_a_list_or_a_config(pasted):
    assert plain(rules_in_text(pasted)) == [{"name": "a", "subject": ["b"], "action": "spam"}]
