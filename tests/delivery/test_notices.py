"""Messages that mailguard writes itself."""

import email
from email.policy import default

import pytest

from mailguard.config import load_config
from mailguard.core.envelope import Envelope
from mailguard.delivery.notices import NoticeError, postmaster, send_notice
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, open_trainer
from tests.support.mail import GTUBE, message
from tests.support.marking import mark
from tests.support.sink import Sink


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


def configured(folder, sink, server="local_domains: [example.test]"):
    (file := folder / "mailguard.yaml").write_text(
        f"state_dir: {folder}/state\nserver: {{relay: '127.0.0.1:{sink.port}', {server}}}"
    )
    return load_config(file)


@pytest.mark.parametrize(
    "subject", ["Grüße\r\nBcc: eve@example.org", "Grüße =?utf-8?q?=0D=0ABcc:_eve@example.org?="]
)
def test_text_stays_text(tmp_path, sink, subject):
    send_notice(configured(tmp_path, sink), "ann@example.test", subject, "Grüße\n.\nend\n", "<p>Hi</p>")
    [got] = sink.messages
    assert (got.mail, got.rcpts) == (b"MAIL FROM:<>", [b"RCPT TO:<ann@example.test>"])
    read = email.message_from_bytes(got.data, policy=default)
    assert got.data.isascii() and read["Subject"].startswith("Grüße") and "Bcc" not in read
    assert read.get_body("plain").get_content().splitlines() == ["Grüße", ".", "end"]
    assert read.get_body("html").get_content().strip() == "<p>Hi</p>"


def test_a_notice_is_neither_filtered_nor_learned_but_an_imitation_is(tmp_path, sink):
    config = configured(tmp_path, sink)
    send_notice(config, "ann@example.test", "Held mail", GTUBE)
    notice = sink.messages[0].data
    imitation = notice.partition(b"From: ")[0] + message(GTUBE)
    ours, theirs = (Engine(config).judge(Mail(Envelope(), raw)).overall for raw in (notice, imitation))
    assert (ours.verdict, theirs.verdict) == ("ham", "spam")
    copies = [notice, b"".join(mark(notice, ours, "1")), b"".join(mark(imitation, theirs, "2"))]
    with open_trainer(config, create=True) as trainer:
        materials = [Material.of(raw, config) for raw in copies]
        trainer.learn([Teaching(material, "ham") for material in materials])
        assert list(trainer.find("", [one.digest for one in materials])) == [materials[2].digest]


def test_failure_is_raised(tmp_path, sink):
    config = configured(tmp_path, sink)
    with pytest.raises(NoticeError, match="not an address"):
        send_notice(config, "ann@example.test>\r\nRSET", "Hello", "Hello")
    sink.script["RCPT"] = b"550 5.1.1 No such user"
    with pytest.raises(NoticeError, match="No such user"):
        send_notice(config, "ann@example.test", "Hello", "Hello")
    assert not sink.messages


@pytest.mark.parametrize(
    ("server", "address"),
    [
        ("", "postmaster"),
        ("local_domains: [example.test]", "postmaster@example.test"),
        ("postmaster: ops@example.test", "ops@example.test"),
    ],
)
def test_who_the_postmaster_is(tmp_path, sink, server, address):
    assert postmaster(configured(tmp_path, sink, server)) == address
