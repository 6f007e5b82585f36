"""The secret that opens the console and the API, and the sign-in links made from it."""

import hmac
import os
import secrets
import time
from pathlib import Path

from mailguard.plumbing.statedir import exclusive_lock, make_private_dir, open_private, replace_durably

FILE_NAME = "console-secret"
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
    return _signed(secret, str(int(time.time()) + LINK_SECONDS))


def is_valid_token(secret: str, token: str) -> bool:
    expiry = token.partition("-")[0]
    return same(token, _signed(secret, expiry)) and time.time() < int(expiry)


def same(given: str, wanted: str) -> bool:
    return bool(wanted) and hmac.compare_digest(given.encode(errors="replace"), wanted.encode())


def _signed(secret: str, expiry: str) -> str:
    mac = hmac.digest(secret.encode(), f"sign-in {expiry}".encode(errors="replace"), "sha256")
    return f"{expiry}-{mac[:20].hex()}"


def _read(path: Path) -> str:
    with open(open_private(path, os.O_RDONLY), encoding="utf-8-sig", errors="replace") as file:
        return file.read().strip()
