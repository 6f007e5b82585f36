"""Each resolver, and each DNS list by the tests of RFC 5782."""

import asyncio
import logging
from collections.abc import Iterator

from mailguard.authentication.dns import DnsError, Resolver, lists
from mailguard.authentication.dns.servers import Server, find_servers
from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.services.dns_lists import configured_lists

# A resolver must ask others for this name. That it does not exist is as good an answer as any.
_PROBE = "example.com"
_MEND_RESOLVER = (
    "start that resolver and let this host ask it, or name one that works in dns.servers; "
    "without one, mail waits for dns.timeout_seconds and is judged on its words alone"
)


def check_dns(config: Config) -> Iterator[Finding]:
    checks = config.checks
    if checks.authenticates or checks.client_lists or checks.domain_lists:
        # The findings repeat whatever a list's test would log.
        logging.getLogger(lists.__name__).setLevel(logging.ERROR)
        yield from asyncio.run(_examine(config))


async def _examine(config: Config) -> list[Finding]:
    try:
        addresses = list(map(_written, find_servers([str(server) for server in config.dns.servers])))
    except MailguardError as error:
        return [Finding("resolver", str(error), "correct dns.servers, or $MAILGUARD_DNS_SERVERS")]
    seconds = config.dns.timeout_seconds
    findings = await asyncio.gather(*(_probe(address, seconds) for address in addresses))
    has_resolver = not all(finding.remedy for finding in findings)
    resolver, dns_lists = Resolver(addresses), configured_lists(config)
    await asyncio.gather(*(dns_list.test(resolver, seconds) for dns_list in dns_lists))
    resolver.close()
    return findings + [_list_finding(dns_list, has_resolver) for dns_list in dns_lists]


def _written(server: Server) -> str:
    host, port, *more = server.address
    scope = f"%{more[1]}" if more and more[1] else ""
    return f"[{host}{scope}]:{port}" if more else f"{host}:{port}"


async def _probe(address: str, seconds: float) -> Finding:
    resolver = Resolver([address])
    try:
        await resolver.lookups(seconds, 1).txt(_PROBE)
    except DnsError as error:
        return Finding("resolver", f"{address} could not look up {_PROBE}: {error}", _MEND_RESOLVER)
    finally:
        resolver.close()
    return Finding("resolver", f"{address} answers")


def _list_finding(dns_list: lists.DnsList, has_resolver: bool) -> Finding:
    topic = f"list {dns_list.name}"
    if dns_list.health.state == "working":
        return Finding(topic, f"it passes the tests for a list of {dns_list.kind}")
    setting = "checks.client_lists" if dns_list.kind == "addresses" else "checks.domain_lists"
    remedy = (
        f"check its spelling, its key if it has one, and that it lists {dns_list.kind}; ask it through a "
        f"resolver of your own, within its terms (see `mailguard setup lists`); or take it out of {setting}"
    )
    fact = f"it is set aside: {dns_list.health.reason}"
    return Finding(topic, fact, remedy if has_resolver else "mend the resolver first")
