"""A question to the history, and the SQL that asks it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.verdict import Status, Verdict
from mailguard.records.history.search import (
    BEFORE_AN_ADDRESS,
    END_OF_COMMON,
    START_OF_SENDER,
    may_be_queue_id,
    spellings,
    starts_an_address,
    words_in,
)
from mailguard.store.db.database import Database, placeholders

Condition = tuple[str, Sequence[object]]
EVERY_ENTRY: Condition = "1 = 1", ()

_MOST_TERMS = 20

COMPARED = "other_verdict != '' AND verdict != 'untrained' AND rule != 'scoring-error'"
"""The entries on which both mailguard and another filter had their say."""

CHOICES = {
    "verdict": (*get_args(Verdict), "none"),
    "status": (*get_args(Status), "released", "deleted", "expired"),
}


class BadQueryError(MailguardError):
    """No entry could ever match."""


@dataclass(frozen=True)
class Query:
    text: str = ""
    """Words that must all occur in the ids, the client, the addresses or the subject."""
    verdict: str = ""
    status: str = ""
    since: float = 0
    before: str = ""
    """The id of the last entry on the page before."""
    undecided: bool = False
    """Only mail that the filter could not judge, and nobody else has."""
    limit: int = 50
    disagree: bool = False
    """Only observed mail that one of the two filters called spam, and the other did not."""
    untaught: bool = False
    """Only mail that nobody has judged. Here and with `undecided`, the latest copy stands for all."""
    sender: str = ""
    """Words that must all occur in the envelope's sender or in From. Likewise, in one `recipient`."""
    recipient: str = ""
    login: str = ""
    """Any name of one person."""
    until: float = 0
    after: str = ""
    """The id of the first entry on the page after."""

    def __post_init__(self) -> None:
        # A misspelt filter would otherwise say that there is no such mail.
        for name, choices in CHOICES.items():
            if getattr(self, name) not in ("", *choices):
                raise BadQueryError(f"{name} must be one of: {', '.join(choices)}")


def milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


def conditions(query: Query, config: Config, database: Database) -> Condition:
    """On the table `verdicts`."""
    return _joined("AND", [*_in_time(query), *_by_words(query, config), *_by_kind(query, config, database)])


def _in_time(query: Query) -> Iterator[Condition]:
    yield "seen_at >= ?", [milliseconds(query.since)]
    if query.until:
        yield "seen_at < ?", [milliseconds(query.until)]
    for order, mail_id in (("<", query.before), (">", query.after)):
        if mail_id:
            yield (
                f"(seen_at, id) {order} (SELECT seen_at, id FROM verdicts WHERE id = ?)",
                [printable(mail_id)],
            )


def _by_words(query: Query, config: Config) -> Iterator[Condition]:
    for word in words_in(query.text, config.filter.subject_tag)[:_MOST_TERMS]:
        tests = [_has("search", word, config)]
        if may_be_queue_id(word):
            in_reply, values = _like("lower(reply)", f"%{_literal(word.lower())}%")
            tests += (in_reply, values), (f"id IN (SELECT id FROM fates WHERE {in_reply})", values)
        yield _joined("OR", tests)
    for word in words_in(query.sender)[:_MOST_TERMS]:
        tests = [_has("lower(sender || ' ' || author)", word, config)]
        if not starts_an_address(word):
            # SQL knows nothing of accents, so names are also looked for in the text that has none.
            tests += [
                _like("search", f"%{START_OF_SENDER}%{_literal(form)}%{END_OF_COMMON}%")
                for form in spellings(word, config.people)
            ]
        yield _joined("OR", tests)


def _by_kind(query: Query, config: Config, database: Database) -> Iterator[Condition]:
    of_recipient = [_has("search", word, config) for word in words_in(query.recipient)[:_MOST_TERMS]]
    for column, value in (("verdict", query.verdict), ("status", query.status)):
        if value and of_recipient and value != "partial":
            of_recipient.append((f"{column} = ?", [value]))
        elif value:
            yield f"{column} = ? OR id IN (SELECT id FROM fates WHERE {column} = ?)", [value, value]
    if of_recipient:
        sql, values = _joined("AND", of_recipient)
        yield f"id IN (SELECT id FROM fates WHERE {sql})", values
    if query.login:
        person = config.people.person
        logins = database.query("SELECT DISTINCT login FROM verdicts WHERE login != ''")
        theirs = [login for (login,) in logins if person(login) == person(query.login.strip())]
        yield f"login != '' AND login IN ({placeholders(theirs)})" if theirs else "1 = 0", theirs
    if query.disagree:
        yield f"{COMPARED} AND (verdict = 'spam') != (other_verdict = 'spam')", []
    if query.undecided:
        yield "verdict IN ('unsure', 'untrained') AND digest != ?", [b""]


def _has(text: str, word: str, config: Config) -> Condition:
    forms = list(map(_literal, spellings(word, config.people)))
    anywhere = _joined("OR", [_like(text, f"%{form}%") for form in forms])
    if not starts_an_address(word):
        return anywhere
    starts = ["", *(f"%{mark}" for mark in BEFORE_AN_ADDRESS)]
    at_a_start = [_like(text, f"{start}{form}%") for form in forms for start in starts]
    # The first test is the quick one, and leaves few entries for the second.
    return _joined("AND", [anywhere, _joined("OR", at_a_start)])


def _like(text: str, pattern: str) -> Condition:
    return f"{text} LIKE ? ESCAPE '!'", [pattern]


def _joined(operator: str, parts: Iterable[Condition]) -> Condition:
    tests, values = zip(*parts, strict=True)
    return f" {operator} ".join([f"({test})" for test in tests]), [value for some in values for value in some]


def _literal(text: str) -> str:
    return text.replace("!", "!!").replace("%", "!%").replace("_", "!_")
