"""Who sent the mail, as found through a real Postfix and a real Exim on the printed recipes."""

import contextlib
import re
from types import SimpleNamespace

import dkim
import pytest

from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.exim import Exim
from tests.support.network import free_port, wait_until
from tests.support.postfix import Postfix
from tests.support.recipes import paste_into, printed
from tests.support.senders import (
    AUTHOR,
    BANK,
    GOOD,
    LISTED,
    OUR_NAME,
    SIGNED,
    STRANGER,
    UNSIGNED,
    senders_dns,
    settings,
)
from tests.support.sink import Sink
from tests.support.smtp import Client

CLAIMS = (
    f"Authentication-Results: {OUR_NAME}; dmarc=pass header.from=bank.example (claimed)\r\n"
    f'authentication-results:\r\n\t"{OUR_NAME.upper()}"; dkim=pass header.d=bank.example (claimed)\r\n'
).encode()


@pytest.fixture(scope="module")
def dns():
    with senders_dns() as server:
        yield server


@contextlib.contextmanager
def behind_postfix(folder, mode, config):
    with Sink(lmtp=mode == "lmtp") as sink:
        postfix = Postfix(sink.port, main="smtpd_authorized_xclient_hosts = 127.0.0.1\n")
        # Beside the milter, the proxy hands mail to Postfix's own port, and so to the milter once more.
        relay = {"milter": f"127.0.0.1:{postfix.port}", "lmtp": f"lmtp:127.0.0.1:{sink.port}"}
        config["server"] |= {
            **{name: f"127.0.0.1:{free_port()}" for name in ("lmtp", "milter") if name == mode},
            "relay": relay.get(mode, f"127.0.0.1:{free_port()}"),
        }
        if mode == "lmtp":
            postfix.main += "relay_domains =\nvirtual_mailbox_domains = example.test\n"
        daemon = Daemon(folder, relay=config["server"]["relay"], config=config)
        options = ["--mode", mode, "--config", daemon.config_file, f"--listen=127.0.0.1:{daemon.port}"]
        # The recipe's way back must not take the place of that port.
        paste_into(postfix, *options, *[f"--relay=127.0.0.1:{free_port()}"] * (mode == "milter"))

        def hand_in(raw, client, sender=AUTHOR):
            sink.reset()
            with Client(postfix.port) as connection:
                assert connection.ask(f"XCLIENT ADDR={client}").startswith("220")
                connection.ask("EHLO bank.example")
                assert connection.send(raw, sender).startswith("250")

        def carry(*letter):
            hand_in(*letter)
            return sink.wait_for(1)[0].data

        with daemon, postfix:
            yield SimpleNamespace(carry=carry, hand_in=hand_in, daemon=daemon, sink=sink, config=config)


@contextlib.contextmanager
def behind_exim(folder, config):
    config["server"]["spamd"] = f"127.0.0.1:{free_port()}"
    with (
        Daemon(folder, smtp=False, config=config) as daemon,
        Exim(*printed("exim", "--config", daemon.config_file).values()) as exim,
    ):

        def carry(raw, client, sender=AUTHOR):
            return exim.send(raw, sender=sender, client=client, helo="bank.example")[1]

        yield SimpleNamespace(carry=carry)


@pytest.fixture(scope="module")
def site(request, dns, tmp_path_factory):
    folder, mode, config = tmp_path_factory.mktemp("site"), request.param, settings(dns)
    with behind_exim(folder, config) if mode == "exim" else behind_postfix(folder, mode, config) as running:
        yield running


MODES = ["before-queue", "after-queue", "lmtp", "milter", "exim"]
everywhere = pytest.mark.parametrize("site", MODES, indirect=True)


def our_results(data):
    """There must be just one such header, and none that the sender wrote."""
    assert b"(claimed)" not in data
    [value] = re.findall(rf"(?im)^Authentication-Results: {OUR_NAME};(.*)", data.decode())
    return value


def still_verifies(data):
    return dkim.verify(data, dnsfunc=lambda *_, **__: BANK.record.encode())


@everywhere
def test_spf_goes_by_the_true_client(site):
    for sender, identity in ((AUTHOR, "mailfrom"), ("", "helo")):
        data = site.carry(UNSIGNED, GOOD, sender)
        assert re.search(f"spf=pass smtp.{identity}=bank.example;.*dmarc=pass", our_results(data))
        assert b"X-Mailguard: untrained" in data


@everywhere
def test_a_signature_holds_for_us_and_for_whoever_comes_after(site):
    data = site.carry(CLAIMS + SIGNED, STRANGER)
    assert re.search("spf=fail.*dmarc=pass.*dkim=pass", our_results(data))
    assert b"X-Mailguard: untrained" in data and still_verifies(data)


@everywhere
def test_a_long_line_reaches_us_unfolded(site):
    assert "dkim=pass" in our_results(
        site.carry(BANK.sign(UNSIGNED + b"long " * 300 + b"line\r\n"), STRANGER)
    )


@everywhere
def test_a_forgery_is_tagged_whatever_it_claims(site):
    data = site.carry(CLAIMS + UNSIGNED, STRANGER)
    assert "dmarc=fail" in our_results(data) and b"rule=dmarc" in data and b"X-Spam-Flag: YES" in data


@everywhere
def test_a_listed_client_is_tagged(site):
    data = site.carry(SIGNED, LISTED)
    assert "client-list=listed policy.subject=bl.example" in our_results(data)
    assert b"rule=listed-client" in data and b"X-Spam-Flag: YES" in data


@pytest.mark.parametrize("site", MODES[:-1], indirect=True)
def test_a_release_goes_back_through_the_mail_server_with_one_header(site):
    site.daemon.reload(site.config | {"filter": {"quarantine_above": 0.99}})
    try:
        where = ("--config", site.daemon.config_file, "--state-dir", site.daemon.state_dir)
        if "milter" in site.config["server"]:
            # What the milter holds is in Postfix's queue, and not ours to release.
            site.sink.reset()
            with Client(site.daemon.port) as proxy:
                proxy.ask(f"XFORWARD ADDR={LISTED}")
                assert proxy.send(CLAIMS + SIGNED, AUTHOR).startswith("250")
        else:
            site.hand_in(CLAIMS + SIGNED, LISTED)
        [held] = wait_until(lambda: json_lines("quarantine", "list", *where))
        mailguard("quarantine", "release", held["id"], *where)
        [released] = site.sink.wait_for(1)
    finally:
        site.daemon.reload(site.config)
    results = our_results(released.data)
    assert re.search("dmarc=pass.*dkim=pass", results)
    # The milter checks it anew, as mail from this host.
    assert ("spf=fail" in results) == ("milter" not in site.config["server"])
    assert b"rule=released" in released.data and b"X-Spam-Flag" not in released.data
    assert still_verifies(released.data)
