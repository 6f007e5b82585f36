"""What became of a message and why, as the first lines of its page need it."""

from collections.abc import Collection
from typing import NamedTuple

from mailguard.core.verdict import DECEPTION, RuleCode, administrators_rule, decision_sentence
from mailguard.filter.checks.lists import AllowAndDeny
from mailguard.records.history.entry import TURNED_AWAY, Entry, Fate
from mailguard.services.outlook import cause_of

_MOST_FINDINGS = 2
_BY_WORDS = {
    "spam": "Its words are like those of spam.",
    "ham": "Its words are like those of good mail.",
    "unsure": "Its words could be those of either spam or good mail.",
}


class Ending(NamedTuple):
    """What some recipients have in common."""

    status: str
    """As the history has it, or `recalled`."""
    verdict: str
    would: str
    why: str


def endings(entry: Entry, recalled: Collection[str]) -> dict[Ending, list[str]]:
    """With the recipients of each. Those in `recalled` have had their copy moved to Junk."""
    whole = Fate("", entry.verdict, entry.score, entry.rule, entry.action, entry.status, "", entry.would)
    found: dict[Ending, list[str]] = {}
    for fate in entry.fates or [whole]:
        status = "recalled" if fate.recipient in recalled else fate.status
        ending = Ending(status, fate.verdict, fate.would, _why(entry, fate))
        found.setdefault(ending, []).extend([fate.recipient] if fate.recipient else entry.recipients)
    return found


def _why(entry: Entry, fate: Fate) -> str:
    """What a check found is plainer than the rule that it set off."""

    def found_by(check: str) -> list[str]:
        return [found.sentence for found in entry.checks if found.check == check and found.sentence]

    if entry.rule == TURNED_AWAY:
        return "That was before its text came, so its subject is not known."
    if fate.rule == RuleCode.SCORE:
        return _BY_WORDS.get(fate.verdict, "")
    findings = []
    match cause_of(fate.rule):
        case "deception":
            findings = found_by(DECEPTION)[:_MOST_FINDINGS]
        case "rule":
            findings = [f"The rule “{administrators_rule(fate.rule)}” decided that."]
        case "virus":
            findings = found_by(RuleCode.VIRUS)[:1]
        case "list" if len(listed := found_by(AllowAndDeny.name)) == 1:
            findings = listed
    return " ".join(findings) or decision_sentence(fate.rule)
