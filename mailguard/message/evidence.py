"""What a message itself shows. Judging, teaching and measuring all take it from here, so they agree."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module

from msgspec import Struct

from mailguard.core.codes import CONTENT, MESSAGE_SIGNS
from mailguard.core.verdict import CheckResult
from mailguard.message.features.headers import RESULT_PREFIX, Passage
from mailguard.message.features.passages import passages_of
from mailguard.message.parsed import ParsedMessage

PASSAGES = "passages"
"""Among the faults, the one that left it without its text."""

CONTENT_CHECKS: dict[str, Callable[[ParsedMessage], Sequence[CheckResult]]] = {
    name: import_module(f"mailguard.message.checks.{name}").check for name in (*CONTENT, *MESSAGE_SIGNS)
}
_GIVE_SIGNALS = ("signal", *MESSAGE_SIGNS)


class ContentEvidence(Struct):
    passages: list[Passage]
    """All that gives tokens: the message's text, and the passages of the content checks."""
    results: dict[str, Sequence[CheckResult]]
    """By content check, for those that found something. Their passages have moved to the message's."""

    @property
    def signals(self) -> list[str]:
        """The names of what is telling in its structure, and of its signs of deception. Each once."""
        found = [result.outcome for name in _GIVE_SIGNALS for result in self.results.get(name, ())]
        return list(dict.fromkeys(found))

    def passages_with(self, results: Iterable[CheckResult]) -> list[Passage]:
        """And what other checks found, which is kept with a lesson but gives no tokens."""
        found = [
            noted for result in results for noted in result.passages if noted[0].startswith(RESULT_PREFIX)
        ]
        return self.passages + found if found else self.passages


def evidence_of(
    message: ParsedMessage, faults: dict[str, Exception] | None = None, with_signals: bool = True
) -> ContentEvidence:
    """Mail must be judged, so a fault is put in `faults`. Without that it is raised: no lesson is partial.

    Signals give no tokens, so teaching can do without them.
    """
    evidence = ContentEvidence([], {})
    try:
        evidence.passages = passages_of(message)
    except Exception as error:
        if faults is None:
            raise
        faults[PASSAGES] = error
    for name, check in CONTENT_CHECKS.items():
        if not with_signals and name in _GIVE_SIGNALS:
            continue
        try:
            if results := check(message):
                evidence.passages += [passage for result in results for passage in result.passages]
                evidence.results[name] = [result._replace(passages=()) for result in results]
        except Exception as error:
            if faults is None:
                raise
            faults[name] = error
    return evidence
