"""The text and HTML of a digest. It loads nothing, and links only to its reader's own pages."""

import re
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from mailguard.config import Config
from mailguard.core.addresses import readable
from mailguard.delivery.notices import filter_name, organisation_of, postmaster
from mailguard.languages.reader import Reader
from mailguard.records.quarantine.catalogue import HeldMessage
from mailguard.services.links import link_terms

_MOST_CHARACTERS = 120
# A mail program would turn a URL, a bare domain or an IP address into a link, in mail that its reader trusts.
_LINK_LIKE = re.compile(r"(?i):(?=//)|(?<=\bwww)\.|(?<=\w)\.(?=[^\W\d_]{2})|(?<=\d)\.(?=\d+\.\d+\.\d)")
_PAGE = "max-width:40em;font:16px/1.4 system-ui,sans-serif;overflow-wrap:anywhere"
_BUTTON = "display:inline-block;padding:12px 18px;border-radius:9px;background:#2a66d1;color:#fff"


class Wording(NamedTuple):
    subject: str
    text: str
    html: str


class _Entry(NamedTuple):
    subject: str
    author: str
    facts: str
    link: str

    def as_html(self) -> str:
        subject = f"<b><bdi>{escape(self.subject)}</bdi></b>"
        heading = f'<a href="{escape(self.link)}">{subject}</a>' if self.link else subject
        return (
            f'<p style="border-top:1px solid #8888;padding-top:12px">{heading}<br>'
            f"<bdi>{escape(self.author)}</bdi><br><small>{escape(self.facts)}</small></p>\n"
        )


def digest_wording(
    config: Config, reader: Reader, address: str, shown: Sequence[HeldMessage], more: int, link: str
) -> Wording:
    name, count = filter_name(config, address, reader), len(shown) + more
    subject = reader.ngettext(
        "Your spam filter held %(num)s message", "Your spam filter held %(num)s messages", count
    )
    opening = reader.ngettext(
        "This is your spam filter at %(organisation)s. It kept %(num)s message for %(address)s "
        "out of your inbox. If you do not want it, do nothing.",
        "This is your spam filter at %(organisation)s. It kept %(num)s messages for %(address)s "
        "out of your inbox. If you want none of them, do nothing.",
        count,
        organisation=organisation_of(config, address),
        address=readable(address),
    )
    if link:
        advice = reader.gettext(
            "Open a message to read it safely, or to have it delivered. You are never asked for a password."
        )
        closing = link_terms(config, reader)
    else:
        advice = reader.gettext(
            "To have one delivered, or to stop this digest, ask %(postmaster)s.",
            postmaster=postmaster(config),
        )
        closing = reader.gettext("Quote the reference of the message that you want.")
    if more:
        rest = reader.ngettext(
            "%(num)s more will be in a later digest.", "%(num)s more will be in later digests.", more
        )
        closing = f"{rest} {closing}"
    entries = [_entry(reader, message, link) for message in shown]
    everything, settings = reader.gettext("See all your held mail"), reader.gettext("Stop this digest")

    paragraphs = [opening, advice, link and f"{everything}\n{link}"]
    paragraphs += ["\n  ".join(filter(None, entry)) for entry in entries]
    paragraphs += [closing, link and f"{settings}\n{link}settings"]
    button = link and f'<p><a href="{escape(link)}" style="{_BUTTON}">{escape(everything)}</a></p>'
    way_out = link and f'<p><a href="{escape(link)}settings">{escape(settings)}</a></p>'
    html = (
        f'<!doctype html><html lang="{reader.language}"><meta charset="utf-8">'
        f"<title>{escape(subject)}</title>"
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta name="color-scheme" content="light dark">'
        f'<div style="{_PAGE}"><h1 style="font-size:20px">{escape(name)}</h1>'
        f"<p>{escape(opening)}</p><p>{escape(advice)}</p>\n{''.join(entry.as_html() for entry in entries)}"
        f"{button}<p><small>{escape(closing)}</small></p>{way_out}</div></html>"
    )
    return Wording(subject, "\n\n".join(filter(None, paragraphs)) + "\n", html)


def _entry(reader: Reader, message: HeldMessage, link: str) -> _Entry:
    held, expires = reader.datetime(message.time.timestamp()), reader.date(message.expires.timestamp())
    facts = [reader.gettext("Held %(time)s, kept until %(date)s.", time=held, date=expires)]
    if message.is_deceptive:
        facts.insert(0, reader.gettext("It shows signs of a scam."))
    if message.needs_administrator:
        facts.append(reader.gettext("Only your mail administrator can deliver it."))
    if not link:
        facts.append(reader.gettext("Reference: %(id)s", id=message.id))
    return _Entry(
        _inert(message.subject) or reader.gettext("(no subject)"),
        _inert(message.author or message.sender) or reader.gettext("(no sender)"),
        " ".join(facts),
        link and f"{link}held/{message.id}",
    )


def _inert(text: str) -> str:
    cut = text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…"
    return _LINK_LIKE.sub(r"[\g<0>]", cut)
