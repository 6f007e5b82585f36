"""Addresses that Postfix takes reach the same people through the before-queue recipe as without it."""

import random
import re

import pytest

from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.network import free_port
from tests.support.postfix import Postfix, smtpd
from tests.support.recipes import paste_into
from tests.support.sink import Sink
from tests.support.smtp import Client

pytestmark = pytest.mark.slow

FORMS = [
    "{verb}:<Scanner <{address}>>",
    "{verb}:<<{address}>>",
    "{verb}:<{address}>\t{parameter}",
    "{verb}:\t<\t{address} >",
    "{verb}:Scanner<{address}> {parameter}",
    '{verb}:<"Scanner, <first@far.example>" <{address}>>',
    "{verb}:<Scänner <@relay.example:{address}>>",
    "{verb}:<{address} (<other@far.example>)>",
    "{verb}:<{address}>>",
    "{verb}:<;{address},>",
    "{verb}:<@one.example,@two.example:{address}>",
    "{verb}:<group:{address};>",
    " {verb}:{address}",
    "{tabbed}:<{address}>",
]
PIECES = [*'<<>>()" \t,;:', "\\>", "Name", "a@example.test", "a@example.test", "b@far.example"]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    relay, config = f"127.0.0.1:{free_port()}", {"people": {"deny": ["scan@example.org"]}}
    daemon = Daemon(tmp_path_factory.mktemp("site"), relay=relay, config=config)
    with Sink() as sink:
        unfiltered = free_port()
        postfix = Postfix(sink.port, "smtpd_error_sleep_time = 0\n", smtpd(unfiltered))
        paste_into(
            postfix, "--mode", "before-queue", "--listen", f"127.0.0.1:{daemon.port}", "--relay", relay
        )
        with daemon, postfix:
            yield sink, postfix.port, unfiltered


def carried(sink, port, mail, rcpt):
    """What a stranger's message arrives as, or None if it is refused."""
    sink.reset()
    with Client(port, source="127.0.0.9") as client:
        if not all(client.ask(command)[0] in "23" for command in (mail, rcpt, "DATA")):
            return None
        return sink.wait_for(1)[0] if client.ask(message() + b".").startswith("250") else None


def recipients(arrived):
    return arrived and [re.sub(rb" (NOTIFY|ORCPT)=.*", b"", rcpt) for rcpt in arrived.rcpts]


@pytest.mark.parametrize("form", FORMS)
def test_loose_forms_are_delivered_and_judged_by_their_address(site, form):
    sink, port, _ = site
    mail = form.format(verb="MAIL FROM", tabbed="MAIL\tFROM", address="scan@example.org", parameter="SIZE=9")
    rcpt = form.format(verb="RCPT TO", tabbed="RCPT\tTO", address="a@example.test", parameter="NOTIFY=NEVER")
    arrived = carried(sink, port, mail, rcpt)
    assert recipients(arrived) == [b"RCPT TO:<a@example.test>"]
    assert arrived.mail.startswith(b"MAIL FROM:<scan@example.org>") and b"rule=deny-address" in arrived.data


def test_random_recipients_fare_as_they_do_without_the_filter(site):
    sink, port, unfiltered = site
    chance, taken = random.Random(1), 0
    while taken < 30:
        path = "".join(chance.choices(PIECES, k=chance.randint(1, 6)))
        commands = "MAIL FROM:<>", "RCPT TO:" + chance.choice([path, f"<{path}>"])
        if expected := recipients(carried(sink, unfiltered, *commands)):
            assert recipients(carried(sink, port, *commands)) == expected, commands
            taken += 1
