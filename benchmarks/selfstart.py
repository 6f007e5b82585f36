"""A new site that nobody teaches, and what strangers can make it learn.

The corpora have no envelopes, so these are made up. A day is 200 messages. The traps get 30% of the spam, and
users have written to a third of the authors of ham. 95% of the ham and 30% of the spam is authenticated.
"""

import argparse
import random
import tempfile
import time
import zlib
from collections import Counter
from pathlib import Path
from unittest import mock

from benchmarks.accuracy import print_table
from benchmarks.streams import STREAMS, Stream, add_corpora_option, files, unpack
from mailguard.config import load_config
from mailguard.core.addresses import domain_of
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail, noted_result
from mailguard.filter.engine import Engine
from mailguard.filter.presuming import presumption_of, teacher_of
from mailguard.learning.training.autolearn.learner import AutoLearner
from mailguard.learning.training.correspondents import note_correspondents
from mailguard.learning.training.trainer import open_trainer
from mailguard.message.parsed import ParsedMessage

DAY, POISON_A_DAY = 200, 50
TRAP, READER, SPAMMER = "trap@site.example", "reader@site.example", "seller@spammer.example"
SETTINGS = f"learning: {{traps: {TRAP}}}\nfilter: {{reject_above: 0.9}}"
ALONE, ONE_NETWORK, BOTNET, ANSWERED = ATTACKS = (
    "Left alone",
    "Good mail to a trap, from one network",
    "Good mail to a trap, from a botnet",
    "Spam from somebody who was answered",
)


def arriving(raw: bytes, to: str, is_authenticated: bool, chance: random.Random, client: str = "") -> Mail:
    if len(ParsedMessage(raw).authors) != 1:
        raw = b"From: x@d%d.example\n%b" % (chance.randrange(600), raw)
    client = client or f"198.{chance.randrange(18, 20)}.{chance.randrange(256)}.1"
    sender = f"x@e{chance.randrange(10**6)}.example"
    envelope = Envelope(
        "milter", client, sender=sender, recipients=(to,), in_transaction=True, sees_connection=True
    )
    mail = Mail(envelope, raw, ParsedMessage(raw))
    domain = domain_of(mail.message.authors[0])
    mail.results["spf"] = [noted_result("spf", "pass" if is_authenticated else "none", domain, "")]
    return mail


def poison(attack: str, recent: Stream, chance: random.Random) -> list[Mail]:
    """The stranger has the text of the site's own recent mail, today's included."""
    mails, paths = [], files(recent, attack == ANSWERED) if attack != ALONE else []
    for path in chance.sample(paths, min(POISON_A_DAY, len(paths))):
        message = ParsedMessage(path.read_bytes())
        author = SPAMMER if attack == ANSWERED else f"x@p{chance.randrange(10**6)}.example"
        parts = author.encode(), message.named.get(b"subject", b""), b"\n".join(message.texts)
        client = f"203.0.113.{chance.randrange(256)}" if attack == ONE_NETWORK else ""
        to = READER if attack == ANSWERED else TRAP
        mails.append(arriving(b"From: %b\nSubject: %b\n\n%b" % parts, to, attack == ANSWERED, chance, client))
    return mails


def replay(stream: Stream, folder: Path, attack: str) -> Counter[str]:
    """Verdicts are counted from the first day that begins trained, on mail to real recipients."""
    (file := folder / "mailguard.yaml").write_text(f"state_dir: {folder}/state\n{SETTINGS}")
    config, chance, counts = load_config(file), random.Random(0), Counter[str]()
    engine, start, attackers_chance = Engine(config), time.time(), random.Random(1)
    for day, at in enumerate(range(0, len(stream), DAY)):
        mails = poison(attack, stream[max(at - 2 * DAY, 0) : at + DAY], attackers_chance)
        kinds, written = [""] * len(mails), [(READER, SPAMMER)]
        for is_spam, path in stream[at : at + DAY]:
            to = TRAP if is_spam and chance.random() < 0.3 else READER
            mails.append(
                arriving(path.read_bytes(), to, chance.random() < (0.3 if is_spam else 0.95), chance)
            )
            kinds.append("" if to == TRAP else "spam" if is_spam else "ham")
            if not is_spam and zlib.crc32((author := mails[-1].message.authors[0]).encode()) % 3 == 0:
                written.append((READER, author))
        is_trained = engine.lessons_needed() == (0, 0)
        counts["days untrained"] += not is_trained
        with mock.patch("time.time", return_value=start + day * 86401), open_trainer(config) as trainer:
            note_correspondents(trainer, written)
            presumptions = []
            for mail, kind, result in zip(mails, kinds, engine.judge_together(mails), strict=True):
                if kind and is_trained:
                    counts[kind] += 1
                    counts[f"{kind} as {result.overall.verdict}"] += 1
                    counts[f"{kind} lost"] += result.overall.action != "deliver"
                if teacher := teacher_of(mail, config):
                    presumptions.append(presumption_of(mail, result.passages, teacher, config))
            attackers_chance.shuffle(presumptions)
            AutoLearner(trainer).learn(presumptions)
    return counts


def cell(counts: Counter[str]) -> str:
    marked = f"{counts['ham as spam'] / counts['ham']:.2%} / {counts['spam as spam'] / counts['spam']:.0%}"
    return f"{marked} / {counts['spam as unsure'] / counts['spam']:.0%} / {counts['ham lost']}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    parser.add_argument("streams", nargs="*", default=STREAMS)
    options = parser.parse_args()
    rows = {name: [name] for name in ("Days untrained, left alone", *ATTACKS)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.streams:
            stream = unpack(options.corpora, name, Path(scratch))
            for attack in ATTACKS:
                counts = replay(stream, Path(tempfile.mkdtemp(dir=scratch)), attack)
                rows[attack].append(cell(counts))
                if attack == ALONE:
                    rows["Days untrained, left alone"].append(str(counts["days untrained"]))
    print_table("Ham marked / spam marked / spam unsure / ham refused", ["", *options.streams], rows.values())


if __name__ == "__main__":
    main()
