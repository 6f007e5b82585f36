"""Whether mail can be judged: checks that keep failing, and the second opinion."""

import contextlib
from collections.abc import Iterator

from msgspec.structs import replace

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.config.filter import SemanticSettings
from mailguard.core.envelope import Envelope
from mailguard.core.errors import MailguardError
from mailguard.filter.checks.check import SCORE, Mail
from mailguard.filter.engine import Engine
from mailguard.filter.failing_checks import failed_checks, failing_checks
from mailguard.store.store import open_store

_PLAIN_MESSAGE = b"From: sender@example.org\r\nSubject: A test\r\n\r\nA test.\r\n"


def check_failures(config: Config) -> Iterator[Finding]:
    # The semantic model and the snapshot have findings of their own.
    Engine(replace(config, semantic=SemanticSettings())).judge(mail := Mail(Envelope(id=""), _PLAIN_MESSAGE))
    for name in sorted({*failing_checks(config.state_dir), *(failed_checks(mail) - {SCORE})}):
        remedy = "the log has the cause; this clears with the next message that the check works on"
        yield Finding("checks", f"the {name} check keeps failing", remedy)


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
