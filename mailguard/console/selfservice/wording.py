"""What a digest says, as plain text and as HTML."""

import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.addresses import readable
from mailguard.delivery.notices import postmaster
from mailguard.records.quarantine.catalogue import HeldMessage
from mailguard.services.links import link_terms

_MOST_CHARACTERS = 120
# A mail program would turn these into links, in a message that its reader trusts.
_LINK_LIKE = re.compile(r"(?i):(?=//)|(?<=\bwww)\.|(?<=\w)\.(?=[a-z]{2,63}/)")
_BUTTON = "display:inline-block;padding:12px 18px;border-radius:9px;background:#2a66d1;color:#fff"


class Wording(NamedTuple):
    subject: str
    text: str
    html: str


def digest_wording(
    config: Config, address: str, shown: Sequence[HeldMessage], more: int, link: str
) -> Wording:
    count = len(shown) + more
    headline = f"{count:,} {'message was' if count == 1 else 'messages were'} held for {readable(address)}"
    opening = f"{headline}. Those that are least like spam come first. If you want none, do nothing."
    if link:
        advice = "To read or release one, change your filtering or stop this digest, open your page."
        closing = link_terms(config)
    else:
        advice = f"To have one delivered, or to stop this digest, ask {_whom_to_ask(config)}."
        closing = "Quote the id of the message that you want."
    if more:
        closing = f"{more:,} more did not fit, and will be in a later digest. {closing}"
    entries = [_entry(message, with_id=not link) for message in shown]
    text = "\n\n".join(filter(None, (opening, advice, link, *map("\n  ".join, entries), closing))) + "\n"
    button = f'<p><a href="{escape(link)}" style="{_BUTTON}">Open your page</a></p>' if link else ""
    rows = "".join(
        f'<p style="border-top:1px solid #ccc;padding-top:10px"><b><bdi>{escape(subject)}</bdi></b><br>'
        f"<bdi>{escape(author)}</bdi><br><small>{escape(facts)}</small></p>\n"
        for subject, author, facts in entries
    )
    html = (
        '<!doctype html><html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1">'
        '<div style="max-width:40em;font:16px/1.4 system-ui,sans-serif;overflow-wrap:anywhere">'
        f"<p>{escape(opening)}</p><p>{escape(advice)}</p>{button}\n{rows}<p>{escape(closing)}</p></div></html>"
    )
    return Wording(headline, text, html)


def _whom_to_ask(config: Config) -> str:
    return address if "@" in (address := postmaster(config)) else f"your mail administrator ({address})"


def _entry(message: HeldMessage, with_id: bool) -> tuple[str, str, str]:
    held, expires = message.time.astimezone(), message.expires.astimezone()
    facts = f"Held {held.day} {held:%b %H:%M}, kept until {expires.day} {expires:%b}."
    if message.needs_administrator:
        facts += " Only an administrator can release it."
    return (
        _inert(message.subject) or "(no subject)",
        f"From: {_inert(message.author or message.sender) or '(nobody)'}",
        f"{facts} Id: {message.id}" if with_id else facts,
    )


def _inert(text: str) -> str:
    cut = text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
    return _LINK_LIKE.sub(r"[\g<0>]", cut)
