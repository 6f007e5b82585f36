"""`verify`, `--network`, `doctor`, `setup lists` and the metrics, against unbound and rbldnsd."""

import pytest
import yaml

from mailguard.config import load_config
from mailguard.services import dns_lists
from tests.cli.test_doctor import problems
from tests.console.web.test_monitoring import total
from tests.support.command import json_lines, mailguard
from tests.support.dns import EmptyServer, Forwarder, SilentServer
from tests.support.http import WebDaemon
from tests.support.network import wait_until
from tests.support.recipes import printed
from tests.support.senders import (
    AUTHOR,
    GOOD,
    KEY,
    LISTED,
    OUR_NAME,
    SIGNED,
    STRANGER,
    UNSIGNED,
    senders_dns,
    settings,
)
from tests.support.smtp import Client


@pytest.fixture(scope="module")
def dns():
    with senders_dns() as server:
        yield server


def options(folder, config):
    (file := folder / "config.yaml").write_text(yaml.safe_dump(config))
    return "--config", file, "--state-dir", folder / "state"


def received(client, by=OUR_NAME):
    return f"Return-Path: <{AUTHOR}>\r\nReceived: from a (a [{client}]) by {by} with ESMTP\r\n".encode()


@pytest.mark.parametrize(
    ("raw", "given", "words", "said"),
    [
        (UNSIGNED, ["--client", STRANGER, "--sender", AUTHOR], "fail none fail", "be rejected"),
        (UNSIGNED, ["--client", GOOD, "--sender", "", "--helo", "bank.example"], "pass none pass", ""),
        (UNSIGNED, ["--client", "10.0.0.1", "--sender", f"<{AUTHOR}>"], "pass none pass", ""),
        (UNSIGNED, ["--client", "127.0.0.1"], "fail none fail", "address in From"),
        (received(GOOD) + SIGNED, [], "pass pass pass", "in the Received lines"),
        (received(GOOD, "mx.far.example") + SIGNED, [], "none pass pass", "not known to be yours"),
        (received("10.0.0.1") + SIGNED + b"x", [], "none fail none", "a private address"),
        (
            SIGNED.replace(b"s=mail", b"s=gone").removesuffix(UNSIGNED) + SIGNED,
            [],
            "none pass pass",
            "no Received line",
        ),
    ],
    ids=[
        "forged",
        "null sender",
        "private",
        "loopback",
        "received",
        "fetched",
        "private hop",
        "one good signature",
    ],
)
def test_verify_works_even_with_authentication_off(dns, tmp_path, raw, given, words, said):
    where = options(tmp_path, settings(dns, authentication=False))
    [found] = json_lines("verify", "-", *given, *where, stdin=raw)
    assert [found[method] for method in ("spf", "dkim", "dmarc", "arc")] == [*words.split(), "none"]
    assert said in str(found) and not (tmp_path / "state").exists()


def test_verify_shows_its_working_without_a_lists_key(dns, tmp_path):
    where = options(tmp_path, settings(dns))
    shown = mailguard("verify", "-", "--client", LISTED, *where, stdin=SIGNED).stdout.decode()
    for step in (
        'bank.example TXT: "v=spf1',
        "mail._domainkey.bank.example TXT",
        "66.113.0.203.bl.example A",
    ):
        assert step in shown
    assert "DKIM passed for bank.example" in shown and "rule listed-client" in shown and KEY not in shown


def test_verify_with_a_silent_resolver_and_with_a_mailbox(tmp_path):
    with SilentServer() as silent:
        where = options(tmp_path, {"dns": {"servers": [silent.address], "timeout_seconds": 0.1}})
        [found] = json_lines("verify", "-", "--client", GOOD, *where, stdin=SIGNED)
    assert found["spf"] == found["dkim"] == found["dmarc"] == "temperror"
    mbox = (b"From a@b Mon Mar  2 08:00:00 2026\r\n" + UNSIGNED + b"\r\n") * 2
    assert b"one message" in mailguard("verify", "-", *where, stdin=mbox, succeed=False).stderr


@pytest.mark.parametrize("command", ["check", "explain"])
def test_the_network_is_used_only_when_asked_for(dns, tmp_path, command):
    arguments = (command, "-", "--client", STRANGER, "--sender", AUTHOR, *options(tmp_path, settings(dns)))
    asked = len(dns.queries)
    assert json_lines(*arguments, stdin=UNSIGNED)[0]["verdict"] == "untrained" and len(dns.queries) == asked
    assert json_lines(*arguments, "--network", stdin=UNSIGNED)[0]["verdict"] == "spam"


def test_doctor_names_each_resolver_and_list_that_fails(dns, tmp_path):
    config = settings(dns, client_lists=[f"{KEY}.bl.example", "all.example", f"{KEY}.gone.example"])
    with SilentServer() as silent:
        config["dns"] = {"servers": [dns.address, silent.address], "timeout_seconds": 1}
        found = problems(*options(tmp_path, config), "--milter", f"unix:{tmp_path}/absent")
    assert list(found) == ["milter", "resolver", "list all.example", "list gone.example"]
    assert silent.address in found["resolver"][0] and "listing everything" in found["list all.example"][0]
    assert "checks.client_lists" in found["list gone.example"][1] and KEY not in str(found)


def test_the_lines_for_lists_load(tmp_path):
    (file := tmp_path / "config.yaml").write_text("".join(printed("lists").values()))
    checks = load_config(file).checks
    assert checks.client_lists and checks.domain_lists


def test_metrics_and_overview_but_not_health_show_a_list_set_aside(dns, tmp_path):
    config = settings(dns, client_lists=[f"{KEY}.bl.example", "all.example"])
    with WebDaemon(tmp_path, config=config) as web:
        assert total(web, "dns_list_up", list="all.example") == total(web, "dns_failures_total") == 0
        wait_until(lambda: total(web, "dns_list_up") == 2 and web.request("/healthz").status == 200)
        assert "all.example is set aside" in web.request("/", Cookie=web.sign_in()[0]).text

        def forge():
            with Client(web.port) as client:
                client.ask(f"XFORWARD ADDR={STRANGER}")
                assert client.send(UNSIGNED, AUTHOR).startswith("250")

        forge()
        assert total(web, "check_results_total", check="dmarc", outcome="fail") == 1
        assert KEY not in web.request("/metrics").text
        with EmptyServer() as gone:
            pass
        web.reload(settings(gone))
        forge()
        assert total(web, "check_results_total", check="spf") == 2
        wait_until(lambda: total(web, "dns_failures_total") and not total(web, "dns_list_up"))


def test_a_list_is_seen_to_break_and_mend_without_mail(dns, tmp_path, monkeypatch):
    monkeypatch.setattr(dns_lists, "CONFIRM_AFTER_SECONDS", 0.05)
    with EmptyServer() as empty, Forwarder(dns) as switch:
        watch = dns_lists.ListWatch(load_config(options(tmp_path, settings(switch))[1]))
        try:
            for switch.upstream, state in ((dns, "working"), (empty, "failing"), (dns, "working")):
                wait_until(lambda state=state: {one.health.state for one in watch.lists} == {state})
        finally:
            watch.stop()
