import pytest

from mailguard.core.envelope import Envelope
from mailguard.core.errors import MailguardError
from mailguard.filter.checks.check import Mail
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import open_trainer
from mailguard.message.features.tokens import Scan
from mailguard.scoring.scores import log_odds_of
from mailguard.store.sent import SentMessage
from tests.support.command import json_lines, mailguard
from tests.support.mail import GTUBE, message, sample
from tests.support.marking import verdict_fields
from tests.support.site import Site

SALES, LEGAL = "sales@example.test", "legal@example.test"
SPAM, HAM = sample("spam", 99), sample("ham", 99)
OURS = "Authentication-Results: mx.example.test; "


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path).trained()


def offer(number):
    return (
        sample("spam", number).replace(b"sender@example.org", b"news@angling.example")
        + b"rods reels bait\r\n"
    )


def test_one_personal_lesson_helps_its_teacher_and_changes_nobody_else(site):
    before = site.judge(offer(201)).score
    site.teach(("ham", offer(200)), user=SALES)
    assert site.judge(offer(200), SALES).verdict == "ham"
    assert log_odds_of(site.judge(offer(201), SALES).score) < log_odds_of(before) - 3
    assert site.judge(offer(201), LEGAL).score == site.judge(offer(201)).score == before


@pytest.mark.parametrize("address", ["SALES@Example.Test", "sales+lists@example.test", "Shop+x@example.test"])
def test_addresses_match_without_case_detail_or_alias(site, address):
    site.configure(people={"aliases": {"shop@EXAMPLE.test": SALES}})
    mailguard("train", "--config", site.file, "--user", address, "--ham", "-", stdin=SPAM)
    assert site.judge(SPAM, SALES).verdict == site.judge(SPAM, address).verdict == "ham"
    assert (
        json_lines("check", "--config", site.file, "--user", address, "-", stdin=SPAM)[0]["verdict"] == "ham"
    )
    assert site.judge(SPAM, "sales@example.org").verdict == "spam"


def test_recipients_who_disagree_get_the_mildest_outcome(site):
    site.configure(filter={"reject_above": 0.9})
    site.teach(("ham", SPAM), user=SALES)
    for recipients in ((SALES, LEGAL), (LEGAL, SALES)):
        decision = site.result(SPAM, *recipients, answers_each=True)
        assert (decision.overall.verdict, decision.overall.action) == ("ham", "deliver")
        assert decision.for_recipient(LEGAL).action == "reject"
    assert site.judge(SPAM, LEGAL, "other@example.test").action == "reject"


@pytest.mark.parametrize(
    ("recipient", "verdict", "action"),
    [
        ("a@example.org", "spam", "reject"),
        ("a@example.test", "spam", "quarantine"),
        ("Postmaster@example.test", "spam", "deliver"),
        ("lax@example.org", "unsure", "deliver"),
    ],
)
def test_settings_by_domain_and_by_recipient(site, recipient, verdict, action):
    recipients = {
        "Example.test": {"at_most": "quarantine"},
        "postmaster@example.test": {"at_most": "deliver"},
        "lax@example.org": {"spam_above": 1},
    }
    site.configure(filter={"reject_above": 0.9}, people={"recipients": recipients})
    decision = site.judge(SPAM, recipient)
    assert (decision.verdict, decision.action) == (verdict, action)


@pytest.mark.parametrize(
    "field", ["In-Reply-To: <ours@example.test>", "References: <a@b>\r\n <ours@example.test>"]
)
def test_a_reply_leans_to_ham_and_is_never_refused(site, field):
    site.configure(filter={"spam_above": 0.01, "reject_above": 0.01})
    reply = f"{field}\r\n".encode() + SPAM
    before = site.judge(reply)
    assert before.action == "reject"
    with open_trainer(site.config) as trainer:
        trainer.note_sent([SentMessage(b"ours@example.test", SALES)])
    after = site.judge(reply)
    assert (after.rule, after.action) == ("reply", "deliver")
    assert after.score < before.score
    assert site.judge(reply + GTUBE.encode()).action == "deliver"
    assert site.judge(reply.replace(b"ours@", b"theirs@")).action == "reject"
    assert b"Rule reply" in mailguard("explain", "--config", site.file, "-", stdin=reply).stdout


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        (OURS + "dkim=pass header.d=example.org", True),
        (OURS + "spf=fail;\r\n\tDMARC=Pass (p=reject) header.from=example.org", True),
        (OURS + "spf=pass smtp.mailfrom=bounce@example.org", True),
        (OURS + 'dkim=pass (2048-bit key; secure) header.i="@example.org"', True),
        (OURS + "dkim=none\r\nDKIM-Filter: 1\r\n" + OURS + "dmarc=pass header.from=example.org", True),
        ("Authentication-Results: mx.example.test/4XbQ2k; dmarc=pass header.from=example.org", True),
        ("Authentication-Results: (a) MX.example.test 1; dmarc=pass header.from=example.org", True),
        (OURS + "dkim=none\r\nReceived: by a\r\n" + OURS + "dmarc=pass header.from=example.org", False),
        (OURS + "dmarc=fail\r\n" + OURS + "spf=pass smtp.mailfrom=example.org", False),
        ("X-Nothing: at all", False),
        (OURS + "dkim=fail header.d=example.org", False),
        (OURS + "dkim=pass header.d=evil.example", False),
        (OURS + "dkim=pass header.d=ple.org", False),
        (OURS + "dkim=pass header.d=org", False),
        (OURS + "spf=pass smtp.helo=example.org", False),
        (OURS + "dkim=none (; dkim=pass header.d=example.org)", False),
        (OURS + 'spf=pass smtp.mailfrom="a; dkim=pass header.d=example.org "@evil.example', False),
        (OURS + 'spf=pass smtp.mailfrom="a@example.org "@evil.example', False),
        (OURS + "dkim=none\r\n" + OURS + "dkim=pass header.d=example.org", False),
        ("Authentication-Results: evil.example; dkim=pass header.d=example.org", False),
        ("Authentication-Results: mx.example.test.evil.example; dkim=pass header.d=example.org", False),
        (OURS + "dkim=pass header.d=example.org\r\nFrom: other@evil.example", False),
    ],
)
def test_an_allowed_address_needs_an_aligned_pass_from_our_server(tmp_path, headers, allowed):
    site = Site(
        tmp_path, people={"allow": ["Sender@example.org"], "authentication_servers": ["mx.example.test"]}
    )
    raw = headers.encode() + b"\r\n" + HAM
    assert site.judge(raw).rule == ("allow-address" if allowed else "untrained")
    assert site.judge(raw, arrival="direct").rule == "untrained"


def test_a_display_name_is_not_an_address(tmp_path):
    site = Site(tmp_path, people={"allow": ["example.org"], "authentication_servers": ["mx.example.test"]})
    raw = f'{OURS}dkim=pass header.d=evil.example\nFrom: "a@example.org" <a@evil.example>\n\nHello'.encode()
    assert site.judge(raw).rule == "untrained"


@pytest.mark.parametrize(
    ("allow", "deny", "rule"),
    [
        ([], ["sender@example.org"], "deny-address"),
        ([], ["bounce@lists.example.net"], "deny-address"),
        ([], ["example.net"], "deny-domain"),
        ([], ["*@example.org"], "deny-domain"),
        ([], ["192.0.2.0/24"], "deny-network"),
        ([], ["ample.org", "192.0.3.0/24", "2001:db8::/32"], "score"),
        (["192.0.2.7"], ["192.0.2.0/24"], "allow-network"),
        (["sender@example.org"], ["example.org"], "allow-address"),
        (["example.org"], ["sender@example.org"], "deny-address"),
    ],
)
def test_the_narrowest_list_entry_decides_and_is_named(site, allow, deny, rule):
    site.configure(people={"allow": allow, "deny": deny, "authentication_servers": ["mx.example.test"]})
    raw = f"{OURS}dkim=pass header.d=example.org\r\n".encode() + HAM
    decision = site.judge(raw, sender="bounce@lists.example.net", client="192.0.2.7")
    assert (decision.rule, decision.verdict) == (rule, "spam" if "deny" in rule else "ham")
    assert rule == "score" or f"rule={rule}" in verdict_fields(raw, decision, "1")[0][1]


def test_trusted_results_are_kept_with_the_passages_but_are_no_tokens(tmp_path):
    raw = message(headers=OURS + "dkim=fail header.d=example.org\n")

    def kept(servers):
        site = Site(tmp_path, people={"authentication_servers": servers})
        passages = Material.of(raw, site.config).passages
        assert sorted(passages) == sorted(site.result(raw).passages)
        assert not [token for token in Scan([passages]).spellings().values() if "dkim" in token]
        return dict(passages).get(b"auth-dkim")

    assert (kept(["mx.example.test"]), kept(["other.example.test"])) == (b"fail example.org", None)


@pytest.mark.parametrize(
    ("people", "cause"),
    [
        ({"deny": ["192.0.2.300"]}, "a mail address, a domain, or a network"),
        ({"deny": ["A <a@example.org>"]}, "a mail address, a domain, or a network"),
        ({"aliases": {"a@x.test": "b@x.test", "b@x.test": "c@x.test"}}, "itself an alias"),
    ],
)
def test_settings_that_could_not_work_are_refused(tmp_path, people, cause):
    with pytest.raises(MailguardError, match=cause):
        Site(tmp_path, people=people)


def test_mail_judged_together_gets_what_it_would_alone(site):
    site.teach(("ham", SPAM), user=SALES)
    # The last is no message at all, so reading it fails.
    sent = [(SPAM, (SALES,)), (HAM, ()), (SPAM, (LEGAL,)), (None, ())]
    mails = [Mail(Envelope(recipients=recipients), raw) for raw, recipients in sent]
    for some in (mails[:3], mails):
        together = [result.overall for result in site.engine.judge_together(some)]
        assert together == [site.engine.judge(mail).overall for mail in some]
    assert [decision.verdict for decision in together] == ["ham", "ham", "spam", "unsure"]
