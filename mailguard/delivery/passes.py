"""A header by which we know mail that we sent ourselves, should the next hop bring it to us again.

The header holds a random token. What the token is good for is in the names of empty files, which a full
disk still has room for.
"""

import hashlib
import os
import re
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path
from typing import Literal, get_args

from mailguard.config import Config
from mailguard.core.addresses import parse_ip
from mailguard.core.envelope import Envelope
from mailguard.core.statedir import make_private_dir, remove_leftovers, touch_private
from mailguard.message.fingerprint import fingerprints
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.fields import Field
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import PASS_HEADER
from mailguard.message.headers.received import is_ours, outside_hop
from mailguard.message.identity import digest

Purpose = Literal["release", "notice", "copy"]
"""A copy is one that the milter made for some recipients, and bears their verdict already."""

FOLDER = "quarantine"
RETRY_SECONDS = 5 * 86400
"""As long as mail servers keep trying by default."""
_SEVERAL, _UNNAMED = "\0several", "\0unnamed"
# A quoted recipient is the sender's own text, and could pose as either clause.
_TAKEN_FOR = re.compile(rb'\sfor\s+<?([^\s<>;"]+)>?;[^;]*\Z')
_BY_LMTP = re.compile(rb'\swith LMTP\s[^()"]*(?:\(envelope-from [^()"]*\)[^()"]*)?;[^;]*\Z')


def apply_with_pass(
    config: Config,
    purpose: Purpose,
    edits: HeaderEdits,
    recipients: Iterable[str],
    trace: bytes = b"",
    leaves: bool = False,
) -> tuple[bytes, memoryview]:
    """The edited message, with a pass that is good for it and for these recipients alone."""
    # Nothing comes back from a Maildir.
    if config.server.maildir:
        return edits.apply(trace)
    token = os.urandom(16).hex().encode()
    head, rest = edits.apply(b"%b: %b\r\n%b" % (PASS_HEADER.title(), token, trace))
    people = set(map(config.people.person, recipients))
    # Mail that leaves the site must always name its recipients.
    holders = [*people, *[_SEVERAL] * (len(people) > 1), *[_UNNAMED] * (not leaves)]
    make_private_dir(config.state_dir / FOLDER)
    fingerprint = next(fingerprints(head + rest, PASS_HEADER))
    for holder in holders:
        touch_private(_path(config, fingerprint + token, holder))
    touch_private(_path(config, token, purpose))
    return head, rest


def purpose_of_pass(config: Config, header: Header, envelope: Envelope) -> Purpose | None:
    """None unless the message has a pass that fits it and all its recipients."""
    raw, fields = header.raw, header.fields()
    above = list(takewhile(lambda field: field[0] != PASS_HEADER, fields))
    # We never log in. A login with a pass was delivered it, and is sending it on.
    if envelope.login or len(above) == len(fields):
        return None
    token = fields[len(above)][1].strip()
    purposes: tuple[Purpose, ...] = get_args(Purpose)
    purpose = next((name for name in purposes if _path(config, token, name).exists()), None)
    if purpose in (None, "copy") and not _is_from_us(config, envelope, above):
        return None
    if not purpose:
        key = digest(raw, fields, config.filter.subject_tag) + token
        return "release" if _is_earlier_pass(config, key, envelope.recipients) else None
    readings = _readings_of_recipients(config, envelope, above)
    for fingerprint in fingerprints(raw, PASS_HEADER):
        for holders in readings:
            if holders and all(_path(config, fingerprint + token, holder).exists() for holder in holders):
                return purpose
    return None


def expire_passes(state_dir: Path) -> None:
    remove_leftovers(state_dir / FOLDER, ".released-*", RETRY_SECONDS)


def _readings_of_recipients(config: Config, envelope: Envelope, above: list[Field]) -> list[list[str]]:
    """Whom the message is for: by the envelope, and as the mail server took it before it expanded aliases."""
    named = list(map(config.people.person, envelope.recipients))
    hops = [value for name, value in above if name == b"received" and not _BY_LMTP.search(value)]
    if not hops:
        return [named or [_UNNAMED]]
    # Only behind a queue is the topmost header sure to be our own server's.
    if envelope.in_transaction and not envelope.is_queued:
        return [named]
    if taken_for := _TAKEN_FOR.search(hops[0]):
        return [named, [config.people.person(taken_for[1].decode(errors="replace"))]]
    # A server names none of several recipients, so it must have had the message straight from us.
    is_direct = len(hops) == 1 and hops[0].split()[:2] == [b"from", config.server.name.encode()]
    return [named, [_SEVERAL]] if is_direct and _is_from_us(config, envelope, above) else [named]


def _is_from_us(config: Config, envelope: Envelope, above: list[Field]) -> bool:
    trusted = config.server.trusted_networks
    # Behind a queue, the client is the original one, whom we named ourselves with XFORWARD.
    if envelope.client and not envelope.is_queued and not is_ours(parse_ip(envelope.client), trusted):
        return False
    return not outside_hop(above, trusted)


def _is_earlier_pass(config: Config, key: bytes, recipients: tuple[str, ...]) -> bool:
    """Mail that was queued before an upgrade has a pass that goes by its digest."""
    return _path(config, key, "").exists() or (
        bool(recipients) and all(_path(config, key, address.lower()).exists() for address in recipients)
    )


def _path(config: Config, key: bytes, holder: str) -> Path:
    name = hashlib.sha256(key).hexdigest()
    if holder:
        name += "-" + hashlib.sha256(holder.encode(errors="replace")).hexdigest()
    return config.state_dir / FOLDER / f".released-{name}"
