"""Every front end gives the verdict that `check` gives, and changes nothing but the verdict headers."""

import re

import pytest

from tests.support.command import json_lines, mailguard
from tests.support.mail import GTUBE, message, sample
from tests.support.milter import MilterClient, edited
from tests.support.smtp import Client
from tests.support.spamd import ask, request

FORGED = b"X-Spam-Flag: NO\r\nx-spam-status: No,\r\n\tscore=-9\r\nX-MAILGUARD: ham\r\nX-Spam-Flag: NO\r\n"
MESSAGES = {
    "ham": sample("ham", 100),
    "spam": sample("spam", 100),
    "mixed": message("winner prize meeting agenda", "casino lunch"),
    "gtube": message(GTUBE),
    "forged": FORGED + sample("spam", 101),
    "8-bit": b"X-Latin: gr\xfc\xdfe\r\n\t winner\r\nX-Tight:prize\r\n"
    + message(".dot\n..\nFrom caf\xe9 lunch"),
    "large": message("budget draft notes casino\n" * 12_000),
}
_OURS = re.compile(
    rb"(X-Mailguard: .*\n(?:X-Spam-.*\n)+)(?:Authentication-Results: \S+; none\r\n)?"
    rb"(?:Received: .*\n\tby \S+ \(mailguard\).*\n(?:\tfor <.*\n)?)?"
)


def by_proxy(daemon, address, hello, raw):
    before = set((daemon.maildir / "new").iterdir())
    with Client(address, hello) as client:
        assert client.send(raw).startswith("250")
    (file,) = set((daemon.maildir / "new").iterdir()) - before
    return file.read_bytes()


def by_milter(daemon, raw):
    with MilterClient(daemon.milter) as client:
        return edited(raw, client.send(raw))


FRONT_ENDS = {
    "smtp": lambda daemon, raw: by_proxy(daemon, daemon.port, "EHLO", raw),
    "lmtp": lambda daemon, raw: by_proxy(daemon, daemon.lmtp, "LHLO", raw),
    "milter": by_milter,
    "spamd": lambda daemon, raw: ask(daemon.spamd, request("PROCESS", raw)).partition(b"\r\n\r\n")[2],
    "pipe": lambda daemon, raw: mailguard("filter", "--state-dir", daemon.state_dir, stdin=raw).stdout,
}


@pytest.fixture(scope="module")
def checked(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("messages")
    for name, raw in MESSAGES.items():
        (folder / name).write_bytes(raw)
    results = json_lines("check", "--state-dir", trained, *(folder / name for name in MESSAGES))
    by_name = dict(zip(MESSAGES, results, strict=True))
    assert [by_name[name]["verdict"] for name in ("ham", "spam", "forged")] == ["ham", "spam", "spam"]
    assert 0.001 < by_name["mixed"]["score"] < 0.999
    return by_name


@pytest.mark.parametrize("name", MESSAGES)
@pytest.mark.parametrize("front_end", FRONT_ENDS)
def test_same_verdict_and_same_bytes(daemon, checked, front_end, name):
    marked = FRONT_ENDS[front_end](daemon, MESSAGES[name])
    ours, expected = _OURS.match(marked), checked[name]
    assert marked[ours.end() :] == MESSAGES[name].removeprefix(FORGED)
    headers, is_spam = ours[1].decode(), expected["verdict"] == "spam"
    assert headers.startswith(f"X-Mailguard: {expected['verdict']}; score={expected['score']:.4f}; id=")
    answer, points = re.search(r"X-Spam-Status: (\w+), score=(\S+) required=5.0 ", headers).groups()
    assert (answer == "Yes") == (float(points) >= 5) == ("X-Spam-Flag: YES\r\n" in headers) == is_spam
    if front_end != "pipe":
        line = f"{re.search(r'id=[0-9a-f]+', headers)[0]} via={front_end} "
        assert daemon.log.count(line) == 1
