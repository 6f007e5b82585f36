"""What tests need from outside the project. Each skips the test, with the reason, when it is absent."""

import os
import shutil
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]


def shared_path(name):
    path = PROJECT.parent / "shared" / name
    if not path.exists():
        pytest.skip(f"../shared/{name} is absent")
    return path


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    if not path:
        pytest.skip(f"{name} is not installed")
    return path


def need_root(why):
    if os.geteuid() != 0:
        pytest.skip(f"needs root, {why}")


def read_index(folder):
    """A corpus's (label, path) pairs in order of arrival."""
    lines = (folder / "index").read_text().splitlines()
    return [(label, folder / name) for label, name in map(str.split, lines)]
