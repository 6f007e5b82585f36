"""The console's plots."""

import json
from datetime import date

from markupsafe import Markup

from mailguard.core import charts
from mailguard.core.charts import COMPACT, WIDE, Axis, Layout
from mailguard.records.dmarc.summary import DomainSummary
from mailguard.records.history.trends import SCORE_BINS, Trends

_MOST_DATES = 4
_EMPTY = {
    "Volume by verdict": "No mail has come in these days.",
    "Share of spam": "No spam has come in these days.",
    "Scores": "No mail has been scored in these days.",
    "Corrections": "No verdict has been corrected in these days.",
    "Training": "Nothing has been learned yet.",
}
# plots.js moves through the readings. To a screen reader, that is a slider.
_PLOT = Markup(
    '<div class="plot" tabindex="0" role="slider" aria-label="{title}" aria-valuemin="0" '
    'aria-valuemax="{last}" aria-valuenow="{last}" aria-valuetext="{reading}" data-readings="{readings}" '
    'data-edges="{edges}">{svg}<p class="legend">{reading}</p></div>'
)


def plots(trends: Trends) -> dict[str, Markup]:
    """Ham comes first and spam second in each, which gives them their colours.

    The counts' axis has no title: on a phone, it would run into large numbers.
    """
    days, dates = _date_axis(trends.days), list(map(_date, trends.days))
    scores = Axis("Score", 0, SCORE_BINS, {at: f"{at / SCORE_BINS:g}" for at in range(0, SCORE_BINS + 1, 4)})
    bins = [f"{at / SCORE_BINS:g} to {(at + 1) / SCORE_BINS:g}" for at in range(SCORE_BINS)]
    corrections = {f"taught as {label}": counts for label, counts in trends.corrections.items()}
    lessons = {
        name: [(at + 0.5, n) for at, n in enumerate(counts)] for name, counts in trends.lessons.items()
    }
    learned = Axis.linear("", max(counts[-1] for counts in trends.lessons.values()))
    volume, by_score = _used(trends.volume), _used(trends.scores)
    totals = map(sum, zip(*volume.values(), strict=True))
    spam = [round(100 * count / (total or 1)) for count, total in zip(volume["spam"], totals, strict=True)]
    shares = {"percent spam": spam}
    drawn = {
        "Volume by verdict": (
            volume,
            dates,
            charts.bars("Messages a day, by verdict", volume, days, "", COMPACT),
        ),
        "Share of spam": (
            shares,
            dates,
            charts.bars("Spam a day, in percent", shares, days, "", COMPACT),
        ),
        "Scores": (by_score, bins, charts.bars("Messages by score", by_score, scores, "", COMPACT)),
        "Corrections": (
            corrections,
            dates,
            charts.bars("Corrections a day", corrections, days, "", COMPACT),
        ),
        "Training": (trends.lessons, dates, charts.lines("Lessons so far", lessons, days, learned, COMPACT)),
    }
    return {
        title: _readable(title, series, columns, svg, COMPACT)
        if any(map(any, series.values()))
        else Markup('<p class="empty">{}</p>').format(_EMPTY[title])
        for title, (series, columns, svg) in drawn.items()
    }


def dmarc_plot(summary: DomainSummary) -> Markup:
    names = {"own": "yours, failed", "doubtful": "maybe yours"}
    series = {names.get(kind, str(kind)): counts for kind, counts in summary.daily.items()}
    title = "Messages a day, by how they fared"
    svg = charts.bars(title, series, _date_axis(summary.days), "Messages")
    return _readable(title, series, list(map(_date, summary.days)), svg, WIDE)


def _readable(
    title: str, series: dict[str, list[int]], columns: list[str], svg: str, layout: Layout
) -> Markup:
    readings = [
        f"{column}: " + ", ".join([f"{counts[at]:,} {name}" for name, counts in series.items()])
        for at, column in enumerate(columns)
    ]
    return _PLOT.format(
        title=title,
        last=len(readings) - 1,
        reading=readings[-1],
        readings=json.dumps(readings),
        edges=json.dumps([layout.left, layout.right, layout.top, layout.bottom]),
        svg=Markup(svg),
    )


def _date(day: date) -> str:
    return f"{day.day} {day:%b}"


def _date_axis(days: list[date]) -> Axis:
    marked = range(len(days) - 1, -1, -max(-(-len(days) // _MOST_DATES), 1))
    return Axis("", 0, len(days), {at + 0.5: _date(days[at]) for at in marked})


def _used(series: dict[str, list[int]]) -> dict[str, list[int]]:
    return {
        "unscored" if name == "none" else name: counts
        for name, counts in series.items()
        if name not in ("untrained", "none") or any(counts)
    }
