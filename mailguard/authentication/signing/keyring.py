"""The keys that mail is signed with now. They are read from a file, and never from the database."""

import os
from pathlib import Path

import msgspec

from mailguard.authentication.signing.key import SigningKey
from mailguard.authentication.signing.key_forms import UnusableKeyError, unpack
from mailguard.config import Config
from mailguard.core.statedir import make_private_dir, replace_durably

FILE_NAME = "dkim-in-use.json"
PackedKeys = dict[str, dict[str, bytes]]
"""By domain and selector."""


class Keyring:
    def __init__(self, config: Config) -> None:
        self._state_dir, self._path = config.state_dir, str(config.state_dir / FILE_NAME)
        self._is_shared = bool(config.store.url)
        self._read: tuple[object, PackedKeys, dict[str, tuple[SigningKey, ...]]] = None, {}, {}

    def in_use(self, domain: str) -> tuple[SigningKey, ...]:
        """The keys for one of `signing.names`, at most one of each type. Empty until DNS has shown one.

        Raises if a key that is in use cannot be read. May be called from several threads.
        """
        stamp, packed, loaded = self._read
        try:
            status = os.stat(self._path)
        except FileNotFoundError:
            # The housekeeper writes the file again. Until then, keys that were read from it stay in use.
            if not stamp and (self._is_shared or (self._state_dir / "dkim.sqlite").exists()):
                raise UnusableKeyError("this host has not yet read the DKIM keys from the store") from None
        else:
            if stamp != (latest := (status.st_ino, status.st_mtime_ns, status.st_size)):
                self._read = _, packed, loaded = latest, read_keyring(self._state_dir), {}
        if domain not in loaded:
            keys = packed.get(domain, {}).items()
            loaded[domain] = tuple(SigningKey(domain, selector, unpack(key)) for selector, key in keys)
        return loaded[domain]


def read_keyring(state_dir: Path) -> PackedKeys:
    path = state_dir / FILE_NAME
    try:
        # Root must not follow a link that the service has planted.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW)) as file:
            return msgspec.json.decode(file.read(), type=PackedKeys)
    except FileNotFoundError:
        return {}
    except (msgspec.DecodeError, UnicodeError):
        raise UnusableKeyError(f"{path} is damaged") from None


def write_keyring(state_dir: Path, keys: PackedKeys) -> None:
    with replace_durably(make_private_dir(state_dir) / FILE_NAME) as file:
        file.write(msgspec.json.encode(keys))
