"""A header by which we know a released message or a notice, should the next hop send it through us again."""

import hashlib
import os
from pathlib import Path

from mailguard.plumbing.statedir import make_private_dir, remove_leftovers, touch_private

FOLDER = "quarantine"
PASS_HEADER = b"x-mailguard-release"
# As long as mail servers keep trying by default.
_PASS_SECONDS = 5 * 86400


def issue_pass(state_dir: Path, digest: bytes) -> bytes:
    """The whole header. It is good for the message with this digest alone."""
    token = os.urandom(16).hex().encode()
    make_private_dir(state_dir / FOLDER)
    touch_private(_path(state_dir, digest, token))
    return b"%b: %b\r\n" % (PASS_HEADER.title(), token)


def has_pass(state_dir: Path, digest: bytes, token: bytes) -> bool:
    return os.path.exists(_path(state_dir, digest, token.strip()))


def expire_passes(state_dir: Path) -> None:
    remove_leftovers(state_dir / FOLDER, ".released-*", _PASS_SECONDS)


def _path(state_dir: Path, digest: bytes, token: bytes) -> Path:
    return state_dir / FOLDER / f".released-{hashlib.sha256(digest + token).hexdigest()}"
