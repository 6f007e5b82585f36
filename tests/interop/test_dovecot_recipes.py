"""Postfix, mailguard's LMTP and Dovecot's Sieve, all on the lines that `mailguard setup` prints."""

import subprocess

from tests.support.command import MAILGUARD, json_lines, mailguard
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


def filing_junk():
    dovecot, lines = Dovecot({ANN: "", BOB: ""}), printed("dovecot")
    script = dovecot.folder / "junk.sieve"
    script.write_text(lines["/etc/dovecot/mailguard/junk.sieve"])
    settings = lines["/etc/dovecot/conf.d/95-mailguard.conf"]
    dovecot.config = settings.replace("/etc/dovecot/mailguard", str(dovecot.folder))
    return dovecot


def compile_sieve(dovecot):
    subprocess.run([program("sievec"), "-c", dovecot.config_file, dovecot.folder / "junk.sieve"], check=True)


def test_spam_is_filed_in_junk_and_never_bounced(tmp_path):
    dovecot = filing_junk()
    listener, relay = ("--lmtp", f"127.0.0.1:{free_port()}"), f"lmtp:127.0.0.1:{dovecot.lmtp_port}"
    daemon = Daemon(tmp_path, *listener, "--reject-above", "0.99", relay=relay, smtp=False)
    virtual = "relay_domains =\nvirtual_mailbox_domains = example.test\n"
    with (
        Sink() as bounces,
        dovecot,
        daemon,
        paste_into(Postfix(bounces.port, virtual), *listener, "--relay", relay) as postfix,
    ):
        compile_sieve(dovecot)
        for raw in (message(GTUBE), b"X-Spam-Flag: YES\r\n" + message()):
            assert send(postfix.port, raw, recipients=[ANN, BOB]).startswith("250")
        postfix.wait_until_empty()
        for user in (ANN, BOB):
            assert list(map(verdict_of, dovecot.messages(user, ".Junk"))) == ["spam"], dovecot.log
            assert list(map(verdict_of, dovecot.messages(user))) == ["untrained"]
        assert not bounces.messages


def test_mail_that_the_milter_held_is_released_to_the_inbox_once(tmp_path):
    dovecot = filing_junk()
    server = {name: f"127.0.0.1:{free_port()}" for name in ("milter", "relay")}
    people = {"recipients": {BOB: {"at_most": "deliver"}}}
    config = {"server": server, "filter": {"quarantine_above": 0.99}, "people": people}
    main = (
        "relay_domains =\nvirtual_mailbox_domains = example.test\n"
        f"virtual_transport = lmtp:inet:127.0.0.1:{dovecot.lmtp_port}\n"
        f"virtual_alias_maps = inline:{{sales@example.test={ANN}}}\n"
    )
    daemon = Daemon(tmp_path, relay=server["relay"], smtp=False, config=config)
    options = ("--config", daemon.config_file, "--state-dir", daemon.state_dir)
    raws = [message(f".dot\nGrüße {number}\n{GTUBE}") for number in range(2)]

    def boxes():
        postfix.wait_until_empty()
        return [len(dovecot.messages(user, box)) for user in (ANN, BOB) for box in ("", ".Junk")]

    with Sink() as bounces, dovecot, daemon:
        compile_sieve(dovecot)
        assert b"held mail cannot be released" in mailguard("doctor", *options, succeed=False).stdout
        with paste_into(Postfix(bounces.port, main), *options) as postfix:
            assert (
                f"{server['relay']} answers".encode()
                in subprocess.run(
                    [*MAILGUARD, "doctor", *options], capture_output=True, env=postfix.env
                ).stdout
            )
            for raw, recipients in zip(raws, (["Sales@Example.test", BOB], [ANN]), strict=True):
                assert send(postfix.port, raw, recipients=recipients).startswith("250")
            assert boxes() == [0, 0, 0, 1]
            held = json_lines("quarantine", "list", *options)
            assert [one["recipients"] for one in held] == [[ANN], ["Sales@Example.test"]]
            mailguard("quarantine", "release", *(one["id"] for one in held), *options)
            assert boxes() == [2, 0, 0, 1]
            for raw in raws:
                head, _, body = raw.replace(b"\r\n", b"\n").partition(b"\n\n")
                [copy] = [one for one in dovecot.messages(ANN) if head in one and one.endswith(body)]
                assert verdict_of(copy) == "ham" and copy.count(b"X-Mailguard:") == 1
        assert not bounces.messages and daemon.log.count("via=milter") == 2
