"""Check results that ask `decide()` for one thing, as the real checks would."""

from mailguard.core.codes import SIGNS
from mailguard.core.signs import sign
from mailguard.core.verdict import CheckResult

_EFFECTS = {
    "stop": ("virus", "too-large"),
    "defer": ("unscanned", "suspended", "limited"),
    "release": ("released", "notice", "report"),
    "bounce": ("bounce", "dmarc-report"),
    "deny": ("gtube", "deny-address", "deny-domain", "deny-network"),
    "allow": ("allow-address", "allow-domain", "allow-network"),
    "suspect": (
        "listed-client",
        "listed-domain",
        "dmarc",
        "own-domain",
        "protected-name",
        "padded-from",
        "backscatter",
    ),
    "sign": ("deception",),
    "mark": ("subscription-bomb", "campaign"),
    "lean": ("good-sender", "correspondent", "bad-sender", "good-domain", "bad-domain", "reply"),
    "greylist": ("greylist",),
    "greylist-unsure": ("greylist-unsure",),
    "": ("",),
}
EFFECT_OF = {rule: effect for effect, rules in _EFFECTS.items() for rule in rules}


def results_of(*rules):
    """An administrator's rule is named for its action, as in `rule:spam`, or is `rule:lean`."""
    return [_result(rule) for rule in rules]


def _result(rule):
    if rule == "deception":
        return sign(next(name for name, found in SIGNS.items() if found.strength == "strong"))
    if rule == "rule:lean":
        return CheckResult("rule", "lean", None, "rule", rule, lean=20)
    if rule.startswith("rule:"):
        return CheckResult("rule", rule[5:], None, "rule", rule, action=rule[5:])
    return CheckResult("test", "found", None, EFFECT_OF[rule], rule)


def without_signals(results):
    """Made-up mail has signals, such as for its missing Message-ID, that are beside most tests' point."""
    return [result for result in results if result.check != "signal"]
