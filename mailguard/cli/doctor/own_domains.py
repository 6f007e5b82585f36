"""Each of the site's domains as a receiver sees it: SPF, DKIM keys and DMARC."""

import asyncio
import contextlib
import re
import time
from collections.abc import Iterator

from mailguard.authentication.dmarc import check_dmarc
from mailguard.authentication.dmarc_record import select_record
from mailguard.authentication.dns import DnsError, Lookups, Resolver
from mailguard.authentication.signing.keyring import read_keyring
from mailguard.authentication.signing.publication import Sighting
from mailguard.authentication.spf import MAX_DNS_TERMS, check_spf
from mailguard.cli.dkim.wording import standing, zone_line
from mailguard.cli.doctor.finding import Finding
from mailguard.cli.doctor.spf_audit import addresses_of, audit_spf
from mailguard.config import Config
from mailguard.core.addresses import domain_of, is_host_name, registered_domain
from mailguard.core.errors import MailguardError
from mailguard.store.db.database import UnreachableError
from mailguard.store.dkim_keys.lifecycle import KeyEntry
from mailguard.store.dkim_keys.table import known_keys
from mailguard.store.dkim_keys.watch import survey

_MOST_QUERIES, _DOMAINS_AT_ONCE, _LEAST_TIMEOUT_SECONDS = 1000, 20, 5
_MEND_DNS = "check the resolver and the domain's name servers, and run this again"


def check_keys(config: Config) -> Iterator[Finding]:
    if not config.signing.domains:
        return
    try:
        keys = [key for key in known_keys(config) if key.domain in config.signing.names]
    except UnreachableError:
        return  # The store's finding says so.
    except (MailguardError, OSError) as error:
        remedy = "run `mailguard restore FILE`; or move the database away, which loses no key that is in use"
        yield Finding("DKIM keys", str(error), remedy)
        return
    try:
        read_keyring(config.state_dir)
        sightings = survey(config, keys).sightings
    except (MailguardError, OSError) as error:
        yield Finding("DKIM keys", str(error), "check dns.servers, and run `mailguard dkim status`")
        return
    for domain in sorted(config.signing.names - {key.domain for key in keys}):
        fact = "it has no keys, so its mail is not signed"
        yield Finding(f"DKIM of {domain}", fact, f"run `mailguard dkim keygen {domain}`, or `dkim import`")
    for key in keys:
        yield _key_finding(key, sightings[key.name])


def _key_finding(key: KeyEntry, sighting: Sighting) -> Finding:
    topic, fact = f"DKIM of {key.domain}", f"{key.selector}: {standing(key)} {sighting.detail}"
    record = zone_line(key.name, key.record)
    if key.retired_at:
        return Finding(topic, fact)
    if sighting.outcome == "unanswered":
        return Finding(topic, fact, _MEND_DNS)
    if sighting.outcome != "shown":
        return Finding(topic, fact, "publish this as the only record of its name", record)
    if sighting.is_testing:
        return Finding(topic, f"{fact} It has t=y, so receivers ignore the signature.", "replace it", record)
    if key.state(time.time()) == "waiting":
        return Finding(topic, f"{key.selector}: {sighting.detail} The daemon will put it to use.")
    return Finding(topic, fact)


def check_policies(config: Config) -> Iterator[Finding]:
    """A domain that is not signed here may send no mail, or be private. Only a broken record fails it."""
    others = (*config.protect.domains, *config.server.local_domains) if config.checks.authenticates else ()
    domains = sorted(filter(is_host_name, config.signing.names | {domain.name for domain in others}))
    seconds = max(config.dns.timeout_seconds, _LEAST_TIMEOUT_SECONDS)

    async def examine(resolver: Resolver, turns: asyncio.Semaphore, domain: str) -> list[Finding]:
        findings = []
        for name, check in (("SPF", _spf), ("DMARC", _dmarc)):
            topic = f"{name} of {domain}"
            try:
                async with turns:
                    findings.append(await check(config, resolver.lookups(seconds, _MOST_QUERIES), domain))
            except DnsError as error:
                if domain in config.signing.names:
                    findings.append(Finding(topic, f"it could not be looked up: {error}", _MEND_DNS))
        return findings

    async def examine_all(resolver: Resolver) -> list[list[Finding]]:
        turns = asyncio.Semaphore(_DOMAINS_AT_ONCE)
        with contextlib.closing(resolver):
            return await asyncio.gather(*(examine(resolver, turns, domain) for domain in domains))

    if domains:
        try:
            resolver = Resolver([str(server) for server in config.dns.servers])
        except MailguardError as error:
            yield Finding("own domains", str(error), "correct dns.servers, or $MAILGUARD_DNS_SERVERS")
            return
        for findings in asyncio.run(examine_all(resolver)):
            yield from findings


def _absent(config: Config, domain: str, topic: str, remedy: str, record: str) -> Finding:
    if domain in config.signing.names:
        return Finding(topic, "it has no record", remedy, record)
    return Finding(topic, f"it has no record. If the domain sends mail, {remedy}", "", record)


async def _spf(config: Config, lookups: Lookups, domain: str) -> Finding:
    topic = f"SPF of {domain}"
    if not (audit := await audit_spf(lookups, domain)):
        sender = "mx" if any(await lookups.mx(domain)) else "a"
        if is_host_name(config.server.name) and await lookups.a(config.server.name):
            sender = f"{'mx ' * (sender == 'mx')}a:{config.server.name}"
        remedy = "publish this, adding any other server that sends its mail"
        return _absent(config, domain, topic, remedy, zone_line(domain, f"v=spf1 {sender} ~all"))
    if not audit.faults:
        fact = f"it is valid, and needs {audit.lookups} of {MAX_DNS_TERMS} DNS look-ups"
        if domain in config.signing.names and (terms := await _terms_for_this_host(config, lookups, domain)):
            # No problem, since mail may leave by a relay.
            fact += f". It does not allow {config.server.name}: if mail leaves from there, publish this"
            return Finding(
                topic, fact, "", zone_line(domain, audit.mended.replace("spf1", f"spf1 {terms}", 1))
            )
        return Finding(topic, fact)
    fact = "; ".join(audit.faults)
    if not audit.mended:
        return Finding(topic, fact, "take out the senders that you no longer use, or give some a subdomain")
    remedy = "; ".join(["publish this as its only SPF record", *audit.advice])
    return Finding(topic, fact, remedy, zone_line(domain, audit.mended))


async def _terms_for_this_host(config: Config, lookups: Lookups, domain: str) -> str:
    """For those of its addresses that SPF turns down."""
    terms, host = [], config.server.name
    with contextlib.suppress(DnsError):
        for address in await addresses_of(lookups, host) if is_host_name(host) else ():
            spf = await check_spf(lookups, address, f"postmaster@{domain}", host)
            if spf.result in ("fail", "softfail", "neutral") and not address.is_loopback:
                terms.append(f"ip{address.version}:{address}")
    return " ".join(terms)


async def _dmarc(config: Config, lookups: Lookups, domain: str) -> Finding:
    topic, name = f"DMARC of {domain}", f"_dmarc.{domain}"
    texts = [text for text in await lookups.txt(name) if b"dmarc" in text.lower()]
    result = await check_dmarc(lookups, domain, "none", "", ())
    if result.result == "temperror":
        raise DnsError(str(result.reason))
    record = select_record(texts)
    if not result.policy or (texts and not record):
        # Of several records, or of one that is mistyped, what its owner meant is kept where it can be read.
        meant = next((text for text in texts if (read := select_record([text])) and read.is_usable), b"")
        value = meant.decode() if meant.isascii() and meant.decode().isprintable() else ""
        reports = config.dmarc.report_address
        value = value or "v=DMARC1; p=none" + (f"; rua=mailto:{reports.address}" if reports else "")
        if not texts and result.result == "none":
            return _absent(config, domain, topic, "publish this", zone_line(name, value))
        fault = "it has several records" if len(texts) > 1 else "its record is malformed"
        remedy = "publish this as the only record of its name"
        return Finding(topic, f"{fault}, so receivers find no policy there", remedy, zone_line(name, value))
    fact = f"its policy is {result.policy}"
    for uri in record.rua if record and domain in config.signing.names else ():
        receiver = domain_of(re.split("[!?]", uri)[0])
        if is_host_name(receiver) and registered_domain(receiver) != registered_domain(domain):
            consent = f"{domain}._report._dmarc.{receiver}"
            if not any(select_record([text]) for text in await lookups.txt(consent)):
                fact += f", but no reports are sent to {receiver} until that domain agrees"
                return Finding(topic, fact, f"have {receiver} publish this", zone_line(consent, "v=DMARC1"))
    return Finding(topic, fact)
