"""A report as one HTML page that needs no other file and no script."""

from html import escape
from itertools import pairwise

from mailguard.cli.evaluation import tables
from mailguard.cli.evaluation.results import Findings, Report
from mailguard.core import charts
from mailguard.core.charts import Axis

_STYLE = """
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #8886; }
.columns { display: grid; gap: 1.5rem 3rem; align-items: start;
  grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); }
figure { margin: 0; overflow-x: auto; }
figure .chart { min-width: 32rem; }
figcaption, caption, summary { font-weight: 600; text-align: left; }
figcaption small { display: block; font-weight: 400; opacity: .75; }
.table { overflow-x: auto; margin-bottom: 1.5rem; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .6rem; border-bottom: 1px solid #8884; text-align: right; white-space: nowrap; }
th { font-weight: 400; opacity: .75; }
tr > :first-child { text-align: left; padding-left: 0; }
details td:first-child { white-space: normal; overflow-wrap: anywhere; }
summary { cursor: pointer; margin: .5rem 0; }
"""
# Where the histogram's bands begin, and at what score.
_HISTOGRAM_MARKS = {3: "0.00001", 9: "0.001", 15: "0.1", 18: "0.5", 21: "0.9", 27: "0.999", 33: "0.99999"}


def as_html(report: Report) -> str:
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>mailguard evaluation</title>
<style>{_STYLE}{charts.STYLE}</style>
</head>
<body>
<h1>mailguard evaluation</h1>
<p>{escape(tables.headline(report))}
(1-ROCA)% is the share of all pairs of a spam and a ham that are scored in the wrong order.</p>
{_table(tables.comparison(report))}
<p>{escape(tables.scope(report))}</p>
<div class="columns">{_roc(report)}{_learning_curve(report)}</div>
{"".join(map(_section, report.scorers))}
</body>
</html>
"""


def _section(found: Findings) -> str:
    *beside, last = map(_table, tables.details(found))
    named = "".join(
        f"<details><summary>{escape(table.title)}</summary>{_table(table._replace(title=''))}</details>"
        for table in tables.misjudged(found)
    )
    return (
        f"<h2>{escape(found.scorer)}</h2><p>{escape(tables.remarks(found))}</p>"
        f'<div class="columns"><div>{_histogram(found)}</div>'
        f"<div>{''.join(beside)}</div><div>{last}</div><div>{named}</div></div>\n"
    )


def _roc(report: Report) -> str:
    axes = Axis.logarithmic("ham marked, %", 0.01, 100), Axis.logarithmic("spam missed, %", 0.01, 100)
    chart = charts.lines("ROC", {found.scorer: as_steps(found.roc) for found in report.scorers}, *axes)
    return _figure("ROC", "Every possible cutoff. Lower is better, and zero is drawn at the edge.", chart)


def as_steps(corners: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """No cutoff parts mail that ties, so a slope between two corners would show rates that cannot be had."""
    points = corners[:1]
    for (marked, missed), (next_marked, next_missed) in pairwise(corners):
        if marked != next_marked and missed != next_missed:
            points.append((next_marked, missed))
        points.append((next_marked, next_missed))
    return points


def _learning_curve(report: Report) -> str:
    curves = {found.scorer: found.learning_curve for found in report.scorers}
    points = [point for curve in curves.values() for point in curve]
    errors = [error for _, error in points if error] or [0.01]
    x = Axis.linear("messages", max((messages for messages, _ in points), default=1))
    chart = charts.lines("Learning curve", curves, x, Axis.logarithmic("(1-ROCA)%", min(errors), max(errors)))
    return _figure("Learning curve", "How the ranking improves with more mail. Lower is better.", chart)


def _histogram(found: Findings) -> str:
    counts = {"ham": [band.ham for band in found.histogram], "spam": [band.spam for band in found.histogram]}
    x = Axis("score", 0, len(found.histogram), _HISTOGRAM_MARKS)
    chart = charts.bars("Score histogram", counts, x, "messages")
    return _figure(
        "Score histogram", "Once the model was trained. The scale is stretched towards 0 and 1.", chart
    )


def _figure(title: str, note: str, chart: str) -> str:
    return f"<figure><figcaption>{title}<small>{note}</small></figcaption>{chart}</figure>"


def _table(table: tables.Table) -> str:
    caption = f"<caption>{escape(table.title)}</caption>" if table.title else ""
    heads = "".join(f'<th scope="col">{escape(head)}</th>' for head in table.heads)
    rows = "\n".join(
        "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>" for row in table.rows
    )
    return f'<div class="table"><table>{caption}<tr>{heads}</tr>\n{rows}</table></div>'
