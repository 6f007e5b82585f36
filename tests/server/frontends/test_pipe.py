import os
import subprocess
import threading
import time

import pytest

from tests.support.command import MAILGUARD, mailguard
from tests.support.mail import GTUBE, message, sample

SPAM = sample("spam", 100, newline="\n")
FROM_LINE = b"From sender@example.org  Tue Dec  1 10:00:00 2026\n"


@pytest.mark.parametrize("preamble", [b"", FROM_LINE, b"\xef\xbb\xbf"])
def test_our_headers_follow_the_from_line(trained, preamble):
    options = ("--state-dir", trained, "--user", "bob@example.test")
    marked = mailguard("filter", *options, stdin=preamble + SPAM).stdout
    assert marked.startswith(preamble + b"X-Mailguard: spam;")
    assert marked.endswith(b"\nX-Spam-Flag: YES\n" + SPAM) and b"\r" not in marked


@pytest.mark.parametrize(
    "options",
    [["--no-such"], ["--user"], ["extra"], ["--config", "absent.yaml"], ["--config", "broken.yaml"]],
)
def test_bad_option_or_config_defers(tmp_path, options):
    (tmp_path / "broken.yaml").write_text("filter: [")
    done = mailguard("filter", *options, stdin=SPAM, succeed=False, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (75, b"") and options[-1].encode() in done.stderr


def test_option_before_the_command_defers():
    done = mailguard("--state-dir", "state", "filter", stdin=SPAM, succeed=False)
    assert (done.returncode, done.stdout) == (75, b"")


@pytest.mark.parametrize("damaged", ["state", "state/store.sqlite", "state/snapshot/manifest.json"])
def test_trouble_with_the_state_does_not_stop_mail(tmp_path, damaged):
    (tmp_path / damaged).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / damaged).write_bytes(b"rubbish" * 1000)
    done = mailguard("filter", "--state-dir", tmp_path / "state", stdin=SPAM)
    assert done.stdout.endswith(SPAM) and b"X-Spam-Status: No" in done.stdout and done.stderr


def test_oversize_or_rejected_mail_comes_out_whole(tmp_path):
    (config := tmp_path / "config").write_text("{limits: {message_bytes: 1000}, filter: {reject_above: 0.9}}")
    options = ("--config", config, "--state-dir", tmp_path)
    raw = message(GTUBE + "\nmore" * 500_000)
    marked = mailguard("filter", *options, stdin=b"X-Spam-Flag: NO\r\n" + raw).stdout
    assert marked.endswith(b"\r\nX-Spam-Flag: YES\r\n" + raw)
    endless_header = b"X-Spam-Flag: " + b"x" * 2_000_000 + b"\n\nbody\n"
    assert mailguard("filter", *options, stdin=endless_header).stdout == endless_header


def test_output_that_cannot_be_written_defers(tmp_path):
    with open("/dev/full", "wb") as full:
        command = [*MAILGUARD, "filter", "--state-dir", tmp_path]
        assert subprocess.run(command, input=SPAM, stdout=full, stderr=full).returncode == 75


def test_pause_in_a_nonblocking_pipe_is_not_the_end(tmp_path):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    raw = message("word\n" * 30_000)

    def feed():
        with open(writing, "wb", buffering=0) as pipe:
            # More than a pipe holds, so this returns only once the filter is reading.
            pipe.write(raw[:-5])
            time.sleep(0.5)
            pipe.write(raw[-5:])

    threading.Thread(target=feed, daemon=True).start()
    with open(reading, "rb") as pipe:
        assert subprocess.check_output([*MAILGUARD, "filter", "--state-dir", tmp_path], stdin=pipe).endswith(
            raw
        )


@pytest.mark.parametrize("settings", ["protect: {domains: [example.org]}", "people: {allow: [example.net]}"])
def test_a_setting_that_needs_authentication_does_not_stop_mail(tmp_path, settings):
    (config := tmp_path / "config.yaml").write_text(f"state_dir: {tmp_path}\n{settings}\n")
    # With no sender and no route, there is nothing to ask DNS about.
    assert mailguard("filter", "--config", config, stdin=b"Subject: hello\n\nHi\n").stdout.endswith(b"\nHi\n")
