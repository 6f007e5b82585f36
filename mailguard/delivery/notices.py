"""Messages that mailguard writes itself. They are neither filtered nor learned."""

import asyncio
import re
from email.message import EmailMessage
from email.policy import SMTP, SMTPUTF8
from email.utils import formatdate
from typing import NamedTuple

from mailguard.authentication.signing.keyring import Keyring
from mailguard.authentication.signing.signers import SigningError, signer_for
from mailguard.config import Config
from mailguard.core.addresses import domain_of, readable
from mailguard.core.envelope import Signing, new_id
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.verdict import NOTICE
from mailguard.delivery.passes import apply_with_pass
from mailguard.delivery.reply import Reply
from mailguard.delivery.submit import submit
from mailguard.delivery.transaction import Address
from mailguard.languages.reader import Reader
from mailguard.message.headers.edits import HeaderEdits
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import edits_for
from mailguard.message.headers.senders import from_addresses


class NoticeError(MailguardError):
    """The next hop did not take the notice."""

    def __init__(self, problem: str, reply: Reply | None = None) -> None:
        super().__init__(problem)
        self.reply = reply

    @property
    def is_worth_retrying(self) -> bool:
        return bool(self.reply and self.reply.temporary and not self.reply.in_doubt)


class Enclosure(NamedTuple):
    name: str
    media_type: str
    content: bytes


def postmaster(config: Config) -> str:
    """With no domain configured, plain `postmaster`, which every SMTP server must take (RFC 5321, 4.5.1)."""
    if config.server.postmaster:
        return config.server.postmaster
    domains = (*config.server.local_domains, *config.protect.domains)
    return f"postmaster@{domains[0].name}" if domains else "postmaster"


def organisation_of(config: Config, address: str) -> str:
    """In whose name this person is written to."""
    tenant = config.tenants.get(config.tenancy.of(address))
    named = (tenant and tenant.organisation) or config.self_service.organisation
    return named or readable(address).rpartition("@")[2]


def filter_name(config: Config, address: str, reader: Reader) -> str:
    return reader.gettext("%(organisation)s spam filter", organisation=organisation_of(config, address))


def send_notice(
    config: Config,
    recipient: str,
    subject: str,
    text: str,
    html: str = "",
    enclosure: Enclosure | None = None,
    leaves: bool = False,
    author_name: str = "mailguard",
) -> None:
    """Blocks until the next hop has it. The envelope's sender is null, so that nothing answers or bounces.

    A notice that `leaves` the site gets none of our marks.
    """
    if not recipient.isprintable() or any(sign in recipient for sign in "<>"):
        raise NoticeError(f"<{printable(recipient)}> is not an address to send to")
    mail_id = new_id()
    raw = _composed(config, mail_id, author_name, recipient, subject, text, html, enclosure)
    edits = signed_as_author(config, edits_for(Header(raw), NOTICE._replace(leaves=leaves), mail_id), mail_id)
    head, rest = apply_with_pass(config, "notice", edits, [recipient], leaves=leaves)
    sender = Address("", () if raw.isascii() else ("SMTPUTF8",))
    [reply] = asyncio.run(submit(config, sender, [Address(recipient)], head, rest))
    if not reply.accepted:
        raise NoticeError(
            f"the next hop did not take a message for <{recipient}>: {printable(str(reply))}", reply
        )


def signed_as_author(config: Config, edits: HeaderEdits, mail_id: str) -> HeaderEdits:
    """For a message that mailguard wrote. It is signed if its From domain is one of signing.domains."""
    if not (domain := config.signing.domain_for(domain_of(from_addresses(edits.header.fields())[0]))):
        return edits
    try:
        signer = signer_for(Keyring(config), Signing(domain), mail_id)
    except SigningError as error:
        raise NoticeError(str(error), Reply(451, "4.3.5 Cannot sign the message")) from None
    return signer.signed(edits) if signer else edits


def _composed(
    config: Config,
    mail_id: str,
    author_name: str,
    recipient: str,
    subject: str,
    text: str,
    html: str,
    enclosure: Enclosure | None,
) -> bytes:
    host = config.server.name
    author, reader = (name if "@" in name else f"{name}@{host}" for name in (postmaster(config), recipient))
    message = EmailMessage((SMTP if (author + reader).isascii() else SMTPUTF8).clone(cte_type="7bit"))
    # The library loses a long name's quotes when it folds it, so the name has nothing that needs them.
    name = " ".join(re.sub(r'[][()<>@,;:"\\]|=\?', " ", author_name).split())
    message["From"] = f'"{name}" <{author}>'
    message["To"] = reader
    # The library would decode an encoded word, and whatever line ends it hides.
    subject = subject.replace("\xa0", " ").replace("\u202f", " ")  # French has no-break spaces.
    message["Subject"] = printable(subject, 900 if enclosure else 200).replace("=?", "= ?")
    message["Date"] = formatdate(localtime=True)
    message["Message-ID"] = f"<{mail_id}@{host}>"
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(text, cte="quoted-printable")
    if html:
        message.add_alternative(html, subtype="html", cte="quoted-printable")
    if enclosure:
        message.add_attachment(enclosure.content, *enclosure.media_type.split("/"), filename=enclosure.name)
        # Programs read these, and few can join a file's name or a subject that was folded in pieces.
        return message.as_bytes(policy=message.policy.clone(max_line_length=998))
    return bytes(message)
