"""Mail put straight into a site's quarantine."""

import os
import time

from mailguard.delivery.transaction import Address
from mailguard.records.quarantine.envelope import HeldEnvelope, HoldReason
from mailguard.records.quarantine.spool import Spool
from tests.support.mail import message


def hold(
    state_dir,
    *recipients,
    subject="Hello",
    author="Shop <shop@example.org>",
    rule="score",
    at=None,
    text="",
    client="",
):
    """Returns its id."""
    at = at or time.time()
    held = HeldEnvelope(
        id=f"{int(at):08x}{os.urandom(6).hex()}",
        held_at=at,
        sender=Address("bounces@example.org"),
        recipients=list(map(Address, recipients)),
        origin={"ADDR": client} if client else {},
        from_stranger=False,
        trace="",
        score=0.9,
        author=author,
        subject=subject,
        reasons=[HoldReason(0.9 + place / 100, rule) for place in range(len(recipients))],
    )
    body = message(text or f"Number {held.id}.", subject).partition(b"\r\n\r\n")[2]
    Spool(state_dir).put(held, f"From: {author}\r\nSubject: {subject}\r\n\r\n".encode() + body)
    return held.id
