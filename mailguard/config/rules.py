"""The administrator's own rules."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType, field

from mailguard.config.patterns import (
    AddressPattern,
    ClientNetwork,
    DomainPattern,
    FileName,
    Pattern,
    Size,
    Wildcard,
)
from mailguard.config.section import ConflictError, KeyPath, Section
from mailguard.core.codes import OUTCOMES

RuleAction = Literal["ham", "spam", "quarantine", "reject"]
MAX_RULES = 5000

_SENDERS_HEADERS = ("from", "sender", "return-path", "reply-to")


def _some(description: str) -> Meta:
    """At least one value is needed, since an empty condition would silently widen its rule."""
    return Meta(min_length=1, description=description)


class Conditions(Section, frozen=True, omit_defaults=True):
    """All that are given must hold. Of a list of values, any one will do."""

    sender: Annotated[
        tuple[AddressPattern, ...],
        _some("From, or the envelope's (`<>` if null). Only an authenticated From lets mail in."),
    ] = ()
    recipient: Annotated[tuple[AddressPattern, ...], _some("A recipient, or whom their alias leads to.")] = ()
    client: Annotated[tuple[ClientNetwork, ...], _some("The host that the message came from.")] = ()
    login: Annotated[tuple[Wildcard, ...], _some("Who logged in to send it. `*` is anybody who did.")] = ()
    header: Annotated[
        dict[str, Annotated[tuple[Pattern, ...], Meta(min_length=1)]], _some("Headers, each decoded.")
    ] = field(default_factory=dict)
    subject: Annotated[tuple[Pattern, ...], _some("The decoded subject.")] = ()
    text: Annotated[tuple[Pattern, ...], _some("The text that a reader sees, as one line.")] = ()
    link: Annotated[tuple[DomainPattern, ...], _some("A host that it links to.")] = ()
    attachment: Annotated[
        tuple[FileName, ...], _some("A file's name, or the extension of what it really is. Also in archives.")
    ] = ()
    attachment_type: Annotated[
        tuple[Wildcard, ...],
        _some("A file's media type by its content, such as `application/pdf` or `image/*`."),
    ] = ()
    attachment_problem: Annotated[
        tuple[Literal["encrypted", "limit", "unreadable"], ...], _some("Why a file could not be looked into.")
    ] = ()
    size_above: Annotated[Size | UnsetType, Meta(description="The message is larger than this.")] = UNSET
    size_below: Annotated[Size | UnsetType, Meta(description="The message is smaller than this.")] = UNSET
    score_above: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | UnsetType, Meta(description="Its words score this or more.")
    ] = UNSET
    score_below: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | UnsetType, Meta(description="Its words score less than this.")
    ] = UNSET
    check: Annotated[
        dict[str, Annotated[tuple[str, ...], Meta(min_length=1)]],
        _some("Checks and their outcomes, as `explain` shows them: `{dmarc: fail}`."),
    ] = field(default_factory=dict)
    all_of: Annotated[tuple["Conditions", ...], _some("Groups of conditions, all of which hold.")] = field(
        default=(), name="all"
    )
    any_of: Annotated[tuple["Conditions", ...], _some("Groups of conditions, one of which holds.")] = field(
        default=(), name="any"
    )
    none_of: Annotated[
        "Conditions | Annotated[tuple[Conditions, ...], Meta(min_length=1)]",
        Meta(description="A group of conditions that does not hold, or several, none of which does."),
    ] = field(default=(), name="not")

    def __post_init__(self) -> None:
        values = (getattr(self, name) for name in Conditions.__struct_fields__)
        if all(value in (UNSET, (), {}) for value in values):
            raise ValueError("expected at least one condition, such as sender, subject or attachment")
        for name in self.header:
            if not re.fullmatch(r"[!-9;-~]+", name):
                raise ConflictError("expected a header's name, such as List-Id", ("header", name))
        for name, outcomes in self.check.items():
            if name not in OUTCOMES:
                raise ConflictError(f"no such check; expected one of {', '.join(OUTCOMES)}", ("check", name))
            if not set(outcomes) <= set(OUTCOMES[name]):
                raise ConflictError(f"expected one of {', '.join(OUTCOMES[name])}", ("check", name))

    @property
    def exceptions(self) -> "tuple[Conditions, ...]":
        return self.none_of if isinstance(self.none_of, tuple) else (self.none_of,)

    def groups(
        self, path: KeyPath = (), negated: bool = False
    ) -> "Iterator[tuple[Conditions, KeyPath, bool]]":
        """This group and all within it, each with its place and whether `not` turns it round."""
        yield self, path, negated
        for key, groups in (("all", self.all_of), ("any", self.any_of), ("not", self.exceptions)):
            for place, group in enumerate(groups):
                steps = (key,) if group is self.none_of else (key, place)
                yield from group.groups((*path, *steps), negated != (key == "not"))


class Rule(Conditions, frozen=True, kw_only=True):
    name: Annotated[
        str,
        Meta(
            pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z",
            description="Up to 64 ASCII letters, digits, dots, dashes and underscores, to go in a header.",
        ),
    ]
    action: Annotated[
        RuleAction | UnsetType, Meta(description="What to do. The first matching rule that has one decides.")
    ] = UNSET
    lean: Annotated[
        Annotated[float, Meta(ge=-50, le=50)] | UnsetType,
        Meta(description="In place of an action: log-odds to add to the score. Below 0, it leans to ham."),
    ] = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.action is UNSET) == (self.lean is UNSET):
            raise ValueError("expected either an action (ham, spam, quarantine or reject) or a lean")
        for group, path, negated in self.groups() if self.lets_in else ():
            for name in group.header:
                if not negated and name.lower() in _SENDERS_HEADERS:
                    problem = "anybody can write this header, so it cannot let mail in; use `sender`"
                    raise ConflictError(problem, (*path, "header", name))

    @property
    def lets_in(self) -> bool:
        return self.action == "ham" or (self.lean or 0) < 0

    @property
    def trusted_senders(self) -> list[KeyPath]:
        """The places where naming a sender lets mail in: by the rule's action, or as an exception to it."""
        groups = self.groups()
        return [
            (*path, "sender") for group, path, negated in groups if group.sender and negated != self.lets_in
        ]


Rules = Annotated[
    tuple[Rule, ...],
    Meta(
        max_length=MAX_RULES,
        description="Your own rules. The conditions of one must all hold, and of a list of values any one "
        "will do. `all`, `any` and `not` take the same conditions.",
    ),
]


def check_names(rules: Mapping[KeyPath, Rule]) -> None:
    places: dict[str, KeyPath] = {}
    for place, rule in rules.items():
        if (first := places.setdefault(rule.name, place)) != place:
            raise ConflictError("two rules have this name", (*place, "name"), (*first, "name"))


class DraftRules(Section, frozen=True):
    """Rules to try, apart from any config."""

    rules: Rules = ()

    def __post_init__(self) -> None:
        check_names({("rules", place): rule for place, rule in enumerate(self.rules)})
