"""The real spamc, with its exit codes."""

import re

import pytest

from mailguard.config import load_config
from mailguard.store.store import open_store
from tests.support.daemon import Daemon
from tests.support.mail import message, sample, train_on_samples
from tests.support.network import free_port
from tests.support.smtp import verdict_of
from tests.support.spamd import spamc

SPAM, HAM = sample("spam", 100, "\n"), sample("ham", 100, "\n")
CONFIG = {"limits": {"message_bytes": 400_000}, "people": {"aliases": {"bobby": "bob@example.test"}}}


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("spamc"), free_port()
    train_on_samples(folder / "state", folder)
    with Daemon(folder, "--spamd", f"127.0.0.1:{port}", smtp=False, config=CONFIG) as daemon:
        daemon.spamd = port
        yield daemon


@pytest.fixture
def run(daemon):
    def run(raw, *options):
        done = spamc(daemon.spamd, raw, *options)
        return done.returncode, done.stdout

    return run


def test_ping(run):
    assert run(b"", "-K") == (0, b"SPAMD/1.5 0\n")


@pytest.mark.parametrize(("raw", "is_spam"), [(SPAM, True), (HAM, False)], ids=["spam", "ham"])
def test_verdict_in_every_form(run, raw, is_spam):
    verdict = "spam" if is_spam else "ham"
    code, summary = run(raw, "-c")
    assert code == is_spam == (float(re.fullmatch(rb"(\S+)/5.0\n", summary)[1]) >= 5)
    assert run(raw, "-x", "-y") == (0, f"MAILGUARD_{verdict.upper()}".encode())
    code, report = run(raw, "-x", "-R")
    assert code == 0 and report.startswith(summary) and verdict_of(report) == verdict
    code, report = run(raw, "-x", "-r")
    assert code == 0 and (report.startswith(summary) if is_spam else report == b"")
    for options, expected in ([], 0), (["-E"], is_spam):
        code, marked = run(raw, "-x", *options)
        assert code == expected and verdict_of(marked) == verdict and marked.endswith(raw)


@pytest.mark.parametrize("options", [[], ["--headers"]])
@pytest.mark.parametrize(
    "raw",
    [
        SPAM,
        message("large\n" * 50_000),
        b"Subject: mixed\n\r\nfirst\r\n\r\nsecond\n",
        b"\nno headers\n\nbody\n",
    ],
    ids=["LF", "large", "mixed line ends", "no headers"],
)
def test_message_comes_back_whole_below_its_from_line(run, options, raw):
    line = b"From sender@example.org  Tue Dec  1 10:00:00 2026\n"
    code, marked = run(line + raw, "-x", *options)
    assert code == 0 and marked.startswith(line + b"X-Mailguard: ")
    assert re.sub(rb"(X-Mailguard|X-Spam-|Authentication-Results).*\n", b"", marked) == line + raw


def test_refused_message_comes_back_whole(run):
    raw = message("large\n" * 60_000)
    assert run(raw) == (0, raw)
    assert run(raw, "-x")[0] >= 64


def lessons(daemon):
    with open_store(load_config(None, {"state_dir": daemon.state_dir})) as store:
        return {name: store.words.layer(name)[:2] for name in store.lessons.layers()}


def test_learning(daemon, run):
    raw, site = sample("spam", 200), {"": (40, 40)}
    changed, known = (0, b"Message successfully un/learned\n"), (0, b"Message was already un/learned\n")
    assert run(raw, "-L", "spam")[0] >= 64 and lessons(daemon) == site
    daemon.reload({**CONFIG, "server": {"spamd_allow_tell": True}})
    assert run(raw, "-L", "spam", "-u", ".")[0] >= 64 and lessons(daemon) == site
    assert run(raw, "-L", "spam", "-u", "nobody") == changed and lessons(daemon) == {"": (41, 40)}
    assert run(run(raw)[1], "-L", "spam") == known
    assert run(raw, "-L", "ham") == changed and lessons(daemon) == {"": (40, 41)}
    assert run(raw, "-L", "forget") == changed and lessons(daemon) == site
    assert run(raw, "-L", "forget") == known
    assert run(raw, "-L", "spam", "-u", "Bob+tag@example.test") == changed
    assert lessons(daemon) == {**site, "user:bob@example.test": (1, 0)}
    assert run(raw, "-L", "forget", "-u", "bobby") == changed and lessons(daemon) == site


def test_lesson_that_cannot_be_stored_is_reported(tmp_path):
    path = tmp_path / "spamd"
    with Daemon(tmp_path, "--spamd", f"unix:{path}", config={"server": {"spamd_allow_tell": True}}) as daemon:
        daemon.state_dir.mkdir(exist_ok=True)
        (daemon.state_dir / "store.sqlite").write_bytes(b"rubbish" * 1000)
        assert spamc(path, SPAM, "-L", "spam").returncode >= 64
        assert verdict_of(spamc(path, SPAM).stdout) == "untrained"


@pytest.mark.parametrize("options", [["-R"], ["-c"], []])
def test_message_that_looks_like_exims_does_not_choose_its_envelope(daemon, run, options):
    lines = b"From a Mon Jan  5 10:00:00 2026\nX-Envelope-From: <boss@x.test>\nX-Envelope-To: ann@x.test\n"
    user = f"user{''.join(options)}@example.test"
    run(lines + HAM, "-u", user, *options)
    daemon.wait_for_log(f"from=<> to=<{user}>")
