"""The keys that mail is signed with now. They are read from files, and never from the database."""

from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from mailguard.authentication.signing.key import SigningKey
from mailguard.config import Config


class Keyring:
    def __init__(self, config: Config) -> None:
        self._folder = config.state_dir / "dkim"
        self._read: dict[Path, SigningKey] = {}

    def in_use(self, domain: str) -> tuple[SigningKey, ...]:
        """The keys for one of `signing.names`, at most one of each type. Empty until DNS has shown one.

        Raises if a key that is in use cannot be read. May be called from several threads.
        """
        files = sorted((self._folder / domain).glob("*.pem"))
        for file in (file for file in files if file not in self._read):
            private = load_pem_private_key(file.read_bytes(), None, unsafe_skip_rsa_key_validation=True)
            if not isinstance(private, RSAPrivateKey | Ed25519PrivateKey):
                raise ValueError(f"{file} is neither an RSA nor an Ed25519 key")
            self._read[file] = SigningKey(domain, file.stem, private)
        return tuple(self._read[file] for file in files)
