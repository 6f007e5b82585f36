"""A crash or a bomb costs one attachment's evidence."""

import asyncio
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from mailguard.core.envelope import Envelope
from mailguard.filter.gateway import Gateway, Mail, Setup
from mailguard.message.attachments import sandbox
from mailguard.message.attachments.listing import attachments_of
from mailguard.message.attachments.reading import read_quick_files
from mailguard.message.attachments.wire import Line
from mailguard.message.mime.media import OTHER
from mailguard.message.parsed import ParsedMessage
from tests.support.files import part, pdf, qr_code, with_file, with_parts, word, zipped
from tests.support.site import Site

# A page of many large, crossing shapes, which takes minutes to draw.
SLOW = pdf("first) Tj ET " + "0 0 m 595 842 l 595 0 l 0 842 l b* " * 60_000 + "BT (")


def outcome(first):
    message = ParsedMessage(with_parts(part(first, "a"), part(word("second"), "b")))
    return [one.problem for one in attachments_of(message)], [text.strip() for text in message.texts[1:]]


def test_the_cap_on_time_keeps_what_was_read_before_it(monkeypatch):
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 1)
    assert outcome(SLOW) == (["limit", ""], [b"first", b"second"])


def test_the_cap_on_memory(monkeypatch):
    large = zipped({"inner": zipped({"x": ""}) + bytes(90 * 1024 * 1024)})
    assert outcome(large)[0][0] == ""
    monkeypatch.setattr(sandbox, "MEMORY_BYTES", 160 * 1024 * 1024)
    assert outcome(large) == (["limit", "", ""], [b"second"])


@pytest.mark.parametrize("victim", ["parser", "jailer"])
def test_a_crash(victim):
    outcome(pdf("warm"))
    jailer = sandbox._idle[-1].process.pid
    with ThreadPoolExecutor() as threads:
        running = threads.submit(outcome, SLOW)
        while not (child := child_of(jailer)):
            assert not running.done()
            time.sleep(0.005)
        if victim == "jailer":
            os.kill(jailer, signal.SIGKILL)
        os.kill(child, signal.SIGSEGV)
        problems, texts = running.result()
    assert (problems, texts[-1]) == (["unreadable", ""], b"second")


def test_a_picture_that_ends_the_shared_process_costs_the_others_nothing(monkeypatch):
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 1)
    links = [f"https://example.org/{number}" for number in range(2)]
    files = [("", content, OTHER) for content in (qr_code(links[0]), SLOW, qr_code(links[1]))]
    [first] = sandbox.examine(files, "images")
    assert first == [Line(link=links[0])]
    [slow] = sandbox.examine(files[1:], "images")
    assert slow[-1].problem == "limit"
    assert sandbox.examine(files[::2], "images") == [[Line(link=link)] for link in links]


def test_each_picture_is_known_by_what_it_held():
    pictures = (
        part(qr_code("x")[:60], "a"),
        part(qr_code("https://example.org/"), "b"),
        part(qr_code("hi"), "c"),
    )
    message = ParsedMessage(with_parts(*pictures))
    attachments_of(message)
    assert (message.files.with_text, message.texts[1:]) == (["b", "c"], [b"hi", b"https://example.org/"])


def test_only_small_pictures_share_a_process(monkeypatch):
    requests, examine = [], sandbox.examine
    monkeypatch.setattr(
        sandbox, "examine", lambda files, *more: requests.append(len(files)) or examine(files, *more)
    )
    paddings = (0, 0, 1_000_000, 500_000, 500_000, 0)
    pictures = [part(qr_code(f"word{at}") + bytes(size), str(at)) for at, size in enumerate(paddings)]
    message = ParsedMessage(with_parts(*pictures))
    attachments_of(message)
    assert (requests, message.files.with_text) == ([2, 1, 1, 2], list("012345"))


def test_a_process_that_died_while_idle_costs_nothing():
    outcome(pdf("warm"))
    (process := sandbox._idle[-1].process).kill()
    process.wait()
    assert outcome(pdf("first")) == (["", ""], [b"first", b"second"])


def child_of(parent):
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            if path.read_text().rpartition(")")[2].split()[1] == str(parent):
                return int(path.parent.name)
        except OSError:
            continue
    return None


def test_rtf_that_is_made_to_be_slow_is_read():
    message = ParsedMessage((Path(__file__).parent / "samples" / "slow-rtf.eml").read_bytes())
    assert [file.problem for file in attachments_of(message)] == ["", ""]


def test_a_slow_file_is_read_afresh_and_each_text_counts_once(monkeypatch):
    monkeypatch.setattr(sandbox, "CPU_SECONDS", 1)
    message = ParsedMessage(with_parts(part(word("before"), "a"), part(SLOW, "b"), part(word("after"), "c")))
    assert read_quick_files(message)
    assert [file.problem for file in attachments_of(message)] == ["", "limit", ""]
    assert [text.strip() for text in message.texts[1:]] == [b"before", b"first", b"after"]


def test_mail_with_a_picture_does_not_wait_for_slow_files(tmp_path, monkeypatch):
    examine, may_end = sandbox.examine, threading.Event()

    def stuck_on_slow_files(files, reader, cpu_seconds):
        if reader == "pdf" and not cpu_seconds:
            may_end.wait(60)
            return [[Line(problem="limit")]]
        return examine(files, reader, cpu_seconds)

    async def judge_all(gateway):
        mails = [Mail(Envelope("smtp"), with_file("a", content)) for content in (*[SLOW] * 3, qr_code("hi"))]
        *slow, picture = [asyncio.create_task(gateway.judge(mail)) for mail in mails]
        await picture
        assert not any(task.done() for task in slow)
        may_end.set()
        await asyncio.gather(*slow)
        return [[result.outcome for result in mail.results["attachments"]] for mail in mails]

    monkeypatch.setattr(sandbox, "examine", stuck_on_slow_files)
    monkeypatch.setattr("mailguard.filter.gateway.INLINE_BYTES", 2**30)
    monkeypatch.setattr("mailguard.message.attachments.opened.QUICK_SECONDS", 0.5)
    with closing(Gateway(Setup(Site(tmp_path).config))) as gateway:
        assert asyncio.run(judge_all(gateway)) == [["limit"]] * 3 + [["read"]]
