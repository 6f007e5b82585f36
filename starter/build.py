"""From the mail to the files of mailguard/scoring/fitted."""

from collections.abc import Mapping

from mailguard.scoring.blend import Blend
from mailguard.scoring.starter import NO_WORDS, StarterWords
from starter.sites import trials
from starter.sources import WRITTEN, Sample
from starter.weights import Table, fit_blend
from starter.words import chosen, fit_words


def build(mail: Mapping[str, list[Sample]]) -> tuple[StarterWords, Blend]:
    """The blend must learn how far to believe the starter about mail that it has never seen.

    So in its trials, each message is read by words that were fitted without that message's source.
    """
    lessons = chosen(sample for stream in mail.values() for sample in stream)

    def without(source: str) -> StarterWords:
        # Model-written notices are too like the public ones to be a fair test of words that knew those.
        left_out = (source, "notices") if source.startswith(WRITTEN) else (source,)
        return fit_words([sample for sample in lessons if sample.source not in left_out])

    words = {source: without(source) for source in sorted({sample.source for sample in lessons})}
    return fit_words(lessons), fit_blend(Table(trials(dict(mail)), lambda sample: words[sample.source]), True)


def build_without_starter(mail: Mapping[str, list[Sample]]) -> Blend:
    return fit_blend(Table(trials(dict(mail)), lambda _: NO_WORDS), False)
