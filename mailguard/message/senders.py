"""Who a message claims to be from, and what it answers."""

import re

from mailguard.message.fields import Field

_MAX_REFERENCES = 20
_MESSAGE_ID = re.compile(rb"<([^<>\s]{1,500})>")


def from_addresses(fields: list[Field]) -> list[str]:
    # Importing the email package takes longer than scoring a message, and only the lists need it.
    from email.utils import getaddresses

    values = [value[:1000].decode(errors="replace") for name, value in fields if name == b"from"]
    try:
        return [address for _, address in getaddresses(values[:10])]
    except RecursionError:
        return []


def own_message_id(fields: list[Field]) -> bytes:
    found = next((_MESSAGE_ID.search(value) for name, value in fields if name == b"message-id"), None)
    return found[1] if found else b""


def answered_message_ids(fields: list[Field]) -> list[bytes]:
    values = b" ".join([value for name, value in fields if name in (b"in-reply-to", b"references")])
    found: list[bytes] = _MESSAGE_ID.findall(values)
    return found if len(found) <= 2 * _MAX_REFERENCES else found[:_MAX_REFERENCES] + found[-_MAX_REFERENCES:]
