"""The overview's plots."""

from markupsafe import Markup

from mailguard.history.trends import SCORE_BINS, Trends
from mailguard.plumbing import charts
from mailguard.plumbing.charts import Axis

_MOST_DATES = 5


def plots(trends: Trends) -> dict[str, Markup]:
    """Ham comes first and spam second in each, which gives them their colours."""
    count = len(trends.days)
    marked = range(count - 1, -1, -max(-(-count // _MOST_DATES), 1))
    days = Axis("", 0, count, {at + 0.5: f"{trends.days[at].day} {trends.days[at]:%b}" for at in marked})
    scores = Axis("Score", 0, SCORE_BINS, {at: f"{at / SCORE_BINS:g}" for at in range(0, SCORE_BINS + 1, 4)})
    corrections = {f"taught as {label}": counts for label, counts in trends.corrections.items()}
    lessons = {
        name: [(at + 0.5, n) for at, n in enumerate(counts)] for name, counts in trends.lessons.items()
    }
    learned = Axis.linear("Lessons", max(counts[-1] for counts in trends.lessons.values()))
    drawn = {
        "Volume by verdict": charts.bars(
            "Messages a day, by verdict", _used(trends.volume), days, "Messages"
        ),
        "Scores": charts.bars("Messages by score", _used(trends.scores), scores, "Messages"),
        "Corrections": charts.bars("Corrections a day", corrections, days, "Corrections"),
        "Training": charts.lines("Lessons so far", lessons, days, learned),
    }
    return {title: Markup(svg) for title, svg in drawn.items()}


def _used(series: dict[str, list[int]]) -> dict[str, list[int]]:
    return {name: counts for name, counts in series.items() if name != "untrained" or any(counts)}
