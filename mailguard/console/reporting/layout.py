"""A report as tables for people to read, and those as plain text."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mailguard.core.safetext import printable
from mailguard.core.verdict import decision_sentence
from mailguard.records.history.figures import Figures, Ranking
from mailguard.services.report import Report

_MOST_CHARACTERS = 200
_VERDICT_NAMES = {"none": "not judged"}
_STATUS_NAMES = {
    "passed": "passed back to the mail server",
    "partial": "delivered to some recipients",
    "quarantined": "held",
    "released": "held, then released",
    "deleted": "held, then deleted",
    "expired": "held until it expired",
    "rejected": "rejected for its verdict",
    "refused": "refused for another reason",
}


class Row(NamedTuple):
    name: str
    numbers: Sequence[str]
    remark: str = ""


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: list[Row]
    others: int = 0


def period(report: Report) -> str:
    return " to ".join(dict.fromkeys(map(str, (report.first_day, report.last_day))))


def tables(figures: Figures) -> list[Table]:
    """Only those that have something to show."""
    verdicts = {"all": figures.messages, **figures.verdicts}
    corrections = {
        "taught as spam, after passing or being unsure": figures.missed_spam,
        "taught as ham, after being spam or unsure": figures.misjudged_ham,
    }
    catches = _shares("Spam, by reason", figures.catches, {})
    every = [
        _shares("Incoming mail", verdicts, _VERDICT_NAMES, figures.messages),
        _shares("What became of it", figures.statuses, _STATUS_NAMES),
        catches._replace(rows=[row._replace(remark=decision_sentence(row.name)) for row in catches.rows]),
        Table(
            "Corrections",
            ["Messages"],
            [Row(name, [f"{n:,}"]) for name, n in corrections.items() if n or figures.messages],
        ),
        _ranking("By day", Ranking(figures.days)),
        _ranking("By recipients' domain", figures.domains),
        _ranking("Top senders", figures.senders),
        _ranking("Top senders of spam", figures.spam_senders),
        _ranking("Your rules that matched", figures.rules),
        _shares("Outgoing mail", figures.outgoing, _STATUS_NAMES),
        _ranking("Top logins", figures.logins),
    ]
    return [table for table in every if table.rows]


def as_text(report: Report) -> str:
    """No line holds a control code, whatever the mail did."""
    return "".join(f"{printable(line).rstrip()}\n" for line in _lines(report))


def _shares(title: str, counts: dict[str, int], names: dict[str, str], total: int = 0) -> Table:
    total = total or sum(counts.values())
    rows = [Row(names.get(name, name), [f"{n:,}", f"{n / total:.1%}"]) for name, n in counts.items() if n]
    return Table(title, ["Messages", "Share"], rows)


def _ranking(title: str, ranking: Ranking) -> Table:
    rows = [
        Row(printable(row.name, _MOST_CHARACTERS), [f"{n:,}" for n in (row.messages, row.spam, row.unsure)])
        for row in ranking.top
    ]
    return Table(title, ["Messages", "Spam", "Unsure"], rows, ranking.others)


def _lines(report: Report) -> Iterator[str]:
    yield f"mailguard's report for {period(report)}"
    yield from report.notes
    yield ""
    yield "Needs attention" if report.attention else "Nothing needs attention."
    for concern in report.attention:
        yield f"- {concern.sentence}" + f" Run `mailguard {concern.command}`." * bool(concern.command)
        yield from (f"    {printable(detail, _MOST_CHARACTERS)}" for detail in concern.details)
    for table in tables(report.figures):
        yield from ("", table.title, _cells(table.columns))
        # Names come last, so that no width of script can put a column out of line.
        for row in table.rows:
            yield f"{_cells(row.numbers)}  {row.name}" + f": {row.remark}" * bool(row.remark)
        if table.others:
            yield f"{_cells([''] * len(table.columns))}  and {table.others:,} more"


def _cells(texts: Sequence[str]) -> str:
    return "".join(f"{text:>10}" for text in texts)
