"""The checks' results, as the history stores them: a JSON object for each, without its empty fields."""

import json
from typing import Any

import msgspec

from mailguard.core.verdict import MATCHED, CheckResult

Stored = dict[str, Any]

MAY_HAVE_MATCH = f'%"check":"{MATCHED}"%'
"""A LIKE pattern for the grounds, which spares decoding those of mail that no rule matched."""


def stored(result: CheckResult) -> Stored:
    """Its passages are kept with the message's own."""
    fields = zip(result._fields, result, strict=True)
    return {name: value for name, value in fields if value and name != "passages"}


def restored(fields: Stored) -> CheckResult:
    if "sentence" in fields:
        fields = fields | {"reason": ["as-recorded", [fields["sentence"]]]}
    values = [fields.get(name, CheckResult._field_defaults.get(name, "")) for name in CheckResult._fields]
    return msgspec.convert(values, CheckResult)


def as_json(grounds: object) -> str:
    try:
        return msgspec.json.encode(grounds).decode()
    except UnicodeEncodeError:
        # An address may hold bytes that are no UTF-8, which only the standard library can escape.
        return json.dumps(msgspec.to_builtins(grounds), separators=(",", ":"))


def results_in(grounds: str) -> list[CheckResult]:
    """Before version 6, the column had only a list of results with their sentences. Damage gives none."""
    try:
        found = json.loads(grounds)
        return list(map(restored, found if isinstance(found, list) else found["results"]))
    except (ValueError, msgspec.ValidationError, LookupError, TypeError):
        return []
