"""Prints the tables on the second opinion by meaning in docs/reference/figures.md."""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.meter import MAILGUARD, cost_of, in_turns, row
from benchmarks.streams import STREAMS, Stream, add_corpora_option, files, halves, unpack
from mailguard.cli.evaluation.model import Result, ScratchModel
from mailguard.cli.evaluation.modes import Replay, ranking_of
from mailguard.cli.evaluation.stream import LabelledMail, indexed_mail, labelled_mail
from mailguard.config import Config, load_config
from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.message.features.passages import BODY
from mailguard.scoring.semantic.encoder import encoder_in
from mailguard.store.embeddings import Embedding
from mailguard.store.lessons import LABELS, SITE, chunks

RUNS = 3
SIZES = 10_000, 100_000
PARTS = "accuracy", "speed", "level"


def config_for(scratch: Path, model: Path | None) -> Config:
    settings = {"state_dir": str(scratch / "state"), **({"semantic.model": str(model)} if model else {})}
    return load_config(Path(os.devnull), settings)


def marked(results: list[Result], is_spam: bool) -> str:
    judged = [result for result in results if result.is_trained and result.labelled.is_spam == is_spam]
    return f"{100 * sum(result.decision.verdict == 'spam' for result in judged) / len(judged):.2f}%"


def accuracy(corpora: Path, scratch: Path, model: Path) -> None:
    config, streams = config_for(scratch, model), {}
    for name in (*STREAMS, "turkish"):
        unpack(corpora, name, scratch)
        mail = indexed_mail(scratch / name / "index", print, config.limits.message_bytes)
        streams[name] = labelled_mail(mail, config)

    def by_words(stream: list[LabelledMail]) -> list[LabelledMail]:
        return [replace(one, embedding=b"") for one in stream]

    row("Stream", "Judged by", "(1-ROCA)%", "Ham marked", "Spam caught")
    for name, stream in streams.items():
        for way, mail in (("words", by_words(stream)), ("and meaning", stream)):
            results = Replay().run(mail, config.filter).results
            row(
                name, way, f"{ranking_of(results).error():.4f}", marked(results, False), marked(results, True)
            )
    row("After 70% of enron-farmer", "Turkish ham marked", "Own ham marked", "Own spam caught")
    own, cut = streams["enron-farmer"], len(streams["enron-farmer"]) * 7 // 10
    for way, lessons in (("words", by_words(own[:cut])), ("and meaning", own[:cut])):
        fitted = ScratchModel.fitted(config.filter, lessons)
        foreign, later = (list(map(fitted.judge, mail)) for mail in (streams["turkish"], own[cut:]))
        row(way, marked(foreign, False), marked(later, False), marked(later, True))


def folder_of(paths: list[Path], folder: Path) -> Path:
    folder.mkdir()
    for path in paths:
        os.link(path, folder / path.name)
    return folder


def speed(stream: Stream, scratch: Path, model: Path) -> None:
    """The earlier half is taught and the later half checked, as mail that was taught is never in doubt."""
    earlier, later = halves(stream)
    spam, ham = (folder_of(files(earlier, label == "spam"), scratch / label) for label in LABELS)
    unseen = folder_of([path for _, path in later], scratch / "later")
    (wordlist := scratch / "wordlist").mkdir()

    def bogofilter(option: str, folder: Path) -> tuple[float, float]:
        command = ["bogofilter-bdb", "--no-config-file", "--bogofilter-dir", wordlist, "-b", option]
        return cost_of(command, b"".join(bytes(path) + b"\n" for path in folder.iterdir()), good=(0, 1, 2))

    checks = [partial(bogofilter, "-T", unseen)]
    bogofilter("-s", spam)
    bogofilter("-n", ham)
    row("Judged by", "`train`, messages per CPU second", "Store, bytes a lesson", "Snapshot")
    for way, setting in (("words", ""), ("meaning", f"semantic: {{model: '{model}'}}")):
        (file := scratch / f"{way}.yaml").write_text(f"state_dir: '{scratch / way}'\n{setting}")
        cpu = cost_of([*MAILGUARD, "train", "--config", file, "--spam", spam, "--ham", ham]).cpu
        sizes = (
            sum(f.stat().st_size for f in (scratch / way).glob(part)) for part in ("store.*", "snapshot/*")
        )
        row(way, f"{len(earlier) / cpu:,.0f}", *(f"{size / len(earlier):,.0f}" for size in sizes))
        checks.append(partial(cost_of, [*MAILGUARD, "check", "--json", "--config", file, unseen]))
    seconds = [cpu for cpu, _ in in_turns(RUNS, *checks)]
    row("`check`", "Messages per CPU second", "Ratio to bogofilter")
    for way, cpu in zip(("bogofilter", "words", "meaning"), seconds, strict=True):
        row(way, f"{len(later) / cpu:,.0f}", f"{seconds[0] / cpu:.2f}")
    mails = [Mail(Envelope(), path.read_bytes()) for _, path in later]
    asked = Engine(load_config(scratch / "meaning.yaml")).judge_together(mails)
    row("Asked about", f"{100 * sum(bool(result.question) for result in asked) / len(asked):.1f}%")


def milliseconds(work: Callable[[], object], times: int) -> str:
    started = time.process_time()
    for _ in range(times):
        work()
    return f"{1000 * (time.process_time() - started) / times:.1f} ms"


def level(scratch: Path, model: Path) -> None:
    """The lessons are made up, with a few words and a random vector each: only their number matters here."""
    chance, encoder = random.Random(0), encoder_in(model)
    dimensions = len(encoder.embed(""))
    doubtful = b"Subject: Hello\n\n" + b"Nothing that has been taught. " * 50

    def made_up(count: int) -> list[Teaching]:
        words = ([(BODY, b"word%d" % chance.randrange(1000))] for _ in range(count))
        return [Teaching(Material(chance.randbytes(16), some), chance.choice(LABELS)) for some in words]

    def teach_one(config: Config) -> None:
        with open_trainer(config) as trainer:
            trainer.learn(made_up(1))

    def ask(engine: Engine) -> None:
        [result] = engine.judge(Mail(Envelope(), doubtful)).checks
        assert result.outcome in LABELS

    row("Lessons", "A doubtful message", "One more lesson", "The same without the model")
    for size in SIZES:
        plain, config = (config_for(scratch / str(size), folder) for folder in (None, model))
        with open_trainer(plain) as trainer:
            trainer.learn(made_up(size))
            with trainer.changing():
                for ids in chunks(trainer.store.lessons.oldest_first(SITE)):
                    made = {n: Embedding(encoder.name, chance.randbytes(dimensions), "x" * 40) for n in ids}
                    trainer.store.embeddings.put(made)
        ask(engine := Engine(config))
        teaching = [milliseconds(partial(teach_one, one), 10) for one in (config, plain)]
        row(f"{size:,}", milliseconds(partial(ask, engine), 100), *teaching)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="the folder that `semantic fetch` filled")
    parser.add_argument("--only", choices=PARTS, action="append")
    add_corpora_option(parser)
    options = parser.parse_args()
    model, parts = options.model.absolute(), options.only or PARTS
    with tempfile.TemporaryDirectory() as name:
        if "accuracy" in parts:
            accuracy(options.corpora, Path(name), model)
        if "speed" in parts:
            speed(unpack(options.corpora, "spamassassin", Path(name)), Path(name), model)
        if "level" in parts:
            level(Path(name), model)


if __name__ == "__main__":
    main()
