"""Downloads the default model. Only `semantic fetch` calls this."""

import os
import tempfile
from pathlib import Path

from mailguard.core.errors import MailguardError
from mailguard.core.tls import client_context
from mailguard.scoring.semantic.encoder import NEEDS_EXTRA, NETWORKS, TOKENIZER, sha256_of

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
DIGESTS = {
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    NETWORKS[0]: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}


def fetch(folder: Path) -> bool:
    """Whether anything had to be downloaded. Nothing is put in place until every file has its digest."""
    wanted = [
        name
        for name, digest in DIGESTS.items()
        if not (folder / name).is_file() or sha256_of(folder / name) != digest
    ]
    if not wanted:
        return False
    if len(wanted) == len(DIGESTS) and any((folder / name).exists() for name in (TOKENIZER, *NETWORKS)):
        raise MailguardError(f"{folder} holds another model. Name a new folder, or empty this one")
    _make_public_dir(folder)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".download-") as scratch:
        downloads = {name: _download(name, scratch) for name in wanted}
        for name, path in downloads.items():
            _make_public_dir((folder / name).parent)
            path.chmod(0o644)
            path.replace(folder / name)
    return True


def _make_public_dir(path: Path) -> None:
    """The service must be able to read what root has fetched, whatever root's umask."""
    if not path.is_dir():
        path.mkdir(parents=True)
        path.chmod(0o755)


def _download(name: str, scratch: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        from huggingface_hub import get_session, hf_hub_download, set_client_factory
    except ImportError:
        raise MailguardError(NEEDS_EXTRA) from None
    # The hub's own kind of client, which differs between its versions, with our rules for certificates.
    usual = get_session()
    set_client_factory(
        lambda: type(usual)(
            verify=client_context(None), event_hooks=usual.event_hooks, follow_redirects=True, timeout=None
        )
    )
    try:
        path = Path(hf_hub_download(REPOSITORY, name, revision=REVISION, local_dir=scratch))
    except Exception as error:  # The client passes on the errors of whichever transport it uses.
        raise MailguardError(f"cannot download {name} of {REPOSITORY}: {error}") from None
    if (found := sha256_of(path)) != DIGESTS[name]:
        raise MailguardError(f"{name} came with the SHA-256 {found}, not {DIGESTS[name]}, and was discarded")
    return path
