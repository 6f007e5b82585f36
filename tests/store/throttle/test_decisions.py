"""Whose mail the greylist defers, and whose login is believed."""

import pytest

from mailguard.cli.doctor.connections import check_next_hop
from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.envelope import UNNAMED_LOGIN, Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.copies import mildest
from mailguard.filter.decide import decide
from mailguard.filter.outgoing import leaves
from mailguard.filter.word_score import WordScore
from mailguard.message.headers.received import topmost_login
from tests.support.envelopes import envelope_of
from tests.support.mail import GTUBE, message
from tests.support.network import free_port
from tests.support.results import results_of
from tests.support.site import Site

HAM, UNSURE, SPAM, UNTRAINED = (
    WordScore(0.0, 999),
    WordScore(0.6, 999),
    WordScore(1.0, 999),
    WordScore(0.5, 0),
)


def decided(words, *rules, at_most="reject", **settings):
    results = results_of(*rules)
    return decide(results, words, Policy(FilterSettings(**settings), at_most), Envelope())


@pytest.mark.parametrize(
    ("rules", "deferred"),
    [
        (["greylist"], [UNSURE, UNTRAINED]),
        (["greylist-unsure"], [UNSURE]),
        *(
            (["greylist", other], [])
            for other in ("reply", "good-sender", "allow-address", "released", "rule:ham", "rule:reject")
        ),
    ],
)
def test_only_doubtful_mail_waits(rules, deferred):
    assert [
        one for one in (HAM, UNSURE, SPAM, UNTRAINED) if decided(one, *rules).action == "defer"
    ] == deferred


def test_an_observer_and_a_recipient_who_wants_everything_defer_nothing():
    assert decided(UNSURE, "greylist", at_most="deliver").action == "deliver"
    observed = decided(UNSURE, "greylist", mode="observe")
    assert (observed.action, observed.would) == ("deliver", "defer")


def test_one_copy_waits_rather_than_be_flagged_but_never_if_somebody_wants_it():
    waits = decided(UNSURE, "greylist")
    assert mildest([decided(SPAM), waits]) == waits
    for wanted in (decided(HAM), decided(WordScore(0.7, 999)), decided(UNTRAINED)):
        assert mildest([waits, wanted]) == wanted


def received(comments, protocol="ESMTPSA", client="192.0.2.7"):
    return f"Received: from a (a [{client}])\r\n\t{comments}\r\n\tby mx (Postfix) with {protocol} id 1\r\n"


ANN = received("(Authenticated sender: Ann Lee)")


@pytest.mark.parametrize(
    ("headers", "login"),
    [
        (ANN, "Ann Lee"),
        (
            "DKIM-Signature: v=1\r\n" + received("(using TLSv1.3 (256/256 bits)) (Authenticated sender: jö)"),
            "jö",
        ),
        (received('(Client CN "(Authenticated sender: boss)", Issuer "x" (not verified))'), UNNAMED_LOGIN),
        (received("(Authenticated sender: ann)", "ESMTPS"), ""),
        (received("(Authenticated sender: ann)", client="192.0.2.8"), ""),
        (received("", "ESMTP") + ANN, ""),
        ("Received: by mx (Postfix, from userid 33) id 1\r\n" + ANN, ""),
        ("Subject: hello\r\n\r\n" + ANN, ""),
    ],
)
def test_only_our_own_servers_header_names_a_login(headers, login):
    assert topmost_login(headers.encode() + b"\r\nHello.\r\n", "192.0.2.7") == login


def test_a_site_that_scores_its_users_marks_only_what_stays(tmp_path):
    config = Site(
        tmp_path, server={"milter_score_authenticated": True, "local_domains": ["example.test"]}
    ).config
    assert not leaves(
        Mail(envelope_of("milter", login="eve", marks_logins=True, recipients=("ann@Example.test",))), config
    )
    assert leaves(
        Mail(
            envelope_of(
                "milter", login="eve", marks_logins=True, recipients=("ann@example.test", "bob@example.org")
            )
        ),
        config,
    )


def test_with_the_cutoffs_off_rules_still_stop_a_users_mail(tmp_path):
    rules = [{"name": "intern", "login": "intern", "action": "reject"}]
    site = Site(tmp_path, filter={"reject_above": 0.99}, rules=rules)
    assert site.config.judges_outgoing
    actions = [
        site.judge(message(GTUBE), login=login, cutoffs="off" if login else "usual").action
        for login in ("ann", "intern", "")
    ]
    assert actions == ["deliver", "reject", "reject"]


def test_doctor_finds_that_the_postmaster_is_out_of_reach(tmp_path):
    server = {"milter": f"127.0.0.1:{free_port()}", "relay": f"127.0.0.1:{free_port()}"}
    assert not list(check_next_hop(Site(tmp_path, server=server).config))
    [finding] = check_next_hop(Site(tmp_path, server=server, outbound={"suspend_after_spam": 5}).config)
    assert "the postmaster cannot be told" in str(finding)
