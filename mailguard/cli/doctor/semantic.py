"""Whether the second opinion can be given."""

import contextlib
from collections.abc import Iterator

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.store.store import open_store


def check_semantic(config: Config) -> Iterator[Finding]:
    if not (folder := config.semantic.model):
        return
    from mailguard.learning.training.embedding import unembedded
    from mailguard.scoring.semantic.encoder import ModelError, encoder_in

    try:
        model = encoder_in(folder).name
    except ModelError as error:
        yield Finding("semantic", str(error), "put that right, or unset semantic.model; the words decide now")
        return
    embedded = lacking = 0
    # The store's own check says what is wrong with it.
    with contextlib.suppress(MailguardError, OSError), open_store(config) as store:
        embedded, lacking = store.embeddings.counts(model).total(), unembedded(store, model).total()
    fact = f"the model in {folder} works, and has embedded {embedded} of {embedded + lacking} lessons"
    remedy = "run `mailguard retrain`, or teach the same mail again" if lacking and not embedded else ""
    yield Finding("semantic", fact, remedy)
