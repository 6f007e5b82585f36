"""Prints the tables on learning by agreement in docs/reference/figures.md."""

import argparse
import random
import shutil
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.accuracy import print_table, ranking
from benchmarks.people import new_site, teach
from benchmarks.streams import STREAMS, Stream, add_corpora_option, halves, unpack
from mailguard.config import Config
from mailguard.core.envelope import Envelope
from mailguard.core.verdict import Decision
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.learning.training.trainer import open_trainer
from mailguard.store.inspection import summarise

USERS = [f"user{number}@example.test" for number in range(20)]
NEWCOMER = "newcomer@example.test"
FIRST_LESSONS, GOOD_MESSAGES, NEWSLETTERS = 10, 500, 10


def review(config: Config) -> None:
    """As the daemon does within minutes."""
    with open_trainer(config) as trainer:
        trainer.seek_agreement(at_once=True)


def deal(config: Config, stream: Stream) -> None:
    """Like cards. Nobody runs `retrain`."""
    for number, user in enumerate(USERS):
        teach(config, stream[number :: len(USERS)], user)
    review(config)


def decisions(config: Config, stream: Stream, user: str = NEWCOMER) -> list[Decision]:
    mails = (Mail(Envelope(recipients=(user,)), path.read_bytes()) for _, path in stream)
    return [result.overall for result in Engine(config).judge_all(mails)]


def in_junk(config: Config, stream: Stream, user: str = NEWCOMER) -> list[bool]:
    return [decision.verdict == "spam" for decision in decisions(config, stream, user)]


def quality(config: Config, stream: Stream, user: str = NEWCOMER) -> tuple[float, str]:
    """The ranking error, and that with the shares of spam and ham that are marked."""
    judged = decisions(config, stream, user)
    error = ranking(stream, [decision.score for decision in judged]).error()
    if any(decision.verdict == "untrained" for decision in judged):
        return error, "untrained"
    marked = defaultdict(list)
    for (is_spam, _), decision in zip(stream, judged, strict=True):
        marked[is_spam].append(decision.verdict == "spam")
    spam, ham = (sum(marked[label]) / len(marked[label]) for label in (True, False))
    return error, f"{error:.3f}, {spam:.0%}, {ham:.2%}"


def harm(config: Config, good: Stream, scratch: Path) -> str:
    """One user junks this good mail. How many of a colleague's copies newly go to Junk?"""
    (culprit, colleague), copy = USERS[:2], new_site(scratch)
    shutil.copytree(config.state_dir, copy.state_dir, dirs_exist_ok=True)
    before = in_junk(copy, good, colleague)
    teach(copy, [(True, path) for _, path in good], culprit)
    review(copy)
    after = in_junk(copy, good, colleague)
    return f"{sum(now and not then for then, now in zip(before, after, strict=True))} of {len(good)}"


def site_figures(taught: Stream, later: Stream, scratch: Path) -> dict[str, str]:
    agreed, administered = new_site(scratch), new_site(scratch)
    deal(agreed, taught)
    teach(administered, taught)
    summary = summarise(agreed)
    (ours, our_text), (theirs, their_text) = quality(agreed, later), quality(administered, later)
    good = [lesson for lesson in later if not lesson[0]]
    # The good mail that looks most like spam and is still delivered: newsletters and offers, mostly.
    scored = zip(decisions(agreed, good, USERS[1]), good, strict=True)
    delivered = sorted(((one.score, lesson) for one, lesson in scored if one.verdict == "ham"), reverse=True)
    return {
        "Lessons that reached the site": f"{summary.spam + summary.ham} of {len(taught)}",
        "A 21st user": our_text,
        "An administrator teaches the same": their_text,
        "Ratio of the ranking errors": f"{ours / theirs:.2f}",
        "One user junks newsletters": harm(agreed, [one for _, one in delivered[:NEWSLETTERS]], scratch),
        "One user junks good mail": harm(agreed, random.Random(0).sample(good, GOOD_MESSAGES), scratch),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    parser.add_argument("streams", nargs="*", default=STREAMS)
    options = parser.parse_args()
    tables = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in options.streams:
            earlier, later = halves(unpack(options.corpora, name, scratch))
            first = random.Random(0).sample(earlier, FIRST_LESSONS * len(USERS))
            tables["Each user sorts ten messages"].append(site_figures(first, later, scratch))
            tables["The users sort the first half"].append(site_figures(earlier, later, scratch))
            teach(alone := new_site(scratch), earlier, USERS[0])
            tables["One user sorts the first half"].append({"That user": quality(alone, later, USERS[0])[1]})
    for title, columns in tables.items():
        rows = ([row, *(column[row] for column in columns)] for row in columns[0])
        print_table(title, ["", *options.streams], rows)


if __name__ == "__main__":
    main()
