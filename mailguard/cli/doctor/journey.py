"""Follows real messages, the probes, from the mail server's door to a mailbox."""

import secrets
import smtplib
import time
from collections.abc import Generator, Iterator
from email.utils import formatdate
from pathlib import Path
from typing import NamedTuple

from mailguard.cli.doctor.finding import Finding
from mailguard.cli.doctor.mailbox import Copy, Mailbox
from mailguard.cli.doctor.other_servers import check_headers
from mailguard.config import Config
from mailguard.config.endpoint import Endpoint
from mailguard.core.errors import MailguardError
from mailguard.message.checks.gtube import GTUBE
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.entry import Entry

_LOOK_SECONDS = 0.5
_DOOR_SECONDS = 60
_STOPPED = ("quarantined", "rejected")
_WIRE = "paste what `mailguard setup postfix` or `mailguard setup exim` prints, and reload the mail server"
_PROBE = """\
From: mailguard doctor <doctor@mailguard.invalid>
To: <{recipient}>
Subject: mailguard doctor: {kind} {mark}
Date: {date}
Message-ID: <{mark}@mailguard.invalid>
Auto-Submitted: auto-generated

Your administrator sent this to check the mail filter. You can delete it.
{text}
"""


class Journey(NamedTuple):
    recipient: str
    door: Endpoint
    maildir: Path | None
    seconds: float


class _Trace(NamedTuple):
    reply: str
    """The door's answer."""
    entry: Entry | None
    copy: Copy | None

    @property
    def header(self) -> str:
        fields = self.copy.fields if self.copy else []
        return dict(reversed(fields)).get(b"x-mailguard", b"").decode(errors="replace").strip()


def follow(config: Config, journey: Journey) -> Iterator[Finding]:
    mailbox = Mailbox(config, journey.recipient, journey.maildir)
    try:
        has_arrived = yield from _follow_message(config, journey, mailbox)
        if has_arrived and not config.filter.observes:
            yield _judge_spam(_trace(config, journey, mailbox, "test spam", GTUBE.decode()), journey)
    except (OSError, UnicodeError) as error:
        remedy = "start the mail server, or give its address with --door"
        yield Finding("door", f"{journey.door} takes no mail: {error}", remedy)


def _follow_message(config: Config, journey: Journey, mailbox: Mailbox) -> Generator[Finding, None, bool]:
    trace = _trace(config, journey, mailbox, "test message", "")
    reply, entry, copy = trace
    if not reply.startswith("2"):
        remedy = "check the address, and look for that reply in the logs of the mail server and of mailguard"
        yield Finding("door", f"{journey.door} did not take a message: {reply}", remedy)
        return False
    yield Finding("door", f"{journey.door} took a message for {journey.recipient}: {reply}")
    if entry:
        fact = f"it came by {entry.via} as {entry.id}, was judged {entry.verdict}, and was {entry.status}"
        is_on_its_way = entry.status in ("delivered", "passed")
        yield Finding(
            "filter", fact, "" if is_on_its_way else f"see why with `mailguard history --id {entry.id}`"
        )
        if not is_on_its_way:
            return False
    elif trace.header:
        yield Finding("filter", f"it was marked {trace.header}")
    elif copy:
        yield Finding("filter", "it was delivered without passing through mailguard", _WIRE)
    elif config.history.enabled:
        remedy = f"if `mailq` lists it, see why it waits; if not, {_WIRE}"
        yield Finding("filter", f"mailguard has no record of it after {journey.seconds:g} seconds", remedy)
    yield _judge_arrival(trace, journey, mailbox)
    if copy:
        yield from check_headers(config, copy.fields, [found.fields for found in mailbox.newest()])
    return bool(trace.header)


def _judge_arrival(trace: _Trace, journey: Journey, mailbox: Mailbox) -> Finding:
    if not trace.copy and mailbox.obstacle:
        remedy = "name the recipient's Maildir with --mailbox, and run this as a user who can read it"
        return Finding("mailbox", f"it cannot be looked for: {mailbox.obstacle}", remedy)
    if not trace.copy:
        remedy = "see `mailq` and the mail server's log; if it is only slow, raise --wait"
        return Finding("mailbox", f"it has not arrived after {journey.seconds:g} seconds", remedy)
    fact = f"it arrived in {trace.copy.folder}"
    if trace.entry and not trace.header:
        remedy = "check that the mail server adds mailguard's headers, and that nothing later removes them"
        return Finding("mailbox", f"{fact} with no X-Mailguard header", remedy)
    if trace.copy.role == "junk":
        remedy = "see its X-Mailguard header, and the rules that file this person's mail"
        return Finding("mailbox", f"{fact}, though it is not spam", remedy)
    return Finding("mailbox", fact)


def _judge_spam(trace: _Trace, journey: Journey) -> Finding:
    reply, entry, copy = trace
    if entry and entry.status in _STOPPED:
        return Finding("spam", f"a test spam was {entry.status}")
    if reply.startswith("5"):
        return Finding("spam", f"a test spam was refused: {reply}")
    if not copy:
        fact = f"a test spam got {reply}, and has not arrived after {journey.seconds:g} seconds"
        return Finding("spam", fact, "look for it in `mailq`, the quarantine and the mail server's log")
    fact = f"a test spam arrived in {copy.folder}"
    if not trace.header.startswith("spam"):
        remedy = "see whether a rule or the allow list lets in mail from this host"
        return Finding("spam", f"{fact}, marked {trace.header or 'with nothing'}", remedy)
    if copy.role != "junk":
        return Finding("spam", fact, "paste what `mailguard setup dovecot` prints, and see Dovecot's log")
    return Finding("spam", fact)


def _trace(config: Config, journey: Journey, mailbox: Mailbox, kind: str, text: str) -> _Trace:
    """Send a probe, and wait until its end is known or the time is up."""
    mark = secrets.token_hex(8)
    raw = _PROBE.format(recipient=journey.recipient, kind=kind, mark=mark, date=formatdate(), text=text)
    reply = _hand_in(config, journey, raw.replace("\n", "\r\n").encode())
    trace, deadline = _Trace(reply, None, None), time.monotonic() + journey.seconds
    while reply.startswith("2"):
        copy = trace.copy or next((found for found in mailbox.newest() if _bears(found, mark)), None)
        trace = _Trace(reply, _entry_with(config, mark), copy)
        # The history is written a moment after the delivery.
        awaits_entry = config.history.enabled and not trace.entry
        is_stopped = trace.entry and trace.entry.status in _STOPPED
        if is_stopped or (copy and not awaits_entry) or time.monotonic() > deadline:
            break
        if copy:
            deadline = min(deadline, time.monotonic() + 3)
        time.sleep(_LOOK_SECONDS)
    return trace


def _hand_in(config: Config, journey: Journey, raw: bytes) -> str:
    """The first refusal, or else the last reply. The null sender keeps a failed probe from bouncing."""
    with smtplib.SMTP(journey.door.host, journey.door.port, config.server.name, _DOOR_SECONDS) as smtp:
        smtp.ehlo_or_helo_if_needed()
        code, text = smtp.mail("", [] if journey.recipient.isascii() else ["SMTPUTF8"])
        if code == 250:
            code, text = smtp.rcpt(journey.recipient)
        if code in (250, 251):
            code, text = smtp.data(raw)
        return f"{code} {' '.join(text.decode(errors='replace').split())}"


def _bears(copy: Copy, mark: str) -> bool:
    return any(name == b"message-id" and mark.encode() in value for name, value in copy.fields)


def _entry_with(config: Config, mark: str) -> Entry | None:
    try:
        with open_history(config) as history:
            # A time limit spares a search of the whole history. It allows for hosts whose clocks differ.
            return next(iter(history.search(Query(mark, since=time.time() - 3600, limit=1))), None)
    except (MailguardError, OSError):
        return None
