import re

import pytest

from mailguard.services.links import visitor_of
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.held import hold
from tests.support.mail import GTUBE, message
from tests.support.network import free_port
from tests.support.postfix import Postfix
from tests.support.recipes import paste_into
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import Client

pytestmark = pytest.mark.slow

ANN = "ann@example.test"


def test_an_administrator_acts_for_a_user(tmp_path):
    site = Site(tmp_path, console={"url": "https://filter.example.test/"})

    def users(*arguments):
        return mailguard("users", *arguments, "--config", site.file).stdout.decode()

    token = re.fullmatch(r"https://filter.example.test/my/(.*)/\n", users("link", f"Ann <{ANN}>"))[1]
    assert visitor_of(site.config, token).user.person == ANN
    users("set", ANN, "--no-digest")
    users("set", ANN, "--filtering", "laxer")
    assert users("list") == f"{ANN}  filtering: laxer  digest: no\n"


def test_doctor_says_when_nobody_can_be_told(tmp_path):
    site = Site(tmp_path, server={"relay": f"127.0.0.1:{free_port()}", "listen": f"127.0.0.1:{free_port()}"})
    hold(site.state, ANN)
    assert b"set server.local_domains" in mailguard("doctor", "--config", site.file, succeed=False).stdout


def test_without_local_domains_postfix_says_whose_mailboxes_it_keeps(tmp_path):
    relay = f"127.0.0.1:{free_port()}"
    server = {"milter": f"127.0.0.1:{free_port()}", "relay": relay, "milter_quarantine_spam": True}
    daemon = Daemon(tmp_path, relay=relay, config={"server": server}, smtp=False)
    settings = "--config", daemon.config_file, "--state-dir", daemon.state_dir
    with Sink() as sink, Sink(lmtp=True) as mailboxes:
        main = "relay_domains =\nvirtual_mailbox_domains = example.test\n"
        postfix = Postfix(sink.port, f"{main}virtual_transport = lmtp:inet:127.0.0.1:{mailboxes.port}\n")
        paste_into(postfix, "--mode", "milter", *settings)
        with daemon, postfix, Client(postfix.port) as client:
            assert client.send(message(GTUBE), recipients=["out@far.example", ANN]).startswith("250")
            assert b"out@far.example" in mailguard("quarantine", "list", *settings).stdout
            assert mailguard("users", "digest", *settings).stdout == b"Digests sent: 1.\n"
            [digest] = mailboxes.wait_for(1)
            postfix.wait_until_empty()
            assert ANN.encode() in digest.rcpts[0] and b"held 1 message" in digest.data
            assert sink.messages == []
