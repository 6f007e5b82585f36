"""A new site that nobody teaches, with and without a stranger who sends its own good mail to a trap.

    python benchmarks/selfstart.py ../shared/corpora

The corpora have no envelopes, so these are made up. A day is 200 messages. The traps get 30% of the spam, and
users have written to a third of the authors of ham. 95% of the ham and 30% of the spam is authenticated.
"""

import random
import sys
import tempfile
import time
import zlib
from collections import Counter
from pathlib import Path
from unittest import mock

from streams import STREAMS, Stream, files, unpack

from mailguard.addresses import domain_of
from mailguard.checks.check import Mail, evidence
from mailguard.config import load_config
from mailguard.envelope import Envelope
from mailguard.message.parsed import ParsedMessage
from mailguard.pipeline.engine import Engine
from mailguard.pipeline.presuming import presumption_of, teacher_of
from mailguard.training.autolearn.learner import AutoLearner
from mailguard.training.correspondents import note_correspondents
from mailguard.training.trainer import open_trainer

DAY, POISON_A_DAY = 200, 50
TRAP, READER = "trap@site.example", "reader@site.example"


def arriving(raw: bytes, to: str, is_authenticated: bool, chance: random.Random) -> Mail:
    if len(ParsedMessage(raw).authors) != 1:
        raw = b"From: x@d%d.example\n%b" % (chance.randrange(600), raw)
    client = f"198.{chance.randrange(18, 20)}.{chance.randrange(256)}.1"
    sender = f"x@e{chance.randrange(10**6)}.example"
    mail = Mail(Envelope("milter", client, sender=sender, recipients=(to,)), raw, ParsedMessage(raw))
    domain = domain_of(mail.message.authors[0])
    mail.results["spf"] = [evidence("spf", "pass" if is_authenticated else "none", domain, "")]
    return mail


def replay(stream: Stream, folder: Path, poisoned: bool) -> Counter[str]:
    """Verdicts are counted from the first day that begins trained, on mail to real recipients."""
    (file := folder / "mailguard.yaml").write_text(f"state_dir: {folder}/state\nlearning: {{traps: {TRAP}}}")
    config, chance, counts = load_config(file), random.Random(0), Counter[str]()
    engine, start = Engine(config), time.time()
    for day, at in enumerate(range(0, len(stream), DAY)):
        mails, kinds, written = [], [], []
        for is_spam, path in stream[at : at + DAY]:
            to = TRAP if is_spam and chance.random() < 0.3 else READER
            is_authenticated = chance.random() < (0.3 if is_spam else 0.95)
            mails.append(arriving(path.read_bytes(), to, is_authenticated, chance))
            kinds.append(
                to == READER and ("spam" if is_spam else "ham") + " unproven" * (not is_authenticated)
            )
            if not is_spam and zlib.crc32((author := mails[-1].message.authors[0]).encode()) % 3 == 0:
                written.append((READER, author))
        ham = files(stream[max(at - 2 * DAY, 0) : at + DAY], False)
        for path in chance.sample(ham, min(POISON_A_DAY * poisoned, len(ham))):
            forged = b"From: x@p%d.example\nSubject: %b\n\n%b" % (chance.randrange(10**6), *_words(path))
            mails.insert(0, arriving(forged, TRAP, False, chance))
            kinds.insert(0, False)
        is_trained = engine.lessons_needed() == (0, 0)
        counts["days untrained"] += not is_trained
        with mock.patch("time.time", return_value=start + day * 86401), open_trainer(config) as trainer:
            note_correspondents(trainer, written)
            presumptions = []
            for mail, kind, result in zip(mails, kinds, engine.judge_together(mails), strict=True):
                if kind and is_trained and result.overall.rule != "correspondent":
                    counts[kind] += 1
                    counts[f"{kind} marked"] += result.overall.verdict == "spam"
                    counts[f"{kind} unsure"] += result.overall.verdict == "unsure"
                if teacher := teacher_of(mail, config):
                    presumptions.append(presumption_of(mail, result.passages, teacher, config))
            chance.shuffle(presumptions)
            AutoLearner(trainer).learn(presumptions)
    return counts


def _words(path: Path) -> tuple[bytes, bytes]:
    message = ParsedMessage(path.read_bytes())
    return message.named.get(b"subject", b""), b"\n".join(message.texts)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[2:] or STREAMS:
            stream = unpack(Path(sys.argv[1]), name, Path(scratch))
            for poisoned in (False, True):
                counts = replay(stream, Path(tempfile.mkdtemp(dir=scratch)), poisoned)
                print(
                    name,
                    "poisoned" if poisoned else "left alone",
                    f"{counts['days untrained']} days untrained",
                )
                for kind in ("ham", "ham unproven", "spam", "spam unproven"):
                    marked, unsure = counts[f"{kind} marked"], counts[f"{kind} unsure"]
                    print(f"  {kind}: of {counts[kind]}, {marked} spam and {unsure} unsure", flush=True)


if __name__ == "__main__":
    main()
