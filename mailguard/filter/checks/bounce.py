"""Matches a bounce to the mail that the site sent.

Whoever once got mail from the site can quote it. So a bounce is let through only to the sender of that mail,
while servers may still be trying it, and if it says nothing of its own. A bounce is called backscatter only
if nothing that it quotes suggests an honest way past mailguard.
"""

import re
import time
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING

from mailguard.core.addresses import domain_of, original_senders, registered_domain
from mailguard.core.reason import about
from mailguard.core.verdict import CheckResult, RuleCode
from mailguard.filter.checks.check import Check, Mail, Results
from mailguard.message.headers.fields import Field
from mailguard.message.headers.senders import addressees, answered_message_ids, from_addresses, own_message_id
from mailguard.scoring.layer import Layer
from mailguard.store import sent
from mailguard.store.lessons import SENT

if TYPE_CHECKING:
    from mailguard.message.bounces import Bounce

_ROBOTS = ("mailer-daemon", "postmaster")
_QUEUE_SECONDS = 5 * 86400
_TAKEN_BY = re.compile(rb"(?:^|\s)by\s+([\w.-]{1,255})")
_SPF_PASS = re.compile(rb"^\s*pass\b|\bspf=pass\b")
# Mail services sign what they send, and applications and forwarders leave fields of their own.
_BY_ANOTHER_WAY = re.compile(
    rb"dkim-signature|arc-seal|auto-submitted|feedback-id|list-id|resent-.*|x-forwarded-.*|x-sieve.*"
    rb"|x-(?:php|ses|sg|mailgun|mandrill|mc|pm|msys|sfdc|mj|google|gm|ms-exchange)-.*"
)
_OF_AN_APPLICATION = re.compile(
    r"reply|bounce|notif|news|alert|order|shop|store|billing|invoice|receipt|booking|ticket|support|help|form"
    r"|^(?:www|web|app|wordpress|root|system|mailer|service|account|info|contact|hello|sales|crm|marketing)"
)


class BounceCheck(Check):
    name = "bounce"

    def is_enabled(self) -> bool:
        return self.config.people.reply_days > 0

    def run(self, mail: Mail) -> Results:
        sender = mail.envelope.sender
        if sender and not sender.lower().startswith(_ROBOTS):
            return ()
        if SENT not in self.site.snapshot.manifest.layers or mail.envelope.login or not _may_be_bounce(mail):
            return ()
        from mailguard.message.bounces import bounce_in

        if not (bounce := bounce_in(mail.message)):
            return ()
        record = self.site.snapshot.layer(SENT)
        addresses = mail.envelope.recipients or addressees(mail.message.fields)[:1]
        if mail.people is not None:
            addresses = [to for to in addresses if self.config.tenancy.of(to) == mail.tenant]
        return list(dict.fromkeys(filter(None, (self._match(mail, bounce, to, record) for to in addresses))))

    def _match(self, mail: Mail, bounce: "Bounce", recipient: str, record: Layer) -> CheckResult | None:
        address = original_senders(recipient)[-1]
        person = self.config.people.person(address)
        whose = self.config.people.person(recipient) if mail.envelope.recipients else ""
        quoted_id, answered = own_message_id(bounce.quoted), answered_message_ids(mail.message.fields)[-1:]
        message_ids = [quoted_id, *answered] if quoted_id else answered
        if any(record.lookup(sent.bounce_keys(message_id, person)).any() for message_id in message_ids):
            if bounce.is_bare:
                return CheckResult(self.name, "real", about(address), "bounce", RuleCode.BOUNCE, person=whose)
            return CheckResult(self.name, "embellished", about(address), "lean", RuleCode.REPLY, person=whose)
        if not quoted_id or record.lookup(sent.known_keys(message_ids)).any():
            return None
        if not self._would_have_seen(mail, bounce.quoted, address, record):
            return None
        return CheckResult(self.name, "unsent", about(address), "suspect", RuleCode.BACKSCATTER, person=whose)

    def _would_have_seen(self, mail: Mail, quoted: list[Field], address: str, record: Layer) -> bool:
        """Whether the quoted message would be on record, had the site sent it."""
        domain = domain_of(address)
        # Mail that the site only forwarded has another author.
        if domain not in map(domain_of, from_addresses(quoted)):
            return False
        written = _time_of(quoted)
        person = self.config.people.person(address)
        if not record.lookup(sent.watch_keys(domain, written)).any():
            return False
        is_application = _OF_AN_APPLICATION.search(address.rpartition("@")[0])
        if is_application and not record.lookup(sent.watch_keys(person, written)).any():
            return False
        ours = {registered_domain(name) for name in (domain, self.config.server.name.lower())}
        # Our server, under whatever name it has, took the bounce from another.
        hop = mail.message.named.get(b"received", b"").strip().lower()
        topmost = _TAKEN_BY.search(hop) if hop.startswith(b"from ") else None
        if topmost and mail.envelope.arrival != "direct" and not mail.envelope.sees_connection:
            ours.add(registered_domain(topmost[1].decode()))
        return not any(_shows_honest_way(name, value[:2000].lower(), ours) for name, value in quoted)


def _may_be_bounce(mail: Mail) -> bool:
    named = mail.message.named
    return (
        mail.envelope.sender is not None
        or b"x-failed-recipients" in named
        or b"report" in named.get(b"content-type", b"")[:20].lower()
        or b"daemon" in named.get(b"from", b"").lower()
    )


def _shows_honest_way(name: bytes, value: bytes, our_domains: set[str]) -> bool:
    """Our own server's line covers web applications, and bounces that are quicker than the record."""
    if name == b"received":
        return any(registered_domain(host.decode()) in our_domains for host in _TAKEN_BY.findall(value))
    if name in (b"received-spf", b"authentication-results"):
        return bool(_SPF_PASS.search(value))
    return bool(_BY_ANOTHER_WAY.fullmatch(name))


def _time_of(quoted: list[Field]) -> float:
    """Without a date, it may have waited in a queue for as long as servers keep mail."""
    now = time.time()
    try:
        date = parsedate_tz(dict(quoted).get(b"date", b"")[:100].decode())
        return min(max(mktime_tz(date), 0), now) if date else now - _QUEUE_SECONDS
    except (ValueError, OverflowError):
        return now - _QUEUE_SECONDS
