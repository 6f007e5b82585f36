"""Signs of deception: how a check reports one, and when they add up. `codes.py` lists them."""

from collections.abc import Iterable

from mailguard.core.codes import SIGNS
from mailguard.core.reason import Argument, about
from mailguard.core.verdict import DECEPTION, CheckResult, RuleCode


def sign(name: str, *arguments: Argument) -> CheckResult:
    """The arguments are for its sentence."""
    return CheckResult(DECEPTION, name, about(*arguments), "sign", RuleCode.DECEPTION)


def show_deception(names: Iterable[str]) -> bool:
    """Whether these signs mark a message: a strong one, or weak ones that are seen in different places."""
    # A newer release, on another host, may have written other signs to a shared history.
    signs = [SIGNS[name] for name in names if name in SIGNS]
    return any(found.strength == "strong" for found in signs) or len({found.place for found in signs}) > 1
