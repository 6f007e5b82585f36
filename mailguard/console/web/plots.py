"""The console's plots."""

from datetime import date

from markupsafe import Markup

from mailguard.core import charts
from mailguard.core.charts import COMPACT, Axis
from mailguard.records.dmarc.summary import DomainSummary
from mailguard.records.history.trends import SCORE_BINS, Trends

_MOST_DATES = 4
_EMPTY = {
    "Volume by verdict": "No mail has come in these days.",
    "Scores": "No mail has been scored in these days.",
    "Corrections": "No verdict has been corrected in these days.",
    "Training": "Nothing has been learned yet.",
}


def plots(trends: Trends) -> dict[str, Markup]:
    """Ham comes first and spam second in each, which gives them their colours."""
    days = _date_axis(trends.days)
    scores = Axis("Score", 0, SCORE_BINS, {at: f"{at / SCORE_BINS:g}" for at in range(0, SCORE_BINS + 1, 4)})
    corrections = {f"taught as {label}": counts for label, counts in trends.corrections.items()}
    lessons = {
        name: [(at + 0.5, n) for at, n in enumerate(counts)] for name, counts in trends.lessons.items()
    }
    learned = Axis.linear("Lessons", max(counts[-1] for counts in trends.lessons.values()))
    volume, by_score = _used(trends.volume), _used(trends.scores)
    drawn = {
        "Volume by verdict": (
            volume,
            charts.bars("Messages a day, by verdict", volume, days, "Messages", COMPACT),
        ),
        "Scores": (by_score, charts.bars("Messages by score", by_score, scores, "Messages", COMPACT)),
        "Corrections": (
            corrections,
            charts.bars("Corrections a day", corrections, days, "Corrections", COMPACT),
        ),
        "Training": (trends.lessons, charts.lines("Lessons so far", lessons, days, learned, COMPACT)),
    }
    return {
        title: Markup(svg)
        if any(map(any, series.values()))
        else Markup('<p class="empty">{}</p>').format(_EMPTY[title])
        for title, (series, svg) in drawn.items()
    }


def dmarc_plot(summary: DomainSummary) -> Markup:
    names = {"own": "yours, failed", "doubtful": "maybe yours"}
    series = {names.get(kind, str(kind)): counts for kind, counts in summary.daily.items()}
    days = _date_axis(summary.days)
    return Markup(charts.bars("Messages a day, by how they fared", series, days, "Messages"))


def _date_axis(days: list[date]) -> Axis:
    marked = range(len(days) - 1, -1, -max(-(-len(days) // _MOST_DATES), 1))
    return Axis("", 0, len(days), {at + 0.5: f"{days[at].day} {days[at]:%b}" for at in marked})


def _used(series: dict[str, list[int]]) -> dict[str, list[int]]:
    return {
        "unscored" if name == "none" else name: counts
        for name, counts in series.items()
        if name not in ("untrained", "none") or any(counts)
    }
