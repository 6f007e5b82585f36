"""The daemon asks the model, and never depends on it."""

import asyncio
import threading

import pytest

from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.gateway import INLINE_BYTES, Gateway, Setup
from mailguard.filter.second_opinion import MOST_WAITING
from mailguard.scoring.semantic.encoder import Encoder
from tests.support.http import WebDaemon
from tests.support.mail import message, sample
from tests.support.meaning import LESSONS, LIKE_SPAM, asking, meaning
from tests.support.site import Site
from tests.support.smtp import send

NEAR = message("Sweepstake jackpots! Gamble, win cash reward, bargains.", "<b>Nearby</b>")


@pytest.fixture(scope="module")
def site(model, tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"), **asking(model)).trained(LESSONS)
    site.teach(("spam", NEAR))
    return site


def test_the_proxy_scores_as_check_does_and_only_the_console_names_lessons(site, model, tmp_path):
    patient = asking(model, timeout_seconds=30)
    scores = [site.configure(**config).judge(LIKE_SPAM).score for config in (patient, {})]
    with WebDaemon(tmp_path, config=patient, state_dir=site.state) as daemon:
        page = daemon.request(f"/messages/{daemon.take(LIKE_SPAM)}", Cookie=daemon.sign_in()[0]).text
        assert "&lt;b&gt;Nearby&lt;/b&gt;" in page
        daemon.reload(asking(tmp_path / "none"))
        daemon.wait_for_log("has no model")
        send(daemon.port, LIKE_SPAM)
        for delivered, score in zip(daemon.delivered(), scores, strict=True):
            assert f"score={score:.4f}".encode() in delivered
            assert b"Nearby" not in delivered
    assert not (tmp_path / "none").exists()


def test_large_mail_is_asked_about_too(site, model):
    raw = LIKE_SPAM + b"\r\n" * INLINE_BYTES
    gateway = Gateway(Setup(site.configure(**asking(model, timeout_seconds=30)).config))
    result = asyncio.run(gateway.judge(Mail(Envelope(), raw)))
    gateway.close()
    assert (meaning(result).outcome, result.overall) == ("spam", site.judge(raw))


def test_the_words_decide_while_the_model_hangs(site, model, monkeypatch):
    by_words = site.configure().judge(LIKE_SPAM)
    gateway = Gateway(Setup(site.configure(**asking(model, timeout_seconds=0.05)).config))
    released, embed = threading.Event(), Encoder.embed
    monkeypatch.setattr(Encoder, "embed", lambda *arguments: released.wait() and embed(*arguments))

    def judge(raw):
        return gateway.judge(Mail(Envelope(), raw))

    async def story():
        crowd = await asyncio.gather(*[judge(LIKE_SPAM) for _ in range(MOST_WAITING + 1)])
        assert [meaning(one).outcome for one in crowd] == ["timeout"] * MOST_WAITING + ["busy"]
        assert {one.overall for one in crowd} == {by_words}
        assert (await judge(sample("spam", 900))).overall.verdict == "spam"
        released.set()
        async with asyncio.timeout(60):
            while meaning(await judge(LIKE_SPAM)).outcome != "spam":
                await asyncio.sleep(0.1)

    try:
        asyncio.run(story())
    finally:
        released.set()
        gateway.close()
