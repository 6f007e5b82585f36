"""What `doctor` says of the site's domains, and that the records it prints mend them."""

import asyncio
import contextlib
import shlex
from ipaddress import ip_address

import pytest

from mailguard.authentication.dns import Resolver
from mailguard.authentication.spf import check_spf
from mailguard.cli.doctor.own_domains import check_keys, check_policies
from mailguard.store.dkim_keys.table import update_keyring
from tests.support.dns import DnsServer, txt
from tests.support.site import Site
from tests.support.site_keys import give_keys

DOMAIN, DMARC = "example.org", "_dmarc.example.org"
OTHERS = {f"n{n}.example": txt(f"v=spf1 ip4:198.51.100.{n} ~all") for n in range(12)}
OTHERS["mx.example.org"] = "A 192.0.2.1"
OTHERS["deep.example"] = txt("v=spf1 " + " ".join(f"include:n{n}.example" for n in range(9)) + " -all")


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.published = {name: [value] for name, value in give_keys(site.state, DOMAIN).items()}
    site.published |= {DOMAIN: ["v=spf1 mx -all"], DMARC: ["v=DMARC1; p=none"]}
    update_keyring(site.config)
    return site


@contextlib.contextmanager
def serving(site, **options):
    zone = {name: list(map(txt, values)) for name, values in site.published.items()}
    zone[DOMAIN].append("MX 10 mx.example.org.")
    with DnsServer(zone | OTHERS, **options) as server:
        yield server


def findings(site, failing=(), **settings):
    with serving(site, failing=failing) as server:
        site.configure(**{"signing": {"domains": [DOMAIN]}, "dns": {"servers": [server.address]}} | settings)
        return [*check_keys(site.config), *check_policies(site.config)]


def mend(site, complaint, **settings):
    [problem] = [finding for finding in findings(site, **settings) if finding.remedy]
    assert complaint in problem.fact
    name, _, _, *strings = shlex.split(problem.record)
    site.published[name.removesuffix(".")] = [value := "".join(strings)]
    assert not [finding for finding in findings(site, **settings) if finding.remedy]
    return value


def test_a_correct_site_passes_and_so_do_its_domains_that_send_nothing(site):
    site.published[DOMAIN] = ["v=spf1 include:deep.example -all", "site-verification=1"]
    found = findings(site, protect={"domains": ["parked.example"]})
    assert len(found) == 6
    assert not [finding for finding in found if finding.remedy]
    assert any("needs 10 of 10" in finding.fact for finding in found)


def test_a_host_that_spf_turns_down_is_pointed_out(site):
    assert not any(finding.record for finding in findings(site, server={"hostname": "mx.example.org"}))
    site.published[DOMAIN] = ["v=spf1 include:n1.example -all"]
    [found] = [f for f in findings(site, server={"hostname": "mx.example.org"}) if f.record or f.remedy]
    assert (found.remedy, shlex.split(found.record)[3]) == (
        "",
        "v=spf1 ip4:192.0.2.1 include:n1.example -all",
    )


def test_an_outage_is_not_taken_for_missing_records(site):
    found = findings(site, failing=[DOMAIN])
    assert [(bool(finding.remedy), finding.record) for finding in found] == [(True, "")] * 4


@pytest.mark.parametrize(
    ("records", "complaint", "sender"),
    [
        ([], "no record", "192.0.2.1"),
        (["v=spf1 mx -all", "v=spf1 include:n1.example -all"], "2 records", "198.51.100.1"),
        (["v=spf1 ip4:1.2.3 mx -all"], "invalid term ip4:1.2.3", "192.0.2.1"),
        (["v=spf1 mx +all"], "anybody", "192.0.2.1"),
        (["v=spf1 include:gone.example mx -all"], "gone.example, which has no SPF", "192.0.2.1"),
        (["v=spf1 include:example.org mx -all"], "loop", "192.0.2.1"),
        (["v=spf1 a:a.example a:b.example a:c.example mx -all"], "find nothing", "192.0.2.1"),
        (["v=spf1 mx include:deep.example include:n11.example -all"], "needs 12", "198.51.100.11"),
        (["v=spf1 mx redirect=deep.example"], "needs 11", "198.51.100.8"),
    ],
)
def test_the_spf_record_that_is_printed_lets_the_senders_pass(site, records, complaint, sender):
    site.published[DOMAIN] = records
    mend(site, complaint)

    async def result(address, client):
        with contextlib.closing(Resolver([address])) as resolver:
            return (await check_spf(resolver.lookups(5, 200), ip_address(client), f"a@{DOMAIN}", "")).result

    with serving(site) as server:
        assert asyncio.run(result(server.address, sender)) == "pass"
        assert asyncio.run(result(server.address, "203.0.113.9")) in ("fail", "softfail")


@pytest.mark.parametrize(
    ("name", "records", "complaint"),
    [
        ("rsa._domainkey.example.org", [], "does not show"),
        ("ed25519._domainkey.example.org", ["v=DKIM1; p="], "revoked"),
        (DMARC, [], "no record"),
        (DMARC, ["v=DMARC1; p=rejct"], "malformed"),
        (DMARC, ["p=reject; v=DMARC1"], "malformed"),
        (DMARC, ["v=DMARC1; p=reject", "v=DMARC1; p=none"], "several"),
    ],
)
def test_the_dkim_and_dmarc_records_that_are_printed_mend_them(site, name, records, complaint):
    site.published[name] = records
    mend(site, complaint)


def test_a_new_dmarc_record_asks_for_reports(site):
    del site.published[DMARC]
    value = mend(site, "no record", dmarc={"report_address": "dmarc@example.org"})
    assert value == "v=DMARC1; p=none; rua=mailto:dmarc@example.org"


def test_reports_to_another_domain_need_its_consent(site):
    site.published[DMARC] = ["v=DMARC1; p=none; rua=mailto:dmarc@example.net"]
    assert mend(site, "agrees") == "v=DMARC1"
