"""Signs of deception, together with lists, records, rules, the quarantine and the front ends."""

import pytest

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.signs import sign
from mailguard.core.verdict import CheckResult
from mailguard.filter.decide import decide
from mailguard.filter.word_score import WordScore
from mailguard.services.senders import add_entry
from tests.support import deception
from tests.support.actors import admin
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.deception import FALSE_LINKS, READER
from tests.support.envelopes import envelope_of
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port
from tests.support.results import results_of
from tests.support.site import Site
from tests.support.smtp import send

STRONG, LINK, BANK, GIFTS = map(sign, ("false-link", "mismatched-link", "new-bank-details", "gift-cards"))
OWN_ALLOW = CheckResult("lists", "allow", None, "allow", "allow-address", person=READER)
HARSH = FilterSettings(quarantine_above=0.9, reject_above=0.9)
VOUCHED = b"Authentication-Results: mx.test; dmarc=pass header.from=orchard.example\r\n"


def decided(results, score=0.0, lessons=99, unfiltered=False, **envelope):
    policy = Policy(HARSH, "reject", is_unfiltered=unfiltered)
    return decide(results, WordScore(score, lessons), policy, envelope_of("smtp", **envelope))


@pytest.mark.parametrize("signs", [[STRONG], [LINK, BANK]], ids=["strong", "two weak"])
@pytest.mark.parametrize("lessons", [0, 99])
def test_signs_mark_mail_whoever_sent_it_and_never_refuse_it(signs, lessons):
    for beside in ([], [OWN_ALLOW], *map(results_of, ("good-sender", "correspondent", "reply", "greylist"))):
        for unfiltered in (False, True):
            decision = decided([*signs, *beside], lessons=lessons, unfiltered=unfiltered)
            assert (decision.verdict, decision.rule, decision.points) == ("spam", "deception", 5)
            assert decision.action != "reject"
            assert decision.signs == tuple(found.outcome for found in signs)


def test_spam_words_have_it_refused_unless_something_speaks_for_its_sender():
    assert decided([STRONG], 1.0).action == "reject"
    for beside in ([OWN_ALLOW], results_of("correspondent")):
        assert decided([STRONG, *beside], 1.0).action == "quarantine"


@pytest.mark.parametrize("signs", [[LINK], [BANK, GIFTS]], ids=["one", "two in one place"])
@pytest.mark.parametrize(("score", "lessons"), [(0.1, 99), (0.89, 99), (0.5, 0)])
def test_a_weak_sign_changes_nothing(signs, score, lessons):
    assert decided(signs, score, lessons) == decided([], score, lessons)


def test_a_weak_sign_keeps_a_record_from_saving_spam_but_not_an_allow_entry():
    record = results_of("correspondent")
    assert decided(record, 0.95).verdict == "ham"
    decision = decided([*record, BANK], 0.95)
    assert (decision.verdict, decision.action, decision.signs) == ("spam", "quarantine", (BANK.outcome,))
    assert decided([*record, BANK, OWN_ALLOW], 0.95).verdict == "ham"


@pytest.mark.parametrize("excuse", ["allow-address", "allow-network", "rule:ham"])
def test_the_administrator_excuses_it(excuse):
    decision = decided([STRONG, *results_of(excuse)])
    assert (decision.verdict, decision.signs) == ("ham", ())


def test_a_users_allow_entry_does_not_excuse_a_protected_name():
    decision = decided([OWN_ALLOW, *results_of("protected-name")])
    assert (decision.verdict, decision.rule, decision.signs) == (
        "spam",
        "protected-name",
        ("protected-name",),
    )


def test_signs_neither_stop_outgoing_mail_nor_suspend_a_login(tmp_path):
    assert decided([STRONG], leaves=True).verdict == "ham"
    to_colleague = Site(tmp_path).result(FALSE_LINKS[0], READER, login="kim")
    assert (to_colleague.overall.rule, to_colleague.counts_against_login) == ("deception", False)


def test_only_the_sites_entry_excuses_the_next_message(tmp_path):
    site, raw = Site(tmp_path, people={"authentication_servers": ["mx.test"]}), VOUCHED + FALSE_LINKS[0]
    site.teach(("ham", raw))
    add_entry(admin(site.config), "allow", "kim@orchard.example", READER)
    assert site.judge(raw, READER).rule == "deception"
    add_entry(admin(site.config), "allow", "orchard.example")
    assert site.judge(raw, READER).verdict == "ham"


def test_a_rule_can_match_a_sign(tmp_path):
    site = Site(
        tmp_path, rules=[{"name": "banks", "check": {"deception": BANK.outcome}, "action": "quarantine"}]
    )
    decision = site.judge(deception.letter(deception.BOSS, "Bank", deception.BANK_CHANGES[0]), READER)
    assert (decision.rule, decision.action) == ("rule:banks", "quarantine")


def test_our_header_gives_no_tokens(tmp_path):
    site, raw = Site(tmp_path), FALSE_LINKS[0]
    marked = b"X-Mailguard-Deception: false-link\r\n" + raw
    assert site.result(marked).passages == site.result(raw).passages


def named(raw):
    return [line for line in raw.splitlines() if line.lower().startswith(b"x-mailguard-deception")]


@pytest.mark.slow
def test_the_proxy_the_milter_and_a_release_name_the_sign_and_remove_forged_names(tmp_path):
    forged, ours = b"X-MAILGUARD-DECEPTION: none\r\n", [b"X-Mailguard-Deception: false-link"]
    config = {"people": {"recipients": {"held.test": {"quarantine_above": 1}}}}
    with Daemon(tmp_path, "--milter", f"127.0.0.1:{(port := free_port())}", config=config) as daemon:
        for raw, expected in ((forged + FALSE_LINKS[0], ours), (forged + deception.HONEST_LINKS[0], [])):
            before = set(daemon.delivered())
            assert send(daemon.port, raw).startswith("250")
            assert [named(copy) for copy in set(daemon.delivered()) - before] == [expected]
            with MilterClient(port) as milter:
                assert named(edited(raw, milter.send(raw))) == expected
        before = set(daemon.delivered())
        mail_id = send(daemon.port, FALSE_LINKS[1], recipients=["ann@held.test"]).split()[-1].rstrip(")")
        daemon.write_config(config | {"server": {"maildir": str(daemon.maildir)}})
        mailguard(
            "quarantine", "release", mail_id, "--config", daemon.config_file, "--state-dir", daemon.state_dir
        )
        assert [named(copy) for copy in set(daemon.delivered()) - before] == [ours]
