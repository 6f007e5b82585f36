"""The administrator's rules behind a real Postfix, on the lines that `mailguard setup postfix` prints."""

import pytest

from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.network import free_port
from tests.support.postfix import Postfix
from tests.support.recipes import paste_into
from tests.support.sink import Sink
from tests.support.smtp import Client

RULES = """
rules:
  - {name: programs, attachment: ["*.exe", "*.iso"], action: reject}
  - {name: coins, subject: "(?i)bitcoin", action: spam}
  - {name: scanner, client: 127.0.0.8, sender: far.example, recipient: ann@example.test, action: spam}
  - {name: private, subject: Salaries, recipient: ann@example.test, action: reject}
"""
PROGRAM = message(
    "--b\n\nRun it.\n--b\nContent-Type: application/octet-stream; name=Setup.EXE\n\nharmless\n--b--",
    headers="MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n",
)


@pytest.mark.parametrize("mode", ["milter", "before-queue", "after-queue"])
def test_rules_mark_refuse_and_hold(tmp_path, mode):
    relay = f"127.0.0.1:{free_port()}"
    config = f"server: {{milter: '127.0.0.1:{free_port()}', relay: '{relay}'}}{RULES}"
    daemon = Daemon(tmp_path, relay=relay, config=config)
    settings = "--config", daemon.config_file, "--state-dir", daemon.state_dir
    with Sink() as sink:
        postfix = Postfix(sink.port)
        paste_into(postfix, "--mode", mode, *settings, "--listen", f"127.0.0.1:{daemon.port}")

        def send(raw, source="127.0.0.9", others=()):
            sink.reset()
            with Client(postfix.port, source=source) as client:
                return client.send(raw, sender="a@far.example", recipients=["ann@example.test", *others])

        def arrived():
            return sink.wait_for(1)[0].data

        with daemon, postfix:
            send(message())
            assert b"X-Mailguard: untrained" in arrived()
            send(message(), "127.0.0.8")
            assert b"rule=rule:scanner" in arrived()
            send(message(subject="=?utf-8?q?Free_Bit=43oin?="))
            assert b"rule=rule:coins" in arrived() and b"X-Spam-Flag: YES" in arrived()
            assert send(message(subject="Salaries"), others=["bob@example.test"]).startswith("250")
            assert [rcpt.split()[1] for rcpt in sink.wait_for(1)[0].rcpts] == [b"TO:<bob@example.test>"]
            (private,) = json_lines("quarantine", "list", *settings)
            assert private["recipients"] == ["ann@example.test"]
            reply = send(PROGRAM)
            if mode != "after-queue":
                assert reply.startswith("550 5.7.1 Message rejected by this site's policy")
                return
            # After the queue a refusal would be a bounce, so it is held. Its release is not held again.
            assert reply.startswith("250")
            daemon.wait_for_log("rule=rule:programs")
            (held,) = [one for one in json_lines("quarantine", "list", *settings) if one != private]
            mailguard("quarantine", "release", held["id"], *settings)
            assert b"Setup.EXE" in arrived() and "status=bounced" not in postfix.log
