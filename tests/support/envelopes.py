"""Envelopes with what each front end says of itself, for tests that go straight to the engine."""

from mailguard.core.envelope import Envelope

_IN_TRANSACTION = {"in_transaction": True, "can_learn": True, "can_drop_recipients": True}
_FACTS = {
    "smtp": _IN_TRANSACTION,
    "lmtp": {**_IN_TRANSACTION, "is_queued": True, "answers_each": True},
    "milter": {**_IN_TRANSACTION, "sees_connection": True, "tells_origin": True},
    "spamd": {"can_learn": True},
}


def envelope_of(via="", **fields):
    return Envelope(via, **_FACTS.get(via, {}) | fields)
