"""What one report for each campaign catches, and the good mail that it marks.

A near-copy is defined here without mailguard's parser or fingerprint: two spams, as the standard library
reads them, that each have 20 distinct words or more, and share four fifths of all that they have together.
"""

import argparse
import email
import html
import random
import re
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from streams import Stream, add_corpora_option, files, padded, unpack

from mailguard.config import Config, load_config
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.campaign import CampaignCheck
from mailguard.filter.checks.check import CAMPAIGN, Mail
from mailguard.filter.checks.origin import Origin
from mailguard.filter.engine import Engine, FilterResult
from mailguard.learning.training.reporting import MOST_AT_ONCE
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.message.evidence import evidence_of
from mailguard.message.features.tokens import Scan
from mailguard.message.parsed import ParsedMessage
from mailguard.store.campaigns.reports import MOST_OF_A_LABEL
from mailguard.store.lessons import layer_of

STREAMS = ("driverdev", "nvdimm")
SITES = ("starter", "taught")
OTHER_GOOD_MAIL = ("notices", "spamassassin", "enron-farmer", "enron-kaminski", "usrp", "turkish")
LEAST_WORDS, LEAST_SHARE = 20, 0.8
REPORTS_OF_A_USER = 100
TAUGHT = 300

_LIST_FOOTER = re.compile(r"(?s)_{40,}\s+[\w-]+ mailing list.{0,300}$")
_MARKUP = re.compile(r"(?is)<(style|script).*?</\1>|<[^>]*>")


def vocabulary(path: Path) -> frozenset[str]:
    texts = []
    for part in email.message_from_bytes(path.read_bytes()).walk():
        if part.get_content_maintype() == "text" and isinstance(data := part.get_payload(decode=True), bytes):
            try:
                text = data.decode(part.get_content_charset() or "utf-8", "replace")
            except (LookupError, ValueError):
                text = data.decode("latin-1")
            if part.get_content_subtype() == "html":
                text = html.unescape(_MARKUP.sub(" ", text))
            texts.append(_LIST_FOOTER.sub("", text))
    return frozenset(re.findall(r"[^\W\d_]+", re.sub(r"\S+://\S+", " ", " ".join(texts)).lower()))


def first_copies(stream: Stream) -> dict[str, str]:
    """For each spam that is a near-copy of a campaign's first, the name of that first."""
    firsts: dict[str, frozenset[str]] = {}
    copies = {}
    for path in files(stream, True):
        if len(words := vocabulary(path)) >= LEAST_WORDS:
            for name, theirs in firsts.items():
                if (shared := len(words & theirs)) >= LEAST_SHARE * (len(words) + len(theirs) - shared):
                    copies[path.name] = name
                    break
            else:
                firsts[path.name] = words
    return copies


def with_padding(stream: Stream, folder: Path) -> Stream:
    """Each spam has 3 KB of the stream's own good mail before or after it, and no two have the same."""
    chance = random.Random(0)
    ways = padded(stream, "before", folder / "before"), padded(stream, "after", folder / "after")
    return [chance.choice(both) for both in zip(*ways, strict=True)]


def judged(engine: Engine, paths: list[Path]) -> Iterator[FilterResult]:
    return engine.judge_all(Mail(Envelope(), path.read_bytes()) for path in paths)


def is_joined(result: FilterResult) -> bool:
    return any(found.check == CAMPAIGN and found.effect for found in result.checks)


def replay(config: Config, stream: Stream, copies: dict[str, str], good: list[Path]) -> Counter[str]:
    """The first copy of each campaign is reported as it comes. The other good mail comes last."""
    engine, firsts, waiting = Engine(config), set(copies.values()), []
    counts: Counter[str] = Counter()
    for number, (is_spam, path) in enumerate(stream, 1):
        waiting.append((is_spam, path))
        if path.name not in firsts and number < len(stream):
            continue
        for (was_spam, seen), result in zip(waiting, judged(engine, [p for _, p in waiting]), strict=True):
            for kind in ("spam", *["copies"] * (seen.name in copies)) if was_spam else ("ham",):
                is_marked = result.overall.verdict == "spam"
                counts[kind] += 1
                counts[f"{kind} joined"] += is_joined(result)
                counts[f"{kind} marked"] += is_marked
                counts[f"{kind} marked anyway"] += is_marked and result.overall.rule != CAMPAIGN
        waiting = []
        if path.name in firsts:
            teach(config, [(True, path)], f"user{counts['reports'] // REPORTS_OF_A_USER}@example.test")
            counts["reports"] += 1
    counts["other"], counts["other joined"] = len(good), sum(map(is_joined, judged(engine, good)))
    return counts


def new_site(folder: Path, lessons: Stream) -> Config:
    """With lessons, it has no starter. Reports stay out of the site's words, so that they count only once."""
    folder.mkdir()
    settings = f"state_dir: {folder}\nstore: {{agreement: false}}\nfilter: {{starter: {not lessons}}}\n"
    (folder / "mailguard.yaml").write_text(settings)
    config = load_config(folder / "mailguard.yaml")
    teach(config, lessons, presumed=True)
    return config


def teach(config: Config, lessons: Stream, user: str = "", presumed: bool = False) -> None:
    """Presumed lessons are no reports."""
    with open_trainer(config) as trainer:
        materials = ((is_spam, trainer.material(path.read_bytes())) for is_spam, path in lessons)
        trainer.learn(
            (Teaching(made, "spam" if is_spam else "ham", presumed=presumed) for is_spam, made in materials),
            layer_of(user),
        )


def cost(engine: Engine, paths: list[Path]) -> str:
    """The check's microseconds, of those for judging. A message's origin is known, as in the daemon."""
    check, spent, judging = CampaignCheck(engine.site), 0.0, 0.0
    engine.judge(Mail(Envelope(), paths[0].read_bytes()))
    for path in paths:
        mail = Mail(Envelope(), path.read_bytes())
        passages = evidence_of(message := ParsedMessage(mail.raw)).passages
        mail.parsed, mail.origin, [words] = message, Origin(), Scan([passages]).bags().words
        started = time.thread_time()
        check.run(mail, passages, words, check.prepare(mail, passages))
        spent += time.thread_time() - started
        started = time.thread_time()
        engine.judge(Mail(Envelope(), mail.raw))
        judging += time.thread_time() - started
    return f"{spent / len(paths) * 1e6:.0f} of {judging / len(paths) * 1e6:.0f}"


def print_costs(config: Config, lessons: Stream, passing: Stream) -> None:
    print("| Reports | Index | Good mail, µs | Spam, µs | One more report, ms |")
    spam, ham = files(lessons, True), files(lessons, False)
    for start in range(0, MOST_OF_A_LABEL + 1, MOST_AT_ONCE):
        if start in (0, 200, MOST_OF_A_LABEL):
            engine = Engine(config)
            engine.site.snapshot.refresh()
            size = sum(file.stat().st_size for file in config.state_dir.glob("snapshot/*.reports"))
            costs = [cost(engine, files(passing, is_spam)[-1000:]) for is_spam in (False, True)]
            started = time.process_time()
            teach(config, [(True, spam.pop())])
            lesson = (time.process_time() - started) * 1000
            print(f"| {start} | {size / 1e6:.1f} MB | {costs[0]} | {costs[1]} | {lesson:.0f} |")
        some = slice(start, start + MOST_AT_ONCE)
        teach(config, [*((True, path) for path in spam[some]), *((False, path) for path in ham[some])])


def print_catches(name: str, sites: list[str], plain: Stream, good: list[Path], scratch: Path) -> None:
    streams = {"no": plain, "yes": with_padding(plain, scratch / f"padded-{name}")}
    first = [(is_spam, path) for is_spam in (True, False) for path in files(plain, is_spam)[:TAUGHT]]
    for site in sites:
        lessons = first if site == "taught" else []
        taught = {path.name for _, path in lessons}
        copies = first_copies([item for item in plain if item[1].name not in taught])
        for padding, stream in streams.items():
            config = new_site(scratch / f"{name}-{site}-{padding}", lessons)
            n = replay(config, [item for item in stream if item[1].name not in taught], copies, good)
            print(
                f"| {name} | {site} | {padding} | {n['reports']} | {n['copies']} "
                f"| {n['copies joined'] / n['copies']:.1%} | {n['ham joined']} of {n['ham']} "
                f"| {n['other joined']} of {n['other']} "
                f"| {n['spam marked anyway'] / n['spam']:.1%}, {n['spam marked'] / n['spam']:.1%} |",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_corpora_option(parser)
    parser.add_argument("--streams", nargs="+", default=STREAMS, choices=STREAMS)
    parser.add_argument("--sites", nargs="+", default=SITES, choices=SITES)
    parser.add_argument("--costs", action="store_true", help="measure time and size instead")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        streams = {name: unpack(options.corpora, name, scratch) for name in (*STREAMS, *OTHER_GOOD_MAIL)}
        if options.costs:
            lessons = streams["nvdimm"] + streams["spamassassin"]
            print_costs(new_site(scratch / "site", []), lessons, streams["driverdev"])
            return
        print("| Stream | Site | Padded | Reports | Later copies | Caught | Its good mail joined ", end="")
        print("| Other good mail joined | Spam marked, without and with |")
        good = [path for name in OTHER_GOOD_MAIL for path in files(streams[name], False)]
        for name in options.streams:
            print_catches(name, options.sites, streams[name], good, scratch)


if __name__ == "__main__":
    main()
