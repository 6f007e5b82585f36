"""A header by which we know a released message or a notice, should the next hop send it through us again."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

from mailguard.plumbing.statedir import make_private_dir, remove_leftovers, touch_private

FOLDER = "quarantine"
PASS_HEADER = b"x-mailguard-release"
# As long as mail servers keep trying by default.
_PASS_SECONDS = 5 * 86400


def issue_pass(state_dir: Path, digest: bytes, only_to: Sequence[str] = ()) -> bytes:
    """The whole header. It is good for the message with this digest alone, and for any recipient or those."""
    token = os.urandom(16).hex().encode()
    make_private_dir(state_dir / FOLDER)
    for recipient in only_to or ("",):
        touch_private(_path(state_dir, digest, token, recipient))
    return b"%b: %b\r\n" % (PASS_HEADER.title(), token)


def has_pass(state_dir: Path, digest: bytes, token: bytes, recipients: Sequence[str]) -> bool:
    def covers(recipient: str) -> bool:
        return os.path.exists(_path(state_dir, digest, token.strip(), recipient))

    return covers("") or (bool(recipients) and all(map(covers, recipients)))


def expire_passes(state_dir: Path) -> None:
    remove_leftovers(state_dir / FOLDER, ".released-*", _PASS_SECONDS)


def _path(state_dir: Path, digest: bytes, token: bytes, recipient: str) -> Path:
    name = hashlib.sha256(digest + token).hexdigest()
    if recipient:
        name += "-" + hashlib.sha256(recipient.lower().encode(errors="replace")).hexdigest()
    return state_dir / FOLDER / f".released-{name}"
