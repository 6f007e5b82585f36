"""A report as tables of text, for the terminal and for the HTML page alike."""

import textwrap
from typing import NamedTuple

from mailguard.cli.evaluation.results import Findings, Report
from mailguard.core.safetext import printable

_NAMED_IN_TERMINAL = 10


class Table(NamedTuple):
    title: str
    heads: list[str]
    rows: list[list[str]]
    """The first column is a name, and the others are figures."""


def headline(report: Report) -> str:
    return (
        f"{report.spam:,} spam and {report.ham:,} ham judged by {report.mode}. "
        f"Spam from {report.spam_above}, ham below {report.ham_below}."
    )


def scope(report: Report) -> str:
    """Which figures count which mail. Without this, two figures for one cutoff seem to disagree."""
    early = report.scorers[0].before_training
    text = "Every figure counts all the messages."
    if early.spam + early.ham:
        text = (
            "(1-ROCA)%, missed at 0.1% and the curves rank every message. Ham marked, precision, recall, the "
            f"suggested cutoffs and the calibration leave out the {early.spam + early.ham:,} that came "
            "before the model was trained."
        )
    if report.starter:
        text += (
            " The starter was fitted on public corpora, such as SpamAssassin's and Enron's, so figures on "
            "those are too good. Those on your own mail are not."
        )
    return text


def remarks(found: Findings) -> str:
    early = found.before_training
    if not early.spam + early.ham:
        return found.everyday.sentence
    return (
        f"Before the model was trained, {early.spam_marked:,} of {early.spam:,} spam and "
        f"{early.ham_marked:,} of {early.ham:,} ham were marked. {found.everyday.sentence}"
    )


def comparison(report: Report) -> Table:
    heads = ["scorer", "(1-ROCA)%", "95% interval", "missed at 0.1%", "ham marked", "precision", "recall"]
    rows = [
        [
            found.scorer,
            f"{found.roca_error:.4f}",
            "{:.4f}-{:.4f}".format(*found.roca_error_interval),
            *map(
                _percent,
                (found.spam_missed_at_tenth_percent, found.ham_marked, found.precision, found.recall),
            ),
        ]
        for found in report.scorers
    ]
    return Table("Summary", heads, rows)


def details(found: Findings) -> list[Table]:
    """Those tables that have rows. If the model was never trained, only the verdicts do."""
    verdicts = [
        [f"really {label}", *map(str, row.values()), f"({found.unfamiliar[label]})"]
        for label, row in found.confusion.items()
    ]
    cutoffs = [
        [f"{s.ham_loss_at_most:g}%", str(s.cutoff), _percent(s.ham_marked), _percent(s.spam_caught)]
        for s in found.suggested_cutoffs
    ]
    calibration = [
        [
            f"{band.low:g} to {band.high:g}",
            str(band.spam + band.ham),
            f"{band.mean_score:.4f}",
            f"{band.spam / (band.spam + band.ham):.4f}",
        ]
        for band in found.calibration
        if band.mean_score is not None
    ]
    tables = [
        Table("Verdicts", ["", *found.confusion["ham"], "(unfamiliar)"], verdicts),
        Table("Suggested cutoffs", ["ham lost at most", "cutoff", "ham marked", "spam caught"], cutoffs),
        Table("Calibration", ["score", "messages", "mean score", "share of spam"], calibration),
    ]
    return [table for table in tables if table.rows]


def misjudged(found: Findings, most: int | None = None) -> list[Table]:
    tables = []
    for label, title in (("ham", "Ham marked as spam"), ("spam", "Spam not marked")):
        rows = [
            [printable(m.source), m.verdict, f"{m.score:.4f}"] for m in found.misjudged if m.label == label
        ]
        if rows:
            count = f"the worst {most} of {len(rows)}" if most and len(rows) > most else len(rows)
            tables.append(Table(f"{title} ({count})", ["message", "verdict", "score"], rows[:most]))
    return tables


def as_text(report: Report) -> str:
    blocks = [headline(report), _aligned(comparison(report)), textwrap.fill(scope(report), 100)]
    for found in report.scorers:
        prefix = f"{found.scorer}: " if len(report.scorers) > 1 else ""
        tables = details(found) + misjudged(found, _NAMED_IN_TERMINAL)
        blocks.append(textwrap.fill(prefix + remarks(found), 100))
        blocks += [prefix + _aligned(table) for table in tables]
    return "\n\n".join(blocks)


def _aligned(table: Table) -> str:
    rows = [table.heads, *table.rows]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join(["", name.ljust(first), *map(str.rjust, figures, widths)]) for name, *figures in rows]
    return "\n".join([table.title, *lines])


def _percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}%"
