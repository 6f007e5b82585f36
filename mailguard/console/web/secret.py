"""The secret that opens the console and the API, and the sign-in links made from it."""

import hmac
import os
import secrets
import time
from pathlib import Path

from mailguard.core.statedir import exclusive_lock, make_private_dir, open_private, replace_durably

FILE_NAME = "console-secret"
SPENT_NAME = "console-spent-links"
LINK_SECONDS = 3600


def read_secret(state_dir: Path, renew: bool = False) -> str:
    """The secret, made now if there is none."""
    path = make_private_dir(state_dir) / FILE_NAME
    if not renew and (secret := _read(path)):
        return secret
    with exclusive_lock(path.with_suffix(".lock")):
        if renew or not _read(path):
            with replace_durably(path) as file:
                file.write(secrets.token_hex(32).encode() + b"\n")
        return _read(path)


def link_token(secret: str) -> str:
    """A link lingers in a browser's history, so it holds a token that runs out, and not the secret."""
    return _signed(secret, f"{int(time.time()) + LINK_SECONDS}.{secrets.token_hex(8)}")


def is_valid_token(secret: str, token: str) -> bool:
    name = token.partition("-")[0]
    return same(token, _signed(secret, name)) and _is_current(name)


def spend_token(state_dir: Path, secret: str, token: str) -> bool:
    """Whether it is valid and unused. Its use is on disk first, so that no restart brings it back."""
    if not is_valid_token(secret, token):
        return False
    path, name = state_dir / SPENT_NAME, token.partition("-")[0]
    with exclusive_lock(state_dir / f"{FILE_NAME}.lock"):
        if name in (spent := _read(path).split()):
            return False
        with replace_durably(path) as file:
            file.write("\n".join([*filter(_is_current, spent), name]).encode())
    return True


def same(given: str, wanted: str) -> bool:
    return bool(wanted) and hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _is_current(name: str) -> bool:
    expiry = name.partition(".")[0]
    return expiry.isdecimal() and time.time() < int(expiry)


def _signed(secret: str, name: str) -> str:
    mac = hmac.digest(secret.encode(), f"sign-in {name}".encode(errors="replace"), "sha256")
    return f"{name}-{mac[:20].hex()}"


def _read(path: Path) -> str:
    with open(open_private(path, os.O_RDONLY), encoding="utf-8-sig", errors="replace") as file:
        return file.read().strip()
