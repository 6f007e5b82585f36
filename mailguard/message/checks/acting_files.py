"""Attached pages that ask for a password or run a script, and programs that pose as documents."""

from mailguard.core.addresses import domain_of, registered_domain
from mailguard.core.codes import SIGNS
from mailguard.core.reason import because
from mailguard.core.signs import sign
from mailguard.core.verdict import CheckResult
from mailguard.message.attachments.reading import files_of
from mailguard.message.parsed import ParsedMessage

_SECURE_MAIL_SERVICES = (
    "cisco.com", "voltage.com", "pphosted.com", "proofpoint.com", "office365.com", "zixcorp.com",
    "zixmail.net", "zixmessagecenter.com", "echoworx.net", "trendmicro.com", "seppmail.cloud", "sophos.com",
)  # fmt: skip


def check(message: ParsedMessage) -> list[CheckResult]:
    if not message.content.files:
        return []
    found: dict[str, CheckResult] = {}
    for file in files_of(message).attachments():
        act, sealed_for = file.conduct
        if act in SIGNS and act not in found and not (sealed_for and _opens_secure_mail(sealed_for, message)):
            found[act] = sign(
                act, because("quoted", file.name[-80:]) if file.name else because("unnamed-file")
            )
    return list(found.values())


def _opens_secure_mail(host: str, message: ParsedMessage) -> bool:
    senders = [registered_domain(domain_of(author)) for author in message.authors[:1]]
    return registered_domain(host) in (*senders, *_SECURE_MAIL_SERVICES)
