"""Runs the real `mailguard` command."""

import json
import subprocess
import sys

MAILGUARD = [sys.executable, "-m", "mailguard"]


def mailguard(*arguments, stdin=b"", succeed=True, **options):
    """The finished process. Its exit status must be zero, or with succeed=False must not be."""
    command = [*MAILGUARD, *map(str, arguments)]
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=240, **options)
    assert b"Traceback" not in done.stderr, done.stderr.decode()
    assert (done.returncode == 0) == succeed, done.stderr.decode()
    return done


def json_lines(*arguments, **options):
    return [json.loads(line) for line in mailguard(*arguments, "--json", **options).stdout.splitlines()]
