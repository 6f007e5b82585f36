"""A crash or a bomb costs one attachment's evidence."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from mailguard.attachments import sandbox
from mailguard.attachments.listing import attachments_of
from mailguard.message.parsed import ParsedMessage
from tests.support.files import part, pdf, with_parts, word, zipped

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
