"""What may be presumed of a message, from its envelope and the checks. The score has no part in it."""

import re
from ipaddress import ip_network

from mailguard.authentication.sender import NOBODY, with_sender
from mailguard.config import Config
from mailguard.core.addresses import domain_of, original_senders, without_detail
from mailguard.core.verdict import RuleCode
from mailguard.filter.checks.author import authenticated_author
from mailguard.filter.checks.check import Mail
from mailguard.filter.checks.origin import Origin, origin_of
from mailguard.filter.checks.report import is_among, own_domains
from mailguard.learning.training.autolearn.learner import Presumption
from mailguard.learning.training.correspondents import is_automatic
from mailguard.learning.training.intake import Material
from mailguard.message.features.headers import RESULT_PREFIX, Passage
from mailguard.message.headers.senders import addressees
from mailguard.store.presumed import CHECKS, CORRESPONDENT, TRAP

_VOUCHING_EFFECTS = "release", "allow", "exempt", "no-reject"
_VOUCHING_RULES = RuleCode.GOOD_SENDER, RuleCode.REPLY
_FOR_ALL_TENANTS = RuleCode.DMARC, RuleCode.LISTED_CLIENT, RuleCode.LISTED_DOMAIN
# Lists and forwarders break authentication for honest mail, and anybody can sign a trap up to a list.
_PASSED_ON = (b"list-id", b"list-post", b"mailing-list", b"resent-from", b"x-forwarded-for")
_CLAIMED_NAMES = (b"from", b"sender", b"reply-to")
_LABEL = rb"[\w.+=-]"


def teacher_of(mail: Mail, config: Config) -> str:
    """The teacher of the lesson that may be presumed of the message. Empty if none may."""
    if mail.parts or not (mail.results or config.learning.traps):
        return ""
    results, recipients, traps = mail.all_results(), mail.envelope.recipients, config.learning.traps
    rules = {result.rule for result in results}
    to_traps = bool(traps and recipients) and all(is_among(address, traps, config) for address in recipients)
    effects = {result.effect for result in results}
    if not (to_traps or "suspect" in effects or RuleCode.CORRESPONDENT in rules):
        return ""
    if RuleCode.DMARC_REPORT in rules:
        return ""
    if RuleCode.SUBSCRIPTION_BOMB in rules:
        # Its words are those of the confirmations that people ask for.
        return ""
    origin = origin_of(mail, config)
    if origin.is_ours or "deny" in effects or "report" in mail.results or _is_bounce(mail, origin):
        return ""
    if RuleCode.CORRESPONDENT in rules:
        is_doubtful = to_traps or effects & {"suspect", "sign"} or RuleCode.BAD_SENDER in rules
        return "" if is_doubtful or is_automatic(mail.message.fields) else CORRESPONDENT
    is_known = any(result.outcome == "known" for result in mail.results.get("reputation", ()))
    is_vouched_for = effects.intersection(_VOUCHING_EFFECTS) or rules.intersection(_VOUCHING_RULES)
    if is_known or is_vouched_for or any(name in mail.message.named for name in _PASSED_ON):
        return ""
    if to_traps and not _names_a_user(mail, config):
        return TRAP
    return CHECKS if "suspect" in effects and not _was_forwarded(mail, origin) else ""


def presumption_of(mail: Mail, passages: list[Passage], teacher: str, config: Config) -> Presumption:
    digest = mail.message.digest
    if teacher == CORRESPONDENT:
        author = without_detail(authenticated_author(mail))
        material = Material(digest, with_sender(passages, NOBODY))
        return Presumption(material, "ham", teacher, (author,), (_parent(domain_of(author)),), mail.tenant)
    material = Material(digest, _without_circular(mail, passages, config))
    # What DMARC and the DNS lists say is no tenant's doing, so it may teach the site.
    is_sites = teacher == CHECKS and any(found.rule in _FOR_ALL_TENANTS for found in mail.all_results())
    names = _names_of_sender(mail, origin_of(mail, config))
    return Presumption(material, "spam", teacher, names, tenant="" if is_sites else mail.tenant)


def _is_bounce(mail: Mail, origin: Origin) -> bool:
    """A bounce or an automatic reply. Spam in a trap's name brings these to it from honest servers."""
    named, senders = mail.message.named, (origin.sender, mail.envelope.sender)
    return (
        "" in senders
        or named.get(b"auto-submitted", b"").strip().lower().startswith(b"auto-replied")
        or b"multipart/report" in named.get(b"content-type", b"").lower()
        or any(author.lower().startswith("mailer-daemon@") for author in mail.message.authors)
    )


def _was_forwarded(mail: Mail, origin: Origin) -> bool:
    is_rewritten = any(address.startswith("srs") for address in original_senders(origin.sender or "")[:-1])
    return is_rewritten or b"arc-seal" in mail.message.named


def _names_a_user(mail: Mail, config: Config) -> bool:
    """The mail server may hand over a trap's copy apart from those of the other recipients."""
    traps = config.learning.traps
    ours = own_domains(config) | {domain_of(trap.address) for trap in traps}
    named = addressees(mail.message.fields)
    return any(domain_of(address) in ours and not is_among(address, traps, config) for address in named)


def _without_circular(mail: Mail, passages: list[Passage], config: Config) -> list[Passage]:
    """The passages less what chose the label (the checks, the trap's name) and a forger's victim."""
    left_out = () if authenticated_author(mail) else _CLAIMED_NAMES
    kept = [
        passage
        for passage in passages
        if passage[0] not in left_out and not passage[0].startswith(RESULT_PREFIX)
    ]
    if not config.learning.traps:
        return kept
    names = b"|".join(re.escape(trap.address.rpartition("@")[0].encode()) for trap in config.learning.traps)
    trap_name = re.compile(rb"(?i)(?<!%b)(?:%b)(?=[@+])" % (_LABEL, names))
    return [(place, trap_name.sub(b"", text)) for place, text in kept]


def _names_of_sender(mail: Mail, origin: Origin) -> tuple[str, ...]:
    """Addresses, subdomains and neighbouring IP addresses cost a stranger nothing."""
    addresses = (origin.sender or mail.envelope.sender or "", *mail.message.authors[:1])
    names = {_parent(domain_of(address)) for address in addresses} - {""}
    if ip := origin.ip:
        names.add(str(ip_network((ip, 24 if ip.version == 4 else 48), strict=False)))
    return tuple(sorted(names)) or ("nobody",)


def _parent(domain: str) -> str:
    """Domains under the likes of co.uk share one cap, which only slows learning."""
    return ".".join(domain.split(".")[-2:])
