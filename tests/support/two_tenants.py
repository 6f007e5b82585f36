"""A site with two tenants. All that is the south's has a marker in it, and so has the text of all mail."""

import time

from mailguard.authentication.reports.reading import read_report
from mailguard.core.verdict import Outcome
from mailguard.delivery.transaction import Address
from mailguard.filter.checks.check import Mail
from mailguard.records.dmarc import received
from mailguard.records.dmarc.database import open_reports
from mailguard.records.history.recording import rows_for, write_rows
from mailguard.records.quarantine.envelope import HeldEnvelope, HoldReason
from mailguard.records.quarantine.spool import Spool
from mailguard.services import choices, lessons, senders
from mailguard.store.throttle import accounts
from mailguard.store.throttle.table import open_throttle
from tests.support.actors import admin
from tests.support.dmarc_reports import record, report
from tests.support.envelopes import envelope_of
from tests.support.near_copies import campaign_copy
from tests.support.site import record_of

MARKER, TEXT = "qzx", "wvtext"
SOUTH = f"{MARKER}south"
ANN, BOB = "ann@north.example", f"{MARKER}bob@{SOUTH}.example"
SETTINGS = {
    "tenants": {
        "north": {
            "domains": ["north.example"],
            "rules": [{"name": "own", "subject": "x^", "action": "spam"}],
        },
        SOUTH: {
            "domains": [f"{SOUTH}.example"],
            "rules": [{"name": f"{MARKER}rule", "subject": ".", "action": "spam"}],
        },
    },
    "rules": [{"name": f"{MARKER}site", "recipient": BOB, "lean": 1}],
    "people": {"deny": [f"{MARKER}denied.example"]},
    "outbound": {"suspend_after_spam": 1},
    "dmarc": {"report_address": "dmarc@north.example"},
    "self_service": {"url": "https://filter.example.test"},
}


def letter(word, *recipients, number=0):
    to = ", ".join(f"{address.partition('@')[0]} <{address}>" for address in recipients)
    return (
        f"Received: from {word}.example by mx.example for <{recipients[-1]}>; 1 Dec 2026 10:00 +0000\r\n"
        f"From: {word}name <{word}@{word}.example>\r\nTo: {to}\r\nCc: {to}\r\n"
        f"Subject: About {word} {number}\r\n"
        f"Message-ID: <{time.time_ns()}@{word}.example>\r\nContent-Type: text/html\r\n\r\n"
        f'{word}body {TEXT} <a href="https://{TEXT}.example/">https://www.paypal.com/</a>\r\n'
    ).encode()


def arrive(
    site, raw, *recipients, status="delivered", reply="250 OK", sender="them@else.example", **envelope
):
    """Returns its id. With the status `quarantined`, it is held too."""
    mail = Mail(envelope_of("lmtp", recipients=recipients, sender=sender, **envelope), raw)
    entry = record_of(mail, site.engine.judge(mail), [Outcome(status, reply)] * len(recipients))
    write_rows(site.config, [rows_for(entry, "mx", site.config.people)])
    if status == "quarantined":
        held = HeldEnvelope(
            *(mail.envelope.id, time.time(), Address(sender), list(map(Address, recipients)), {}, False, ""),
            *(0.9, entry.excerpt.author, entry.excerpt.subject),
            reasons=[HoldReason(0.9, entry.by_recipient.get(to, entry.decision).rule) for to in recipients],
        )
        Spool(site.state).put(held, raw)
    return mail.envelope.id


def fill(site):
    """Returns the ids of the south's messages, and those of the north's, of which the first are shared."""
    root, theirs = admin(site.config), {"sender": f"{MARKER}@{MARKER}.example", "reply": f"250 {MARKER}"}
    south = [
        arrive(site, letter(MARKER, BOB), BOB, status="quarantined", **theirs),
        arrive(site, letter(MARKER, f"{MARKER}@far.example"), f"{MARKER}@far.example", login=BOB, **theirs),
        *(arrive(site, campaign_copy(1, n, theirs["sender"]), BOB, **theirs) for n in range(2)),
        *(arrive(site, letter(MARKER, BOB, number=n), BOB, **theirs) for n in range(3)),
    ]
    north = [
        arrive(site, letter("both", ANN, BOB), ANN, BOB, status="quarantined"),
        arrive(site, letter("both", ANN, BOB), ANN, BOB, status="deferred", reply=f"450 <{BOB}> is full"),
        arrive(site, letter("own", ANN), ANN, status="quarantined"),
        *(arrive(site, campaign_copy(1, n), ANN) for n in range(2, 4)),
    ]
    for user in (BOB, f"tenant:{SOUTH}"):
        lessons.teach(root, [*south[2:], *north[:2]], "spam", user)
        senders.add_entry(root, "block", f"{MARKER}pest.example", user)
    choices.choose(root, BOB, "none")
    with open_throttle(site.config) as table, table.writing():
        for login in (ANN, BOB):
            accounts.count_spam(table, login, "", 1)
    with open_reports(site.config) as database:
        document = read_report(report(record(), domain=f"{SOUTH}.example"))
        received.keep(database, f"{SOUTH}.example", f"{MARKER}reporter.example", document)
    return south[:3], north
