"""The manual's table of rules predicts what `decide()` does."""

import re
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import pytest

from mailguard.config.cutoffs import Policy
from mailguard.config.filter import FilterSettings
from mailguard.core.verdict import RuleCode
from mailguard.filter.decide import decide
from mailguard.filter.word_score import Limit, WordScore, verdict_of
from tests.support.envelopes import envelope_of
from tests.support.results import EFFECT_OF, results_of

MANUAL = Path(__file__).parents[2] / "docs/reference/protocols.md"
UNSURE, SPAM = WordScore(0.85, 99), WordScore(1.0, 99)
WORDS = {
    "self-taught": WordScore(1.0, 99, limit=Limit("mark", RuleCode.SELF_TAUGHT)),
    "starter": WordScore(1.0, 0, rule="starter", limit=Limit("mark", RuleCode.STARTER)),
    "unfamiliar": WordScore(0.85, 99, rule="unfamiliar"),
    "scoring-error": None,
    "untrained": WordScore(0.5, 0),
    "padding": WordScore(1.0, 99, rule="padding"),
    **dict.fromkeys(("good-sender", "correspondent", "reply", "good-domain", "score"), SPAM),
}
"""With which each rule applies. Any other has unsure words."""
DECEPTIVE = ("own-domain", "protected-name", "deception")
HARSH = FilterSettings(spam_above=0.9, quarantine_above=0.9, reject_above=0.9)
SETUPS = [
    (FilterSettings(), "reject", {}),
    (HARSH, "reject", {}),
    (HARSH, "quarantine", {}),
    (HARSH, "reject", {"can_reject": False}),
    (HARSH, "reject", {"can_reject": False, "can_hold": False}),
]
ACTIONS = {
    "deliver": "deliver deliver deliver deliver deliver",
    "defer": "defer defer defer defer defer",
    "stop": "reject reject reject quarantine defer",
    "reject": "reject reject quarantine quarantine deliver",
    "quarantine": "quarantine quarantine quarantine quarantine deliver",
    "cutoffs": "deliver reject quarantine quarantine deliver",
    "cutoffs, but not reject": "deliver quarantine quarantine quarantine deliver",
}
"""What the notes under the table make of each entry in its last column, in each of the setups."""


class Row(NamedTuple):
    place: int
    rule: str
    verdict: str
    action: str


def rows():
    section = MANUAL.read_text().partition("### Rules")[2].partition("\n#")[0]
    for place, line in enumerate(re.findall(r"(?m)^\| (`.*) \|$", section)):
        rules, condition, verdict, action = line.split(" | ")
        for rule in re.findall(r"`(.+?)`", rules):
            asked = re.search(r"says `(\w+)`", condition)[1] if rule == "rule:NAME" else ""
            yield Row(place, rule.replace("NAME", asked), verdict, action)


ROWS = list(rows())


def decided(rules, words, settings=HARSH, at_most="reject", **front_end):
    results = results_of(*[rule for rule in rules if rule in EFFECT_OF or rule.startswith("rule:")])
    policy = Policy(settings, at_most, is_unfiltered="unfiltered" in rules)
    return decide(results, words, policy, envelope_of("smtp", **front_end))


def test_every_code_has_a_row():
    assert [row.rule for row in ROWS if not row.rule.startswith("rule:")] == list(RuleCode)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.rule)
def test_a_row_gives_its_verdict_and_its_action(row):
    for (settings, at_most, front_end), action in zip(SETUPS, ACTIONS[row.action].split(), strict=True):
        decision = decided([row.rule], WORDS.get(row.rule, UNSURE), settings, at_most, **front_end)
        verdicts, _, score = row.verdict.partition(", ")
        if verdicts == "by score":
            verdicts = verdict_of(decision.score, settings)
            action = action if verdicts == "spam" else "deliver"
        assert (decision.rule, decision.action) == (row.rule, action)
        assert decision.verdict in verdicts.split(" or ")
        assert not score or decision.score == {"score 1": 1, "at `spam_above`": settings.spam_above}[score]


def test_the_first_row_that_applies_decides():
    """Down to the greylist. Whether the rows below it apply turns on the words."""
    last = next(row.place for row in ROWS if row.rule == "greylist")
    for upper, lower in combinations([row for row in ROWS if row.place <= last], 2):
        is_excepted = upper.rule == "unfiltered" and lower.rule in DECEPTIVE
        is_excepted |= upper.rule.startswith("rule:") and lower.rule.startswith("rule:")
        if upper.place < lower.place and not is_excepted:
            decision = decided([upper.rule, lower.rule], UNSURE, FilterSettings())
            assert decision.rule == upper.rule, lower.rule
