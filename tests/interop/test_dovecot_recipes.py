"""Postfix, mailguard's LMTP and Dovecot's Sieve, all on the lines that `mailguard setup` prints."""

import subprocess

from tests.support.daemon import Daemon
from tests.support.dovecot import Dovecot
from tests.support.mail import GTUBE, message
from tests.support.network import free_port
from tests.support.postfix import Postfix
from tests.support.recipes import paste_into, printed
from tests.support.shared import program
from tests.support.sink import Sink
from tests.support.smtp import send, verdict_of

ANN, BOB = "ann@example.test", "bob@example.test"


def test_spam_is_filed_in_junk_and_never_bounced(tmp_path):
    dovecot, lines = Dovecot({ANN: "", BOB: ""}), printed("dovecot")
    script = dovecot.folder / "junk.sieve"
    script.write_text(lines["/etc/dovecot/mailguard/junk.sieve"])
    settings = lines["/etc/dovecot/conf.d/95-mailguard.conf"]
    dovecot.config = settings.replace("/etc/dovecot/mailguard", str(dovecot.folder))
    listener, relay = ("--lmtp", f"127.0.0.1:{free_port()}"), f"lmtp:127.0.0.1:{dovecot.lmtp_port}"
    daemon = Daemon(tmp_path, *listener, "--reject-above", "0.99", relay=relay, smtp=False)
    virtual = "relay_domains =\nvirtual_mailbox_domains = example.test\n"
    with (
        Sink() as bounces,
        dovecot,
        daemon,
        paste_into(Postfix(bounces.port, virtual), *listener, "--relay", relay) as postfix,
    ):
        subprocess.run([program("sievec"), "-c", dovecot.config_file, script], check=True)
        for raw in (message(GTUBE), b"X-Spam-Flag: YES\r\n" + message()):
            assert send(postfix.port, raw, recipients=[ANN, BOB]).startswith("250")
        postfix.wait_until_empty()
        for user in (ANN, BOB):
            assert list(map(verdict_of, dovecot.messages(user, ".Junk"))) == ["spam"], dovecot.log
            assert list(map(verdict_of, dovecot.messages(user))) == ["untrained"]
        assert not bounces.messages
