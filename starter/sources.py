"""The mail that the starter is fitted on: public streams, and the model-written set."""

import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.streams import PADDING_BYTES, unpack
from mailguard.message.evidence import evidence_of
from mailguard.message.features.passages import BODY, Passage
from mailguard.message.features.tokens import PAIRED_WORDS, Bags, Keys, Scan, pair_keys
from mailguard.message.parsed import ParsedMessage
from starter.languages import Languages
from starter.written import written_mail

WRITTEN = "written"
STREAMS = {
    "nvdimm": "nvdimm",
    "driverdev": "driverdev",
    "spamassassin": "spamassassin",
    "enron-farmer": "enron",
    "enron-kaminski": "enron",
    "turkish": "turkish",
    "usrp": "usrp",
    "notices": "notices",
}
"""Each with its source. A source is left out as a whole."""
WRITTEN_PARTS = 3
"""The model-written set counts as so many sources, so that each part can be scored by the others."""

# What gives a stream away: a list's footer, subject tag and trade, and links, addresses and dates.
_FOOTER = rb"_{40,}\s+\S+ mailing list|To unsubscribe from this group|Irish Linux Users|This sf.net email is"
_WRAPPING = re.compile(
    rb"(?si)(?:%b).{0,250}|\[(?:PATCH[^\]]*|[\w-]+)\]|(?<!\S)[^\s@:]*+(?:@|://)\S*" % _FOOTER
    + rb"|\b(?:\d\d?|19\d\d|20\d\d|linux|lists?|mailing|org|com|www|https?)\b|_{5,}|@|://"
)
_GAP = b" leftout "
[_GAP_KEY] = Scan([[(BODY, _GAP)]]).word_keys


class Sample(NamedTuple):
    stream: str
    source: str
    is_spam: bool
    kind: str
    """Of good mail: `newsletter`, `notice` or nothing."""
    language: str
    digest: bytes
    bag: Bags
    signals: list[str]
    text: Keys
    """The distinct words and pairs of its opening, without its wrapping."""
    passages: list[Passage]


def read_all(archives: Path, scratch: Path) -> dict[str, list[Sample]]:
    """By stream, each in its order of arrival."""
    mail = {}
    for stream, source in STREAMS.items():
        mail[stream] = []
        for is_spam, path in unpack(archives, stream, scratch):
            message = ParsedMessage(path.read_bytes())
            # Nearly all of the spamassassin stream's ham in HTML is newsletters.
            is_newsletter = stream == "spamassassin" and bool(message.pages)
            kind = "" if is_spam else "notice" if stream == "notices" else "newsletter" * is_newsletter
            mail[stream].append(_sample(message, stream, source, is_spam, kind))
    mail[WRITTEN] = [
        _sample(
            ParsedMessage(written.raw),
            WRITTEN,
            f"{WRITTEN}-{number // 60 % WRITTEN_PARTS}",
            written.is_spam,
            written.category,
            written.language,
        )
        for number, written in enumerate(written_mail())
    ]
    languages = Languages((sample.language, sample.text) for sample in mail[WRITTEN])
    for stream in STREAMS:
        mail[stream] = [sample._replace(language=languages.of(sample.text)) for sample in mail[stream]]
    return mail


def _sample(
    message: ParsedMessage, stream: str, source: str, is_spam: bool, kind: str, language: str = ""
) -> Sample:
    evidence = evidence_of(message)
    passages = evidence.passages
    text = b" ".join([_WRAPPING.sub(_GAP, text) for place, text in passages if place == BODY])
    words = Scan([[(BODY, text)]]).bags().words[0][:PAIRED_WORDS]
    is_word = words != _GAP_KEY
    keys = np.unique(np.concatenate((words[is_word], pair_keys(words)[is_word[1:] & is_word[:-1]])))
    bag = Scan([passages]).bags()
    return Sample(
        stream, source, is_spam, kind, language, message.digest, bag, evidence.signals, keys, passages
    )


def padded(
    spam: Sequence[Sample], ham: Sequence[Sample], chance: random.Random, in_front: float = 0.7
) -> Iterator[Sample]:
    """Each spam with a stretch of this ham's text before its own for the share `in_front`, or after it."""
    prose = b" ".join([text for sample in ham for place, text in sample.passages if place == BODY])
    for sample in spam:
        passages = list(sample.passages)
        # The first is the subject, where there is one.
        at = [at for at, (place, _) in enumerate(passages) if place == BODY][:2][-1]
        start = chance.randrange(len(prose) - PADDING_BYTES)
        texts = prose[start : start + PADDING_BYTES], passages[at][1]
        passages[at] = BODY, b" ".join(texts if chance.random() < in_front else reversed(texts))
        yield sample._replace(bag=Scan([passages]).bags())
