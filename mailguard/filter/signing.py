"""Which mail is signed as the site's own, and which is sealed."""

import logging

from mailguard.authentication.signing.keyring import Keyring
from mailguard.authentication.signing.signer import Signer
from mailguard.authentication.signing.signers import signer_for
from mailguard.config import Config
from mailguard.config.signing import EVERY_LOGIN
from mailguard.core.addresses import canonical_address, domain_of, is_within, parse_ip
from mailguard.core.envelope import UNNAMED_LOGIN, Envelope, Signing
from mailguard.core.safetext import printable
from mailguard.filter.checks.check import Mail
from mailguard.message.headers.authresults import METHODS, header_value
from mailguard.message.headers.received import began_within, login_in
from mailguard.message.headers.senders import from_addresses

log = logging.getLogger(__name__)


def signer_of(mail: Mail, config: Config, keyring: Keyring) -> Signer | None:
    """Raises SigningError."""
    signing = signing_of(mail, config)
    return signer_for(keyring, signing, mail.envelope.id) if signing else None


def signing_of(mail: Mail, config: Config) -> Signing | None:
    if may_be_own(mail.envelope, config) and (domain := _own_domain(mail, config)):
        return Signing(domain)
    if config.signing.seal and mail.envelope.can_sign and (results := _results_to_seal(mail, config)):
        return Signing(config.signing.seal.name, results)
    return None


def may_be_own(envelope: Envelope, config: Config) -> bool:
    """Whether the envelope allows a signature. The header has the last word."""
    signing = config.signing
    if not (signing.domains and envelope.can_sign):
        return False
    if envelope.login or not (signing.networks and envelope.client):
        return bool(envelope.login)
    client = parse_ip(envelope.client)
    return any(client in network.range for network in signing.networks)


def _own_domain(mail: Mail, config: Config) -> str:
    """The one of signing.domains that all its authors are in, if its sender may write as them."""
    fields, networks = mail.header.fields(), config.signing.networks
    authors = from_addresses(fields)
    domains = {config.signing.domain_for(domain_of(author)) for author in authors}
    if len(domains) != 1 or not (domain := min(domains)):
        if any(domains) or not any(map(domain_of, authors)):
            log.warning("id=%s is not signed: its From does not name one domain", mail.envelope.id)
        return ""
    login = mail.envelope.login
    if not login:
        # Filtered, released and forwarded mail comes from our own hosts too.
        if mail.header.may_have(b"x-mailguard"):
            return ""
        if began_within(fields, networks):
            return domain
        if (relayed_login := login_in(fields, networks)) is None:
            log.info("id=%s is not signed: it has been outside signing.networks", mail.envelope.id)
            return ""
        login = relayed_login or UNNAMED_LOGIN
    if all(_may_use(login, author, config) for author in authors):
        return domain
    log.warning(
        "id=%s is not signed: the login %s may not use <%s>, see signing.logins",
        mail.envelope.id,
        printable(login, 320),
        printable(", ".join(authors), 320),
    )
    return ""


def _may_use(login: str, author: str, config: Config) -> bool:
    signing, tenancy, person = config.signing, config.tenancy, config.people.person(login)
    if config.people.person(author) == person:
        return True
    names = {canonical_address(login), person}
    usable = [domain for domain in map(domain_of, names) if domain]
    for name in (*names, *[f"@{domain}" for domain in usable]):
        usable += signing.granted.get(name, ())
    wanted = domain_of(author)
    tenant = tenancy.of_domain(wanted)
    # A system account belongs to its tenant, or to the site's only domain. Among several, it is anybody's.
    is_bare = login != UNNAMED_LOGIN and not any(map(domain_of, names))
    if (
        is_bare
        and tenancy.of_person(person) == tenant
        and (tenant or (not usable and len(signing.names) == 1))
    ):
        return True
    # A subdomain that is listed by itself, or is another tenant's, is somebody else's.
    return any(
        is_within(wanted, domain)
        and signing.domain_for(domain) == signing.domain_for(wanted)
        and tenancy.of_domain(domain) == tenant
        for domain in (*usable, *signing.granted.get(EVERY_LOGIN, ()))
    )


def _results_to_seal(mail: Mail, config: Config) -> str:
    """Empty unless it was judged on its way in. A chain that does not pass gains nothing by a seal."""
    if "release" in mail.results or not mail.origin or mail.origin.is_ours:
        return ""
    found = [
        result for method in METHODS for result in mail.results.get(method, ()) if result.check == method
    ]
    chain = [result.outcome for result in found if result.check == "arc"]
    has_chain = mail.header.may_have(b"arc-seal", b"arc-message-signature", b"arc-authentication-results")
    if not found or (has_chain and chain != ["pass"]):
        return ""
    return header_value(config.server.name, found)
