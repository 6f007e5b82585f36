"""Prints the tables on personal layers and on store size in docs/reference/figures.md."""

import argparse
import os
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.accuracy import print_table, ranking
from benchmarks.streams import STREAMS, Stream, add_corpora_option, halves, unpack
from mailguard.config import Config, load_config
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.store.lessons import layer_of

USERS = ("enron-farmer", "enron-kaminski")
CORRECTIONS = (0, 1, 10, 30, 100)
CROWD, LESSONS_EACH = 1000, 20


def new_site(scratch: Path, **store: int) -> Config:
    limits = {f"store.{name}": limit for name, limit in store.items()}
    return load_config(Path(os.devnull), {"state_dir": tempfile.mkdtemp(dir=scratch), **limits})


def teach(config: Config, stream: Stream, user: str = "") -> None:
    with open_trainer(config) as trainer:
        teachings = (
            Teaching(trainer.material(path.read_bytes()), "spam" if spam else "ham") for spam, path in stream
        )
        trainer.learn(teachings, layer_of(user))


def refit(config: Config) -> None:
    with open_trainer(config) as trainer:
        trainer.refit()


def error(config: Config, stream: Stream, user: str = "") -> str:
    mails = (Mail(Envelope(recipients=(user,)), path.read_bytes()) for _, path in stream)
    scores = [result.overall.score for result in Engine(config).judge_all(mails)]
    return f"{ranking(stream, scores).error():.3f}"


def megabytes(config: Config) -> str:
    return f"{sum(file.stat().st_size for file in config.state_dir.rglob('*')) / 1e6:.0f} MB"


def gain(streams: dict[str, Stream], scratch: Path) -> None:
    """The site learns 100 messages of each user, who then corrects its verdicts on their own mail."""
    config = new_site(scratch)
    teach(config, [lesson for user in USERS for lesson in streams[user][:100]])
    engine, columns = Engine(config), []
    for user in USERS:
        earlier, later = halves(streams[user])
        errors = [error(config, later, user)]
        corrections = 0
        for is_spam, path in earlier[100:]:
            verdict = engine.judge(Mail(Envelope(recipients=(user,)), path.read_bytes())).overall.verdict
            if verdict != ("spam" if is_spam else "ham") and corrections < CORRECTIONS[-1]:
                teach(config, [(is_spam, path)], user)
                corrections += 1
                errors += [error(config, later, user)] if corrections in CORRECTIONS else []
        columns.append(errors)
    print_table("Gain", ["Corrections", *USERS], zip(map(str, CORRECTIONS), *columns, strict=True))


def cost(stream: Stream, scratch: Path) -> None:
    config, (earlier, later) = new_site(scratch), halves(stream)
    own = later[:]  # Lessons that the site has already would leave agreement with nothing to do.
    raws = [path.read_bytes() for _, path in later]
    users = [f"user{number}@example.test" for number in range(CROWD)]

    def figures() -> Sequence[str]:
        engine, started = Engine(config), time.process_time()
        for number, raw in enumerate(raws):
            engine.judge(Mail(Envelope(recipients=(users[number % CROWD],)), raw))
        scoring = time.process_time() - started
        refit(config)
        teach(config, [later.pop()])
        started = time.process_time()
        refit(config)
        return (
            f"{1e6 * scoring / len(raws):.0f} µs",
            f"{time.process_time() - started:.1f} s",
            megabytes(config),
        )

    teach(config, earlier)
    rows = [["None", *figures()]]
    for number, user in enumerate(users):
        teach(config, own[3 * number : 3 * number + LESSONS_EACH], user)
    rows.append([f"{CROWD:,}, with {LESSONS_EACH} lessons each", *figures()])
    print_table(
        "Cost",
        ["Users with a layer", "CPU time for a message", "For a refit after one lesson", "On disk"],
        rows,
    )


def size(streams: dict[str, Stream], scratch: Path) -> None:
    rows = []
    limits = [
        {},
        *({"max_words": n} for n in (100_000, 30_000, 10_000)),
        *({"max_lessons": n} for n in (1000, 300)),
    ]
    for limit in limits:
        cells = []
        for stream in streams.values():
            config, (earlier, later) = new_site(scratch, **limit), halves(stream)
            teach(config, earlier)
            refit(config)
            cells.append(f"{error(config, later)}, {megabytes(config)}")
        rows.append([", ".join(f"`{name}: {n}`" for name, n in limit.items()) or "The defaults", *cells])
    print_table("Size", ["Limit", *streams], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        streams = {stream: unpack(options.corpora, stream, Path(name)) for stream in STREAMS}
        gain(streams, Path(name))
        cost(streams["spamassassin"], Path(name))
        size(streams, Path(name))


if __name__ == "__main__":
    main()
