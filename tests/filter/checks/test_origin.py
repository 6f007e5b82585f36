"""Whose mail it is, and the tricks by which a forger would hide that."""

import pytest

from tests.filter.checks.test_day_one import (
    FORGED,
    GOOD,
    LIST,
    LISTED,
    STRANGER,
    by_milter,
    by_proxy,
    by_spamd,
    dns,  # noqa: F401
    letter,
    results_of,
    rule_of,
    settings,
)
from tests.support.daemon import Daemon
from tests.support.network import free_port
from tests.support.smtp import Client
from tests.support.spamd import ask, request

GATEWAY = "198.51.100.25"


def started(folder, config):
    ports = {name: free_port() for name in ("milter", "spamd")}
    daemon = Daemon(folder, *[f"--{name}=127.0.0.1:{port}" for name, port in ports.items()], config=config)
    vars(daemon).update(ports)
    return daemon


@pytest.fixture(scope="module")
def daemon(dns, tmp_path_factory):  # noqa: F811
    config = settings(dns)
    config["server"]["trusted_networks"] = ["127.0.0.1", GATEWAY]
    config["people"]["authentication_servers"] = ["signer.ours.example"]
    with started(tmp_path_factory.mktemp("daemon"), config) as daemon:
        yield daemon


def received(client, protocol="ESMTP", by="mx.ours.example"):
    login = "(using TLSv1.3 with cipher X (256/256 bits)) (No client certificate requested)"
    return f"Received: from a (a [{client}])\r\n\t{login}\r\n\tby {by} (Postfix) with {protocol}\r\n".encode()


def test_a_user_whom_the_mail_server_let_in_is_not_held_to_spf(daemon):
    assert b"X-Mailguard" not in by_proxy(daemon, received(STRANGER, "ESMTPSA") + FORGED)
    assert " verdict=untrained " in daemon.log.splitlines()[-1]
    assert rule_of(by_proxy(daemon, received(STRANGER) + received(STRANGER, "ESMTPSA") + FORGED)) == "dmarc"
    # A milter is not shown its mail server's header, so this one is the sender's.
    assert rule_of(by_milter(daemon, received(STRANGER, "ESMTPSA") + FORGED)) == "dmarc"


@pytest.mark.parametrize("front_end", [by_proxy, by_milter])
def test_behind_a_gateway_the_client_is_the_one_that_the_gateway_saw(daemon, front_end):
    envelope = {"client": GATEWAY, "sender": "a@bank.example"}
    assert rule_of(front_end(daemon, received(STRANGER) + FORGED, **envelope)) == "dmarc"
    assert "spf=pass" in results_of(front_end(daemon, received(GOOD) + FORGED, **envelope))
    assert rule_of(front_end(daemon, FORGED, **envelope)) == "untrained"


def test_a_providers_inner_hop_is_not_taken_for_the_client(dns, tmp_path):  # noqa: F811
    with started(tmp_path, settings(dns)) as daemon:
        raw = b"Return-Path: <a@bank.example>\r\n" + received(STRANGER, by="store.provider.example") + FORGED
        assert b"Spam: False" in ask(daemon.spamd, request("CHECK", raw))
        assert rule_of(by_spamd(daemon, FORGED)) == "dmarc"


@pytest.mark.parametrize(
    ("claim", "author", "rule"),
    [
        ("dmarc=pass header.from=supplier.example", "billing@supplier.example", "untrained"),
        ("x-mailguard-forwarder=pass", "a@ours.example", "own-domain"),
        ("x-mailguard-name=pass", "Chief Executive <a@other.example>", "protected-name"),
    ],
)
def test_a_forged_header_right_below_a_milters_own_is_not_believed(daemon, claim, author, rule):
    header = "Authentication-Results: signer.ours.example; {}\r\n".format
    assert rule_of(by_milter(daemon, (header("dkim=none") + header(claim)).encode() + letter(author))) == rule


@pytest.mark.parametrize(
    ("author", "rule"),
    [
        ("A <a(x)@bank.example>", "dmarc"),
        ("A <a@(x)bank.example>", "dmarc"),
        ("A <a@bank .example>", "dmarc"),
        ("a@a_b*.bank.example", "dmarc"),
        ("=?utf-8?q?A_=3Ca=40bank.example=3E?=", "dmarc"),
        ("A" + "\n " * 2500 + "<a@bank.example>", "padded-from"),
        ("a@other.example\nFrom: " * 10 + "a@bank.example", "padded-from"),
        ("a@1.example, a@2.example, a@3.example, a@bank.example", "padded-from"),
        ("a@1.example, a@2.example", "untrained"),
        ("MAILER-DAEMON", "untrained"),
        ("Chief Executive: a@other.example;", "protected-name"),
        ("Chief Executive a@other.example", "protected-name"),
        ("<a@other.example> (Chief Executive)", "protected-name"),
        ("Chief (x) Executive <a@other.example>", "protected-name"),
    ],
    ids=lambda value: value[:30],
)
def test_an_odd_from_hides_no_forgery(daemon, author, rule):
    assert rule_of(by_proxy(daemon, letter(author))) == rule


def test_a_mailing_lists_broken_dmarc_is_tagged_but_never_refused(dns, tmp_path):  # noqa: F811
    post = letter("a@bank.example", headers="List-Id: <talk.lists.example>\n")
    with Daemon(tmp_path, config=settings(dns, filter={"reject_above": 0.99})) as daemon:
        assert rule_of(by_proxy(daemon, LIST.sign(post), LISTED)) in ("dmarc", "listed-client")
        with Client(daemon.port) as client:
            client.ask(f"XFORWARD ADDR={LISTED}")
            assert client.send(post).startswith("550")
