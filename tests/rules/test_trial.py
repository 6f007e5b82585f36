"""Trying rules on files and on the history, and counting their hits."""

import html

import pytest
import yaml

from mailguard.checks.check import Mail, evidence
from mailguard.envelope import Envelope
from mailguard.history.database import open_history
from mailguard.history.entry import Excerpt
from mailguard.history.recording import Record, rows_for, write_rows
from mailguard.history.rule_hits import rule_hits
from mailguard.pipeline.rule_trial import try_on_history
from mailguard.rules.draft import rules_in_text
from mailguard.verdict import Outcome
from tests.support.command import json_lines, mailguard
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message, sample
from tests.support.site import Site

ANN = ("ann@example.test",)
COINS = "{name: coins, subject: '(?i)bitcoin', action: quarantine}"
WITH_FILE = (
    "--b\n\nSee this.\n--b\nContent-Type: application/pdf\n"
    'Content-Disposition: attachment; filename="a b.pdf"\n\n%PDF-1.4\n--b--'
)
MAIL = [
    message("Please wire\nthe money. See https://pay.far.example/now", "Invoice", "List-Id: <a.example>\n"),
    message("filler " * 3000 + "".join(f"w{n} " for n in range(9000)) + "wire the money" + " end" * 900),
    message(WITH_FILE, "Wire the money", "Content-Type: multipart/mixed; boundary=b\nX-Spam-Level: ***\n"),
    message('<img src="http://far.example/a.png">Hi', "x " * 200 + "Invoice", "Content-Type: text/html\n"),
    message(),
]


def trial(site, rule, since=0, most=None):
    return try_on_history(site.config, rules_in_text(rule), since, most)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    return site, site.record(*MAIL, recipients=ANN, client="192.0.2.1", sender="a@far.example")


@pytest.mark.parametrize(
    ("condition", "unjudged"),
    [
        ("sender: far.example", 0),
        ("sender: sender@example.org", 0),
        ("recipient: ann@example.test", 0),
        ("login: ann", 0),
        ("client: 192.0.2.0/24", 0),
        ("subject: Invoice", 1),
        ("text: '(?i)wire the money'", 1),
        ("link: far.example", 2),
        ("header: {List-Id: example}", 0),
        ("header: {X-Spam-Level: '.'}", 5),
        ("attachment: '*.pdf'", 0),
        ("attachment: '*.exe'", 1),
        ("size_above: 1kB", 5),
        ("score_above: 0.4", 5),
    ],
)
@pytest.mark.parametrize("negated", [False, True])
def test_the_history_agrees_with_the_message_or_says_that_it_cannot(
    recorded, tmp_path, condition, unjudged, negated
):
    site, ids = recorded
    rule = f"{{name: it, action: reject, {f'not: {{{condition}}}' if negated else condition}}}"
    live = Site(tmp_path, rules=[yaml.safe_load(rule)])
    decisions = [live.judge(raw, *ANN, client="192.0.2.1", sender="a@far.example") for raw in MAIL]
    refused = {mail_id for mail_id, one in zip(ids, decisions, strict=True) if one.action == "reject"}
    tried = trial(site, rule)
    changed = {change.entry.id for change in tried.changes}
    assert changed <= refused and len(refused - changed) <= tried.tallies["it"].unjudged <= unjudged
    assert bool(tried.tallies["it"].unknown) == bool(tried.tallies["it"].unjudged)


def test_mail_taught_as_ham_is_warned_of_however_it_was_taught(tmp_path):
    site = Site(tmp_path)
    raws = [message(f"Number {n}", "Bitcoin") for n in range(3)]
    ids = site.record(*raws, message(), recipients=ANN)
    site.teach(("ham", raws[0]))
    site.teach(("ham", raws[1]), user=ANN[0])
    tried = trial(site, COINS)
    warnings = {change.entry.id: change.warning for change in tried.changes}
    assert warnings == {ids[0]: "taught as ham", ids[1]: "taught as ham", ids[2]: ""}
    assert (tried.examined, tried.hams_caught, tried.is_cut_short) == (4, 2, False)
    assert trial(site, COINS, most=3).is_cut_short


def test_what_would_not_have_changed_is_not_listed(tmp_path):
    site = Site(tmp_path, rules=[{"name": "more", "subject": "Hello", "lean": 2}]).trained()
    site.record(message(GTUBE), sample("ham", 900), spam := sample("spam", 900), recipients=ANN)
    tried = trial(site, "{name: all, recipient: example.test, action: ham}")
    assert (tried.tallies["all"].matched, tried.tallies["all"].changed) == (3, 1)
    assert tried.changes[0].entry.subject.encode() in spam
    assert trial(site, "{name: high, score_above: 0.9, action: reject}").tallies["high"].changed == 1
    assert trial(site, "{name: push, recipient: example.test, lean: 50}").tallies["push"].changed == 1


def test_a_rule_for_one_of_two_recipients_would_have_held_it(tmp_path):
    site = Site(tmp_path)
    site.record(message(), recipients=("bob@example.test", *ANN))
    (change,) = trial(site, "{name: hers, recipient: ann@example.test, action: reject}").changes
    assert change.after.action == "quarantine"


def test_live_rules_change_nothing_in_their_own_history(tmp_path):
    big = {"name": "big", "size_above": 1, "action": "reject"}
    site = Site(tmp_path, rules=[big, yaml.safe_load(COINS)])
    site.record(message(subject="Bitcoin"))
    tried = try_on_history(site.config, site.config.rules, 0)
    assert (tried.tallies["coins"].matched, tried.changes) == (1, [])


def test_the_history_knows_whether_the_sender_was_authenticated(tmp_path):
    site = Site(tmp_path)
    site.record(message())
    mail = Mail(Envelope("smtp"), message(), results={"dkim": [evidence("dkim", "pass", "example.org", "")]})
    result = site.engine.judge(mail)
    excerpt = Excerpt.of(mail.message, result.passages, result.evidence)
    record = Record(
        mail.envelope, result.overall, Outcome("delivered", ""), checks=result.checks, excerpt=excerpt
    )
    write_rows(site.config, [rows_for(record, "mx", site.config.people)])
    changes = trial(site, "{name: ours, sender: example.org, action: ham}").changes
    assert [change.entry.id for change in changes] == [mail.envelope.id]


def test_hits_are_counted_and_tried_in_either_database(new_site, tmp_path):
    site = new_site(
        tmp_path, rules=[{"name": name, "subject": "coin", "action": "spam"} for name in ("a", "b")]
    )
    site.record(
        message(subject="coin"), message(subject="bitcoin"), message(), recipients=(*ANN, "b@example.test")
    )
    with open_history(site.config) as history:
        hits = rule_hits(history)
    assert (hits.matched, hits.decided, set(hits.latest)) == ({"a": 2, "b": 2}, {"a": 2}, {"a", "b"})
    assert len(trial(site, COINS).changes) == 1


@pytest.mark.slow
def test_the_command(tmp_path):
    site = Site(tmp_path, rules=[{"name": "near", "client": "192.0.2.0/24", "action": "reject"}])
    (file := tmp_path / "mail.eml").write_bytes(raw := message(subject="Bitcoin"))
    (draft := tmp_path / "draft.yaml").write_text(
        f"- {COINS}\n- {{name: big, size_above: 1MB, action: spam}}"
    )
    command = "rules", "test", "--config", site.file
    assert "near: It cannot be judged without knowing: client." in mailguard(*command, file).stdout.decode()
    (found,) = json_lines(*command, file, "--client", "192.0.2.1")
    assert (found["matched"], found["action"], found["rule"]) == (["near"], "reject", "rule:near")
    explained = mailguard("explain", "--config", site.file, file, "--client", "192.0.2.1").stdout.decode()
    assert "Rule rule:near: Your rule near decided." in explained
    (mail_id,) = site.record(raw)
    site.teach(("ham", raw))
    first, *rest = mailguard(*command, "--history", "--rules", draft).stdout.decode().splitlines()
    assert first.startswith(mail_id) and "-> spam/quarantine by rule:coins WARNING: taught as ham" in first
    assert "  It could not be judged on 1 more. The history has too little of: size." in rest
    (found,) = json_lines(*command, "--history", "--rules", draft)
    assert (found["rules"]["big"]["unknown"], found["changes"][0]["taught"]) == ({"size": 1}, "ham")


@pytest.mark.slow
def test_the_console(tmp_path):
    with WebDaemon(
        tmp_path, config={"rules": [{"name": "greeting", "subject": "Hello", "action": "spam"}]}
    ) as web:
        web.take(message())
        mail_id = web.take(message(subject="<script>Bitcoin</script>"))
        web.run("train", "--id", mail_id, "--as", "ham")
        assert web.request("/rules").status == 401
        cookie, csrf = web.sign_in()
        row = web.request("/rules", Cookie=cookie).text.partition("<td>greeting</td>")[2]
        assert row.count('<td class="number">1</td>') == 2
        assert web.submit("/rules", cookie, rule=COINS).status == 403
        page = web.submit("/rules", cookie, csrf=csrf, rule=COINS).text
        assert "1 of 2 messages would have changed" in " ".join(page.split())
        assert mail_id in page and "taught as ham" in page and "<script>Bit" not in page
        bad = "name: a\nsubject: '</textarea>('\naction: spam"
        refused = web.submit("/rules", cookie, csrf=csrf, rule=bad)
        assert refused.status == 400 and "line 2" in refused.text and refused.text.count("</textarea>") == 1
        assert bad in html.unescape(refused.text)
