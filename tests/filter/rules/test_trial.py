"""Trying rules on files and on the history, and counting their hits."""

import contextlib
import html
import random
import tarfile
import time
from pathlib import Path

import pytest
import yaml

from mailguard.core.envelope import Envelope
from mailguard.core.reason import about, because
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail, noted_result
from mailguard.filter.grounds import unpack_grounds
from mailguard.filter.recipients import Recipients
from mailguard.filter.rule_trial import RuleCounts, try_on_history
from mailguard.filter.rules.draft import rules_in_text
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.recording import rows_for, write_rows
from mailguard.records.history.results import as_json, results_in, stored
from mailguard.records.history.rule_hits import rule_hits
from mailguard.records.history.schema import MIGRATIONS
from mailguard.services.choices import choose
from mailguard.services.senders import add_entry
from mailguard.store.db.copying import copy_tables, tables_of
from mailguard.store.db.database import bring_up_to_date
from mailguard.store.db.opening import open_database
from mailguard.store.db.sqlite import SqliteDatabase
from tests.support.actors import admin
from tests.support.command import json_lines, mailguard
from tests.support.files import PROGRAM, rar, with_file, zipped
from tests.support.http import WebDaemon
from tests.support.mail import GTUBE, message, sample
from tests.support.shared import read_index
from tests.support.site import Site, record_of

ANN = ("ann@example.test",)
COINS = "{name: coins, subject: '(?i)bitcoin', action: quarantine}"
WITH_FILE = (
    "--b\n\nSee this.\n--b\nContent-Type: application/pdf\n"
    'Content-Disposition: attachment; filename="a b.pdf"\n\n%PDF-1.4\n--b--'
)
MAIL = [
    message("Please wire\nthe money. See https://pay.far.example/now", "Invoice", "List-Id: <a.example>\n"),
    message(
        "Grüße, ｆiller " * 350 + "wire the money" + " end" * 200,
        headers="X-Pad: " + "pad " * 900 + "\n" + "X-Pad: a\n" * 90,
    ),
    message(WITH_FILE, "Wire the money", "Content-Type: multipart/mixed; boundary=b\nX-Spam-Level: ***\n"),
    message('<img src="http://far.example/a.png">Hi', "x " * 200 + "Invoice", "Content-Type: text/html\n"),
    message('<a href="https:far.example">Hi</a>', "=?latin-1?q?Gr=FC=DFe?=", "Content-Type: text/html\n"),
    with_file("setup.exe crash log.txt", b"It stopped."),
    with_file("photos.zip", zipped({"holiday.jpg": PROGRAM})),
    with_file("locked.rar", rar("a.txt", b"secret", locked=True)),
    message(GTUBE),
    message(),
]


def trial(site, rule, since=0, most=None):
    return try_on_history(site.config, rules_in_text(rule), since, most)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    return site, site.record(*MAIL, recipients=ANN, client="192.0.2.1", sender="a@far.example")


@pytest.mark.parametrize(
    ("condition", "matches"),
    [
        ("sender: far.example", 10),
        ("sender: sender@example.org", 10),
        ("recipient: ann@example.test", 10),
        ("login: ann", 0),
        ("client: 192.0.2.0/24", 10),
        ("subject: Invoice|Grüße", 3),
        ("text: '(?i)wire the money'", 2),
        ("link: far.example", 2),
        ("header: {List-Id: example}", 1),
        ("header: {X-Spam-Level: '.'}", 1),
        ("attachment: '*.pdf'", 1),
        ("attachment: '*.exe'", 1),
        ("attachment_type: application/zip", 1),
        ("attachment_problem: encrypted", 1),
        ("check: {gtube: found}", 1),
        ("size_above: 10kB", 1),
    ],
)
@pytest.mark.parametrize("negated", [False, True])
def test_a_trial_gives_what_the_live_rule_does(recorded, tmp_path, condition, matches, negated):
    site, ids = recorded
    rule = f"{{name: it, action: reject, {f'not: {{{condition}}}' if negated else condition}}}"
    live = Site(tmp_path, rules=[yaml.safe_load(rule)])
    decisions = [live.judge(raw, *ANN, client="192.0.2.1", sender="a@far.example") for raw in MAIL]
    refused = {mail_id for mail_id, its in zip(ids, decisions, strict=True) if its.action == "reject"}
    tried = trial(site, rule)
    assert {change.entry.id for change in tried.changes} == refused
    assert tried.by_rule["it"] == RuleCounts(matched=len(refused), changed=len(refused))
    assert negated or len(refused) == matches


def test_a_trial_gives_each_recipient_the_live_fate_whatever_the_rules_and_the_front_end(tmp_path):
    chance, bob = random.Random(0), "bob@example.test"
    settings = {
        "filter": {"quarantine_above": 0.99},
        "people": {"recipients": {bob: {"at_most": "quarantine"}}},
    }
    site = Site(tmp_path, **settings).trained()
    choose(admin(site.config), ANN[0], "none")
    add_entry(admin(site.config), "block", "192.0.2.9", bob)
    conditions = [
        {"recipient": bob},
        {"recipient": "example.test"},
        {"score_above": 0.9},
        {"score_below": 0.5},
    ]
    deeds = [
        {"lean": 30},
        {"lean": -30},
        *({"action": name} for name in ("ham", "spam", "quarantine", "reject")),
    ]
    doors = [{}, {"can_reject": False}, {"answers_each": True}, {"can_drop_recipients": True}]
    changes = 0
    for number in range(60):
        old, new = (
            {"name": name} | chance.choice(conditions) | chance.choice(deeds) for name in ("old", "new")
        )
        raw, to = (
            sample(chance.choice(["spam", "ham"]), 900 + number),
            chance.choice([ANN, (bob,), (*ANN, bob)]),
        )
        envelope = {"client": chance.choice(["192.0.2.1", "192.0.2.9"]), **chance.choice(doors)}
        fates = []
        for rules in [new, old], [old]:
            result = site.configure(**settings, rules=rules).result(raw, *to, via="smtp", **envelope)
            fates.append([(its.verdict, its.action) for its in map(result.for_recipient, to)])
        since = time.time()
        site.record(raw, recipients=to, **envelope)
        found = trial(site, yaml.safe_dump(new), since).changes
        live = [now for now, was in zip(*fates, strict=True) if now != was]
        assert [(change.after.verdict, change.after.action) for change in found] == live[:1], (old, new, to)
        changes += len(found)
    assert 10 < changes < 50


def test_a_message_that_came_several_times_counts_once(new_site, tmp_path):
    site = new_site(tmp_path, rules=[{"name": "live", "subject": "Bitcoin", "action": "spam"}])
    raw = message(subject="Bitcoin")
    for hop in range(3):
        site.record(f"Received: by mx id {hop}\r\n".encode() + raw, recipients=ANN, client=f"192.0.2.{hop}")
    for rule in (COINS, "{name: coins, client: 192.0.2.0, action: reject}"):
        tried = trial(site, rule)
        assert (tried.examined, len(tried.changes), tried.by_rule["coins"]) == (1, 1, RuleCounts(1, 1))
    with open_history(site.config) as history:
        assert rule_hits(history)[:2] == ({"live": 1}, {"live": 1})


def test_what_is_too_large_to_keep_or_damaged_is_not_guessed(tmp_path):
    site = Site(tmp_path)
    links = " ".join(f"http://h{number}.example/" for number in range(2001))
    site.record(message(links + " word" * 60_000))
    damaged = site.record(message("One"), message("Two"))
    with open_history(site.config) as history, history.database.writing():
        history.database.query("UPDATE verdicts SET grounds = 'x' WHERE id = ?", damaged[:1])
        history.database.query("UPDATE verdict_texts SET kept = ? WHERE id = ?", [b"x", damaged[1]])
    tried = trial(site, "{name: it, not: [{text: money}, {link: far.example}], action: spam}")
    assert tried.by_rule["it"] == RuleCounts(unjudged=3, unknown={"text": 1, "link": 1, "older entries": 2})
    assert tried.unjudged == 2


@pytest.mark.parametrize(
    ("text", "counts"),
    [("wire the money", RuleCounts(1, 1)), ("the last words", None), (r"w\d+$", None)],
)
def test_a_long_text_is_judged_only_by_the_start_that_was_kept(tmp_path, text, counts):
    site = Site(tmp_path)
    site.record(message("wire the money " + "".join(f"w{n} " for n in range(9000)) + "the last words"))
    tried = trial(site, f"{{name: it, text: '{text}', action: reject}}")
    assert tried.by_rule["it"] == (counts or RuleCounts(unjudged=1, unknown={"text": 1}))


def kept_of(site, raw, **envelope):
    [mail_id] = site.record(raw, **envelope)
    with open_history(site.config) as history:
        return repr(history.grounds(mail_id))


def test_nothing_of_a_private_message_is_kept_but_its_headlines(tmp_path):
    raw = b"X-Note: secret\r\n" + with_file(
        "secret.txt", b"secret", text="A secret at http://secret.example/"
    )
    kept = [kept_of(Site(tmp_path), raw, leaves=is_private) for is_private in (False, True)]
    assert kept[0].count("secret") >= 4 and "secret" not in kept[1] and "Hello" in kept[1]


def test_the_text_is_kept_once_and_no_sentence_at_all(tmp_path):
    kept = kept_of(Site(tmp_path, people={"deny": ["example.org"]}), message("Meet me at noon."))
    assert kept.count("Meet me at noon.") == 1 and "deny-domain" in kept and "deny list" not in kept


def test_a_result_comes_back_from_the_history_as_it_went_in():
    reason = about(because("own-list", "b\udcff@example.org"), "\0", 2, 0.5)
    result = CheckResult("lists", "deny", reason, "deny", "deny-domain", "a.example", "header.d", lean=-2.0)
    assert results_in(as_json({"results": [stored(result)]})) == [result]


@pytest.mark.slow
def test_real_mail_is_decided_again_as_it_was_and_as_other_cutoffs_would_have_it(tmp_path, corpus):
    lessons = [
        (label, path.read_bytes())
        for label, path in random.Random(0).sample(read_index(corpus("spamassassin")), 300)
    ]
    rules = [
        {"name": "offer", "text": "(?i)free", "lean": 1},
        {"name": "high", "score_above": 0.6, "lean": 0.5},
    ]
    settings = {
        "rules": rules,
        "people": {"deny": ["yahoo.com"], "recipients": {ANN[0]: {"at_most": "deliver"}}},
    }
    site = Site(tmp_path, **settings)
    site.teach(*lessons[:100])
    raws, to = [raw for _, raw in lessons[100:]], ("bob@example.test", *ANN)
    door = {"answers_each": True}
    ids = site.record(*raws, recipients=to, **door)

    def live():
        return [list(map(site.result(raw, *to, via="smtp", **door).for_recipient, to)) for raw in raws]

    before = live()
    with open_history(site.config) as history:
        for mail_id, decisions in zip(ids, before, strict=True):
            _, packed, kept = history.grounds(mail_id)
            assert decided_again(site, unpack_grounds(packed), kept) == decisions
            recorded = [
                (fate.verdict, fate.score, fate.rule, fate.action) for fate in history.entry(mail_id).fates
            ]
            assert recorded == [(was.verdict, was.score, was.rule, was.action) for was in decisions]
    assert len({was.rule for decisions in before for was in decisions}) > 2
    assert not try_on_history(
        site.config, site.config.rules, 0, cutoffs={"spam_above": site.config.filter.spam_above}
    ).changes

    cutoffs = {"ham_below": 0.02, "spam_above": 0.1, "quarantine_above": 0.9, "reject_above": 0.999}
    site.configure(**settings, filter=cutoffs)
    after = live()
    site.configure(**settings).teach(*lessons[100:])
    tried = try_on_history(site.config, site.config.rules, 0, cutoffs=cutoffs)
    expected = {}
    for mail_id, (label, _), old, new in zip(ids, lessons[100:], before, after, strict=True):
        for was, now in zip(old, new, strict=True):
            if (was.verdict, was.action) != (now.verdict, now.action):
                expected.setdefault(mail_id, (was, now, label))
    assert {change.entry.id: change[1:] for change in tried.changes} == expected
    assert len(expected) > 20 and tried.hams_caught > 0


def decided_again(site, grounds, kept):
    def words_for(address, _layer):
        return grounds.recipients[address].words if address else grounds.site_words

    results = grounds.as_mail(kept).all_results()
    again = Recipients(
        site.engine.policies, grounds.envelope, results, words_for, lambda to, _: grounds.rules_for(to)
    )
    return list(map(again.fates().for_recipient, grounds.recipients))


def test_a_version_5_history_still_shows_and_is_counted_as_not_judged(new_site, tmp_path):
    """version-5.tar.xz is as a release wrote it. Never remake it."""
    with tarfile.open(Path(__file__).parents[2] / "records/history/version-5.tar.xz") as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(tmp_path / "state")
    site = new_site(tmp_path)
    if site.url:
        with (
            contextlib.closing(SqliteDatabase(site.state / "history.sqlite", create=False)) as old,
            contextlib.closing(open_database(site.config, "history", True)) as shared,
        ):
            bring_up_to_date(shared, MIGRATIONS[:5], True)
            with shared.writing():
                copy_tables(old, shared, tables_of(MIGRATIONS[:5]))
    [mail_id] = site.record(message("Another.", "Bitcoin"))
    with open_history(site.config) as history:
        older = history.search(Query("ann@example.test"))
        assert sorted(entry.subject for entry in older) == ["Bitcoin", "Bitcoin", "Lunch"]
        assert all(len(entry.fates) == 2 and history.text(entry.id)[1] for entry in older)
        assert rule_hits(history).matched == {"coins": 1}
        shown = [found.sentence for entry in older for found in entry.checks]
        assert any(sentence.startswith("It matches your rule coins, which") for sentence in shown)
    tried = trial(site, COINS)
    assert [change.entry.id for change in tried.changes] == [mail_id]
    assert (tried.examined, tried.by_rule["coins"]) == (3, RuleCounts(1, 1, 2, {"older entries": 2}))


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
    assert (tried.by_rule["all"].matched, tried.by_rule["all"].changed) == (3, 1)
    assert tried.changes[0].entry.subject.encode() in spam
    assert trial(site, "{name: high, score_above: 0.9, action: reject}").by_rule["high"].changed == 1
    assert trial(site, "{name: push, recipient: example.test, lean: 50}").by_rule["push"].changed == 1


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
    assert (tried.by_rule["coins"].matched, tried.changes) == (1, [])


def test_the_history_knows_whether_the_sender_was_authenticated(tmp_path):
    site = Site(tmp_path)
    site.record(message())
    signature = "DKIM-Signature: d=example.org; h=from:to:subject; l=6\n"
    raw = message("Paid", headers=signature)
    mail = Mail(Envelope("smtp"), raw, results={"dkim": [noted_result("dkim", "pass", "example.org", "")]})
    result = site.engine.judge(mail)
    record = record_of(mail, result)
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
        f"- {COINS}\n- {{name: far, client: 192.0.2.1, action: spam}}"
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
    assert "  It could not be judged on 1 more. The history has too little of: client." in rest
    assert "0 of 1 messages" in mailguard(*command, "--history", "--spam-above", "0.7").stdout.decode()
    refused = mailguard(*command, "--history", "--spam-above", "0.7", "--reject-above", "0.6", succeed=False)
    assert refused.returncode and b"expected spam_above (0.7) to be at most" in refused.stderr
    (found,) = json_lines(*command, "--history", "--rules", draft)
    assert (found["rules"]["far"]["unknown"], found["changes"][0]["taught"]) == ({"client": 1}, "ham")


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
        assert mail_id in page and "taught as good" in page and "<script>Bit" not in page
        bad = "name: a\nsubject: '</textarea>('\naction: spam"
        refused = web.submit("/rules", cookie, csrf=csrf, rule=bad)
        assert refused.status == 400 and "line 2" in refused.text and refused.text.count("</textarea>") == 1
        assert bad in html.unescape(refused.text)
