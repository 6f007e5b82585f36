"""`evaluate`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.mailboxes import PATH, LabelledPathsCommand, Mailboxes, refuse_to_overwrite_data
from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.errors import MailguardError

if TYPE_CHECKING:
    from mailguard.cli.evaluation.modes import Mode
    from mailguard.cli.evaluation.stream import LabelledMail
    from mailguard.config import Config
    from mailguard.config.filter import FilterSettings

_DEFAULT_DELAY = 100
_OUTPUT = click.Path(dir_okay=False, writable=True, readable=False, allow_dash=True, path_type=Path)
_STDOUT = Path("-")


@click.command(cls=LabelledPathsCommand)
@click.option(
    "--index",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="A TREC index: 'spam FILE' or 'ham FILE' on each line, in order of arrival.",
)
@click.option("--spam", multiple=True, type=PATH, metavar="PATH", help="Mail that is spam.")
@click.option("--ham", multiple=True, type=PATH, metavar="PATH", help="Mail that is good.")
@click.option(
    "--scorer",
    "scorers",
    multiple=True,
    metavar="NAME",
    help="corrected, graham, fisher, multinomial, binary, bernoulli or all. Repeat it to compare.",
)
@click.option(
    "--feedback",
    type=click.Choice(["immediate", "delayed", "mistakes"]),
    help="Teach each message at once (the default), later, or only if its verdict was not right.",
)
@click.option(
    "--delay",
    type=click.IntRange(0),
    metavar="N",
    help=f"Teach a message after N more have been judged; {_DEFAULT_DELAY} with --feedback delayed.",
)
@click.option(
    "--holdout",
    type=float,
    metavar="SHARE",
    help="Instead of a replay, judge this last share of the mail after learning the rest.",
)
@click.option("--folds", type=click.IntRange(2), metavar="K", help="Instead of a replay, cross-validate.")
@click.option("--scores", type=_OUTPUT, metavar="OUT", help="Write 'label score' for each message.")
@click.option("--html", type=_OUTPUT, metavar="OUT", help="Write a report with charts.")
@json_option
@with_settings
def evaluate(
    source: ConfigSource,
    index: Path | None,
    spam: tuple[str, ...],
    ham: tuple[str, ...],
    scorers: tuple[str, ...],
    feedback: str | None,
    delay: int | None,
    holdout: float | None,
    folds: int | None,
    scores: Path | None,
    html: Path | None,
    as_json: bool,
) -> None:
    """Measure accuracy on labelled mail.

    The mail is replayed on an empty scratch model: each message is judged and then taught. The live model
    is neither read nor changed.
    """
    from dataclasses import asdict

    from mailguard.cli.common.everyday import everyday_mail
    from mailguard.cli.evaluation.page import as_html
    from mailguard.cli.evaluation.results import Report, findings, label_of
    from mailguard.cli.evaluation.stream import labelled_mail
    from mailguard.cli.evaluation.tables import as_text

    if (spam or ham) if index else not (spam and ham):
        raise click.UsageError("Give either --index FILE, or both --spam PATH and --ham PATH.")
    mode = _mode(feedback, delay, holdout, folds)
    if [scores, html, _STDOUT if as_json else None].count(_STDOUT) > 1:
        raise click.UsageError("Only one of --scores, --html and --json can go to standard output.")
    _check_outputs([path for path in (scores, html) if path and path != _STDOUT], index)
    config = source.load()
    contenders = _settings_of(scorers, config.filter)
    stream = _read(config, index, spam, ham)
    everyday = labelled_mail(((False, message) for message in everyday_mail()), config)

    runs, found = [], []
    hidden = not sys.stderr.isatty()
    with click.progressbar(contenders, label="Evaluating", file=sys.stderr, hidden=hidden) as bar:
        for settings in bar:
            results, model = mode.run(stream, settings)
            curve = mode.learning_curve(stream, settings, results) if html or as_json else []
            runs.append(results)
            found.append(findings(settings.scorer, results, curve, list(map(model.judge, everyday))))
    asks_model = config.semantic.model and any(contender.scorer == "corrected" for contender in contenders)
    method = f"{mode}, with a second opinion by meaning" if asks_model else str(mode)
    report = Report.of(method, contenders, runs[0], found)

    if scores:
        rows = ([label_of(row[0]), *(repr(r.decision.score) for r in row)] for row in zip(*runs, strict=True))
        _write(scores, "".join(" ".join(row) + "\n" for row in rows))
    if html:
        _write(html, as_html(report))
    click.echo(json.dumps(asdict(report)) if as_json else as_text(report), err=_STDOUT in (scores, html))
    if any(result.recall is None or result.ham_marked is None for result in found):
        least = config.filter.min_lessons
        click.echo(
            f"Too little mail to train the model, which takes {least} lessons of each class.", err=True
        )


def _mode(feedback: str | None, delay: int | None, holdout: float | None, folds: int | None) -> "Mode":
    from mailguard.cli.evaluation.modes import HoldOut, KFold, Replay

    if sum(map(bool, (feedback or delay is not None, holdout, folds))) > 1:
        raise click.UsageError("Choose one of a replay (--feedback, --delay), --holdout and --folds.")
    if feedback == "immediate" and delay:
        raise click.UsageError("--feedback immediate has no --delay.")
    if holdout is not None:
        if not 0 < holdout < 1:
            raise click.UsageError("--holdout takes a share between 0 and 1, such as 0.25.")
        return HoldOut(holdout)
    if folds:
        return KFold(folds)
    if delay is None:
        delay = _DEFAULT_DELAY if feedback == "delayed" else 0
    return Replay(delay, feedback == "mistakes")


def _write(path: Path, text: str) -> None:
    with click.open_file(path, "w", encoding="utf-8") as file:
        file.write(text)


def _check_outputs(outputs: list[Path], index: Path | None) -> None:
    """Before the work, so that a slip costs neither the wait nor a mailbox."""
    taken = {index.resolve()} if index else set()
    for path in outputs:
        if not path.parent.is_dir():
            raise MailguardError(f"{path}: there is no folder {path.parent}")
        if path.resolve() in taken:
            raise MailguardError(f"{path} is named twice, and would be overwritten")
        taken.add(path.resolve())
        refuse_to_overwrite_data(path)


def _settings_of(names: tuple[str, ...], settings: "FilterSettings") -> list["FilterSettings"]:
    from typing import get_args

    from msgspec.structs import replace

    from mailguard.config.filter import ScorerName

    known = get_args(ScorerName)
    for name in names:
        if name not in (*known, "all"):
            raise click.UsageError(f"--scorer {name!r}: expected {', '.join(known)} or all")
    chosen = known if "all" in names else dict.fromkeys(names or [settings.scorer])
    return [replace(settings, scorer=name) for name in chosen]


def _read(
    config: "Config", index: Path | None, spam: tuple[str, ...], ham: tuple[str, ...]
) -> list["LabelledMail"]:
    from mailguard.cli.evaluation.stream import indexed_mail, labelled_mail
    from mailguard.scoring.learner import interleave

    with Mailboxes(config, spam + ham, "Reading") as mailboxes:
        if index:
            stream = labelled_mail(indexed_mail(index, mailboxes.skipped, mailboxes.max_bytes), config)
        else:
            classes = (
                labelled_mail(
                    ((is_spam, message) for path in paths for message in mailboxes.read(path)), config
                )
                for is_spam, paths in ((True, spam), (False, ham))
            )
            stream = interleave(*classes)
    spam_count = sum(labelled.is_spam for labelled in stream)
    if spam_count in (0, len(stream)):
        raise MailguardError(
            f"both classes are needed, and there are {spam_count} spam and {len(stream) - spam_count} ham"
        )
    return stream
