"""One message through the daemon's network checks, with the working kept."""

from typing import NamedTuple, get_args

from msgspec.structs import replace

from mailguard.authentication.dkim import MAX_SIGNATURES
from mailguard.authentication.dns.trace import Step, Trace
from mailguard.authentication.tags import DkimWord
from mailguard.config import Config
from mailguard.core.addresses import parse_ip
from mailguard.core.envelope import Envelope
from mailguard.core.reason import Reason, because
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks.check import Mail
from mailguard.filter.checks.origin import Origin, is_private, origin_of
from mailguard.filter.engine import Engine
from mailguard.filter.network_checks import check_now
from mailguard.message.headers.authresults import NO_ANSWER
from mailguard.message.headers.received import outside_hop

METHODS = ("spf", "dkim", "dmarc", "arc")
_BEST_SIGNATURE_FIRST = get_args(DkimWord)
_WORST_AUTHOR_FIRST = ("fail", "temperror", "permerror", "none", "pass")


class Verification(NamedTuple):
    origin: Origin
    authors: list[str]
    notes: list[str]
    """What was taken from the message, or left out."""
    results: list[CheckResult]
    """Each of METHODS has at least one."""
    lookups: list[Step]

    def word(self, method: str) -> str:
        """One of RFC 8601's."""
        outcomes = [result.outcome for result in self.results if result.check == method]
        words = ["temperror" if outcome in NO_ANSWER else outcome for outcome in outcomes]
        order = {"dkim": _BEST_SIGNATURE_FIRST, "dmarc": _WORST_AUTHOR_FIRST}.get(method, ())
        return next((word for word in order if word in words), words[0])


def verify(config: Config, raw: bytes, client: str, helo: str, sender: str | None) -> Verification:
    engine = Engine(replace(config, checks=replace(config.checks, authentication=True)))
    trace, notes = Trace(), list[str]()
    mail = Mail(Envelope(client=client, helo=helo, sender=sender), raw, dns_trace=trace)
    engine.parse(mail)
    if client:
        origin = Origin(parse_ip(client), helo, _likely_sender(mail, notes) if sender is None else sender)
    else:
        origin = origin_of(mail, config)
        origin = origin._replace(helo=helo or origin.helo)
        if origin.ip:
            notes.append("The client is the first one outside your site in the Received lines.")
    mail.stated_origin = origin
    check_now(engine, [mail])
    if (signatures := sum(name == b"dkim-signature" for name, _ in mail.message.fields)) > MAX_SIGNATURES:
        notes.append(f"Only {MAX_SIGNATURES} of its {signatures} signatures are checked.")
    results = mail.all_results()
    reasons = {
        "spf": because("spf-no-sender")
        if origin.ip
        else because("spf-no-client", _why_no_client(mail, config)),
        "dkim": because("dkim-unsigned"),
        "dmarc": because("dmarc-needs-spf" if mail.message.authors else "dmarc-no-author"),
        "arc": because("arc-unsealed"),
    }
    ran = {result.check for result in results}
    if "dmarc" not in ran and any(
        result.outcome in NO_ANSWER for result in results if result.check in ("spf", "dkim")
    ):
        results.append(CheckResult("dmarc", "temperror", because("dmarc-needs-answers")))
        ran.add("dmarc")
    results += [CheckResult(method, "none", reasons[method]) for method in METHODS if method not in ran]
    results.sort(key=lambda result: METHODS.index(result.check) if result.check in METHODS else len(METHODS))
    return Verification(origin, list(mail.message.authors), notes, results, list(trace))


def _likely_sender(mail: Mail, notes: list[str]) -> str | None:
    """Whoever names a client wants SPF's answer for it, so a stand-in is taken, and named."""
    paths = (value for name, value in mail.message.fields if name == b"return-path")
    if (path := next(paths, None)) is not None:
        notes.append("With no --sender, SPF is checked for the address in Return-Path.")
        return path.decode(errors="replace").strip().removeprefix("<").removesuffix(">")
    if mail.message.authors:
        notes.append("With no --sender or Return-Path, SPF is checked for the address in From.")
        return mail.message.authors[0]
    if mail.envelope.helo:
        notes.append("With no sender to be found, SPF is checked for the HELO name.")
        return ""
    return None


def _why_no_client(mail: Mail, config: Config) -> Reason:
    hop = outside_hop(mail.message.fields, config.server.trusted_networks)
    if not hop or not hop.ip:
        return because("hop-unclear" if hop else "hop-missing")
    if hop.logged_in:
        return because("hop-logged-in")
    return because("hop-private" if is_private(hop.ip) else "hop-foreign", str(hop.ip))
