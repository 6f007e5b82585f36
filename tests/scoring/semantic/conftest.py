import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from mailguard.core.errors import MailguardError
from mailguard.scoring.semantic.fetching import fetch


@pytest.fixture(scope="session")
def model():
    """The default model, downloaded once for all runs."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mailguard-tests"
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "model.lock"):
        try:
            fetch(cache / "model")
        except MailguardError as error:
            pytest.skip(str(error))
    return cache / "model"


@pytest.fixture(scope="session")
def other_model(model, tmp_path_factory):
    """It works alike, but its files differ."""
    folder = shutil.copytree(model, tmp_path_factory.mktemp("other") / "model")
    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    return folder
