"""Reading aggregate reports as they are really sent, and finding where ours may go."""

import asyncio
import codecs
import contextlib
import gzip
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailguard.authentication.dns import DnsError, Resolver
from mailguard.authentication.reports import reading
from mailguard.authentication.reports.aggregate import Proof, Row
from mailguard.authentication.reports.destinations import MAX_QUERIES, destinations_of
from mailguard.authentication.reports.enclosed import enclosed_reports
from mailguard.authentication.reports.reading import BadReportError, read_report
from mailguard.message.parsed import ParsedMessage
from tests.support.dmarc_reports import gzipped_mail, mailed, record, report, zipped
from tests.support.dns import DnsServer, txt

XML = report()
ROW = Row(
    "192.0.2.1",
    "example.org",
    True,
    True,
    "none",
    "",
    (Proof("example.org", "pass", "one"),),
    Proof("example.org", "pass"),
)
NOTE = '<p>This is a report. <a href="https://privacy.big.example/">Privacy</a></p>'

MESSAGES = {
    "a zip alone": mailed(zipped(XML), "application/zip", "big.example!example.org!1!2.zip"),
    "a gzip and a page": gzipped_mail(XML, note=NOTE),
    "a line end after the gzip": mailed(gzip.compress(XML) + b"\r\n"),
    "an odd type": mailed(zipped(XML), "application/x-zip-compressed", "r.ZIP", "A report."),
    "a wrong type": mailed(gzip.compress(XML), "application/octet-stream", "r.zip"),
    "a gzip called text": mailed(gzip.compress(XML), "text/xml", "r.xml.gz"),
    "bare": mailed(report(*[record(count=1)] * 10), "text/xml", "r.xml", "A report."),
    "bare and unnamed": mailed(XML, "text/xml", None),
    "bare as plain text": mailed(XML, "text/plain", None),
}
DOCUMENTS = {
    "RFC 7489": report(root='<feedback xmlns="http://dmarc.org/dmarc-xml/0.1">'),
    "RFC 9990": report(root='<feedback xmlns="urn:ietf:params:xml:ns:dmarc-2.0">'),
    "prefixed": XML.partition(b"\n")[2].replace(b"<", b"<d:").replace(b"<d:/", b"</d:"),
    "a BOM": codecs.BOM_UTF8 + b"\r\n" + XML,
    "UTF-16": XML.decode().encode("utf-16"),
    "a stray wrapper": report(root="<xs:schema><feedback>"),
    "unescaped text": report(organization="A & B <dmarc@big.example>").replace(b"A &", b"\xe9 &"),
    "capitals and blanks": XML.replace(b">pass<", b"> Pass\n<").replace(b"example.org", b"Example.ORG."),
    "no id": XML.replace(b"<report_id>1</report_id>", b""),
}
REFUSED = {
    "a gzip bomb": (gzipped_mail(b" " * 2_000_000), "too large"),
    "bombs that add up": (mailed(zipped(*[b" " * 600_000] * 2)), "too large"),
    "many members": (mailed(zipped(*[XML] * 11)), "too many files"),
    "bzip2": (mailed(zipped(XML, method=zipfile.ZIP_BZIP2)), "unusual"),
    "a damaged zip": (mailed(zipped(XML)[:-30]), "damaged"),
    "half a report": (gzipped_mail(XML[:-40]), "cut short"),
    "an entity": (
        gzipped_mail(report(root='<!DOCTYPE feedback [<!ENTITY a "b">]><feedback>', name="&a;")),
        "broken",
    ),
    "depth": (gzipped_mail(report("<a>" * 99 + "</a>" * 99)), "too many elements"),
    "breadth": (gzipped_mail(report("<a/>" * 9999)), "too many elements"),
    "no domain": (gzipped_mail(report(domain="&lt;b&gt;")), "no domain"),
}


@pytest.mark.parametrize("shape", MESSAGES)
def test_a_report_is_found_however_it_is_wrapped(shape):
    found = enclosed_reports(ParsedMessage(MESSAGES[shape]))
    assert [one.counts for one in found.reports] == [{ROW: 10}]
    assert not found.has_more and set(found.linked_hosts) <= {"privacy.big.example"}


@pytest.mark.parametrize("shape", DOCUMENTS)
def test_a_report_is_read_however_it_is_written(shape):
    found = read_report(DOCUMENTS[shape])
    assert (found.published.domain, found.published.p, found.counts) == ("example.org", "none", {ROW: 10})


def test_missing_and_hostile_fields_are_left_empty():
    hostile = record("&lt;b&gt;", 2, "fail", "fail", "&lt;script&gt;.example", "a\u202e\n.example")
    found = read_report(report("<record><row><count>3</count></row></record>", hostile, record(count=-5)))
    assert found.counts == {Row("", "", False, False): 3, Row("", "example.org", False, False): 2}


@pytest.mark.parametrize("shape", REFUSED)
def test_limits(shape):
    raw, problem = REFUSED[shape]
    found = enclosed_reports(ParsedMessage(raw), 1_000_000)
    assert problem in found.problem and not found.reports


def test_the_limit_on_rows(monkeypatch):
    monkeypatch.setattr(reading, "MAX_RECORDS", 500)
    assert read_report(report(*[record()] * 500)).counts == {ROW: 5000}
    with pytest.raises(BadReportError, match="rows"):
        read_report(report(*[record()] * 501))


@given(
    st.sampled_from([XML, zipped(XML), gzip.compress(XML, mtime=0)]),
    st.integers(0, 999),
    st.binary(max_size=4),
)
def test_damage_gives_a_problem_or_a_sound_report(content, place, damage):
    place %= len(content)
    found = enclosed_reports(ParsedMessage(mailed(content[:place] + damage + content[place + len(damage) :])))
    assert all(one.published.domain.isascii() and not found.problem for one in found.reports)


DESTINATIONS = {
    "mailto:Reports@mail.{}": ["Reports@mail.{}"],
    "mailto:a@{0}!10m, MAILTO:b@{0},mailto:c@{0}": ["a@{}", "b@{}"],
    "mailto:victim@stranger.example": [],
    "mailto:victim@stranger.example,mailto:in@willing.example": ["in@willing.example"],
    "mailto:in@moved.example": ["new@moved.example"],
    "mailto:in@redirecting.example": [],
    "mailto:victim%25stranger.example@{0},mailto:a%0d%0ab@{0},https://{0}/": [],
}


@pytest.mark.slow
def test_only_destinations_that_agreed():
    domains = {f"d{place}.example": rua for place, rua in enumerate(DESTINATIONS)}
    records = {
        f"_dmarc.{name}": txt(f"v=DMARC1; p=none; rua={rua.format(name)}") for name, rua in domains.items()
    }
    records |= {
        "*._report._dmarc.willing.example": txt("v=DMARC1"),
        "*._report._dmarc.stranger.example": txt("v=spf1 -all"),
        "*._report._dmarc.moved.example": txt("v=DMARC1; rua=mailto:new@moved.example"),
        "*._report._dmarc.redirecting.example": txt("v=DMARC1; rua=mailto:victim@stranger.example"),
    }

    async def addresses(domain):
        with contextlib.closing(Resolver([dns.address])) as resolver:
            return [
                found.address for found in await destinations_of(resolver.lookups(5, MAX_QUERIES), domain)
            ]

    with DnsServer(records, failing=["down.example"]) as dns:
        for name, rua in domains.items():
            assert asyncio.run(addresses(name)) == [address.format(name) for address in DESTINATIONS[rua]]
        with pytest.raises(DnsError):
            asyncio.run(addresses("down.example"))
