"""Bounces that a real Postfix writes, of mail that went out through the milter and of forged mail."""

from email.utils import formatdate

from tests.support.daemon import Daemon
from tests.support.mail import VOCABULARY
from tests.support.network import free_port, wait_until
from tests.support.postfix import Postfix
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import Client

FAR = """myhostname = mx.far.example
relay_domains = far.example
transport_maps = inline:{ {far.example = error:5.1.1 No such user} }
smtpd_reject_unlisted_recipient = no
"""


def test_bounces_are_matched_to_what_went_out(tmp_path):
    site, milter = Site(tmp_path / "site"), f"127.0.0.1:{free_port()}"
    main = f"smtpd_authorized_xclient_hosts = 127.0.0.1\nsmtpd_milters = inet:{milter}\n"
    config = {"server": {"local_domains": ["example.test"]}}
    daemon = Daemon(tmp_path, "--milter", milter, state_dir=site.state, config=config)
    with Sink() as sink, daemon, Postfix(sink.port, main) as ours, Postfix(sink.port, FAR) as far:

        def through(postfix, raw, sender, recipient, login=""):
            count = len(sink.messages)
            with Client(postfix.port) as client:
                if login:
                    client.ask(f"XCLIENT LOGIN={login}")
                    client.ask("EHLO client.example.org")
                assert client.send(raw, sender, [recipient])[0] == "2"
            return sink.wait_for(count + 1)[-1].data

        def written(name, author):
            header = f"From: {author}\r\nDate: {formatdate()}\r\nMessage-ID: <{name}@example.test>\r\n"
            return f"{header}Subject: Hi\r\n\r\n{VOCABULARY['ham']}\r\n".encode()

        for name, author, login in (("user", "ann@example.test", "ann"), ("app", "shop@example.test", "")):
            left = through(ours, written(name, author), author, "bo@far.example", login)
            bounce = through(far, left, author, "bo@far.example")
            wait_until(lambda bounce=bounce, to=author: site.judge(bounce, to, sender="").rule == "bounce")
            assert b"rule=bounce" in through(ours, bounce, "", author)
        bounce = through(far, written("forged", "ann@example.test"), "ann@example.test", "bo@far.example")
        assert b"rule=backscatter" in through(ours, bounce, "", "ann@example.test")
