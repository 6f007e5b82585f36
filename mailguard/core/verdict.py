"""What the checks found, and what is decided from it."""

from enum import StrEnum
from typing import Literal, NamedTuple

from mailguard.core.codes import DECISIONS, OUTCOMES
from mailguard.core.reason import Reason, because, filled

Label = Literal["spam", "ham"]
Verdict = Literal["ham", "unsure", "spam", "untrained"]
Action = Literal["deliver", "defer", "quarantine", "reject"]
"""From the mildest to the harshest."""
Harshest = Literal["deliver", "quarantine", "reject"]
"""What a recipient allows to be done with spam."""
Status = Literal["delivered", "partial", "passed", "quarantined", "deferred", "rejected", "refused"]
"""What became of a message. It is `passed` when left to the client to deliver, `rejected` for its verdict,
and `refused` for any other reason. Only a message as a whole can be `partial`."""
NOT_TAKEN: tuple[Status, ...] = ("deferred", "rejected", "refused")

RuleAction = Literal["", "ham", "spam", "quarantine", "reject"]
"""What one of the administrator's own rules can ask for."""


class RuleCode(StrEnum):
    """The stable codes of what can decide, besides the administrator's own rules. The stronger come first."""

    VIRUS = "virus"
    UNSCANNED = "unscanned"
    SUSPENDED = "suspended"
    LIMITED = "limited"
    TOO_LARGE = "too-large"
    RELEASED = "released"
    NOTICE = "notice"
    REPORT = "report"
    BOUNCE = "bounce"
    DMARC_REPORT = "dmarc-report"
    GTUBE = "gtube"
    DENY_ADDRESS = "deny-address"
    DENY_DOMAIN = "deny-domain"
    DENY_NETWORK = "deny-network"
    ALLOW_ADDRESS = "allow-address"
    ALLOW_DOMAIN = "allow-domain"
    ALLOW_NETWORK = "allow-network"
    UNFILTERED = "unfiltered"
    LISTED_CLIENT = "listed-client"
    LISTED_DOMAIN = "listed-domain"
    DMARC = "dmarc"
    OWN_DOMAIN = "own-domain"
    PROTECTED_NAME = "protected-name"
    PADDED_FROM = "padded-from"
    BACKSCATTER = "backscatter"
    DECEPTION = "deception"
    SUBSCRIPTION_BOMB = "subscription-bomb"
    BAD_SENDER = "bad-sender"
    CAMPAIGN = "campaign"
    GREYLIST = "greylist"
    STARTER = "starter"
    SELF_TAUGHT = "self-taught"
    GOOD_SENDER = "good-sender"
    CORRESPONDENT = "correspondent"
    SCORING_ERROR = "scoring-error"
    UNTRAINED = "untrained"
    REPLY = "reply"
    GOOD_DOMAIN = "good-domain"
    BAD_DOMAIN = "bad-domain"
    PADDING = "padding"
    UNFAMILIAR = "unfamiliar"
    SCORE = "score"


Effect = Literal[
    "",
    "stop",  # The message must not be delivered, now or later.
    "defer",  # The message has to wait.
    "release",  # The message is passed on, whatever it holds.
    "rule",  # An administrator's rule matched, with an `action` or a `lean`.
    "bounce",  # The message is ham, unless a rule says otherwise: it tells of the site's own mail.
    "deny",
    "allow",
    "suspect",  # The message is spam, and is refused only if other evidence agrees.
    "exempt",  # The `suspect` results that have the same rule are set aside.
    "sign",  # A sign of deception. `core/signs.py` says when signs make the message spam.
    "condemn",  # The message is spam unless its sender is known, and may be held but not refused for this.
    "mark",  # The message is spam unless its sender is known, and is not held or refused for this.
    "lean",  # The score moves, as far as `decide()` has it for that rule.
    "no-reject",  # The message is not refused for its score, whatever its verdict.
    "greylist",  # The message waits if it is `unsure` or `untrained`.
    "greylist-unsure",  # The message waits if it is `unsure`.
]
"""What a check's result asks of `decide()`."""

BY_RULE = "rule:"
"""Starts the code of a decision that an administrator's rule made. The rule's name follows."""
MATCHED, UNJUDGED, UNPROVEN = "rule", "unjudged", "unproven"
"""The checks whose outcome is a rule's name: it matched, turns on something unknown, or doubts the sender."""
VIRUS = "virus"
"""The check that asks ClamAV."""
GREYLIST = "greylist"
"""The check of whether a sender has tried before."""
REPUTATION = "reputation"
"""The check of a sender's record. Its sentences do not name the recipient whom they are for."""
DECEPTION = "deception"
"""The check whose outcomes are the signs of deception, whichever file finds them."""
OTHER_FILTER = "other-filter"
"""The check whose outcome is another filter's verdict."""


class CheckResult(NamedTuple):
    check: str
    outcome: str
    """One word, such as `pass`, `fail` or `listed`."""
    reason: Reason | None = None
    effect: Effect = ""
    rule: str = ""
    """The stable code that names this result if it decides."""
    domain: str = ""
    """Whom the outcome is about."""
    identity: str = ""
    """The property that names `domain` in Authentication-Results, if not the method's usual one."""
    passages: tuple[tuple[bytes, bytes], ...] = ()
    """(place, text) to be kept with the message's own words. A place that starts `auth-` gives no tokens."""
    person: str = ""
    """Set if the result is for one recipient alone. It then replaces what its check found for everybody.

    `filter/parts.py` puts a tenant here.
    """
    lean: float = 0.0
    """The log-odds that an administrator's rule adds."""
    action: RuleAction = ""

    @property
    def sentence(self) -> str:
        """For people to read. No code may depend on it."""
        reason = self.reason or Reason("")
        if reason.code:
            sentence = str(reason)
        else:
            sentence = filled(OUTCOMES.get(self.check, {}).get(self.outcome, ""), reason.arguments)
        return (
            str(because("for-person", self.person, sentence))
            if self.person and self.check == REPUTATION and ":" not in self.person
            else sentence
        )


class Decision(NamedTuple):
    """The fate of one message for one recipient."""

    verdict: Verdict
    score: float
    action: Action = "deliver"
    rule: str = RuleCode.SCORE
    """What decided: a `RuleCode`, or `BY_RULE` and a name."""
    points: float = 0.0
    """The score on SpamAssassin's scale, where spam has 5 or more and nothing else does."""
    category: str = ""
    would: Action | Literal[""] = ""
    """Set only while observing: the action that would otherwise have been taken."""
    leaves: bool = False
    """It is outgoing mail, which gets none of our marks."""
    signs: tuple[str, ...] = ()
    """The names of the signs of deception, if it is spam and they count against it."""
    tenant: str = ""
    """Set where the tenants of one message have different decisions, and so must not share a copy."""

    @property
    def is_by_rule(self) -> bool:
        """Whether one of the administrator's own rules decided."""
        return bool(administrators_rule(self.rule))

    @property
    def flags_spam(self) -> bool:
        """Whether the message, or the client, is to be told that it is spam."""
        return self.verdict == "spam" and not self.would and not self.leaves


class Outcome(NamedTuple):
    """What came of acting on a decision."""

    status: Status
    reply: str


def administrators_rule(code: str) -> str:
    """The name in a decision's code, which headers and stored mail carry. Empty for a built-in code."""
    return code.removeprefix(BY_RULE) if code.startswith(BY_RULE) else ""


def decision_sentence(code: str) -> str:
    name = administrators_rule(code)
    return str(because("rule-decided", name)) if name else DECISIONS.get(code, "")


RELEASED = Decision("ham", 0.0, "deliver", RuleCode.RELEASED, -100.0)
NOTICE = RELEASED._replace(rule=RuleCode.NOTICE)
FAULT = Decision("unsure", 0.5, rule=RuleCode.SCORING_ERROR)
