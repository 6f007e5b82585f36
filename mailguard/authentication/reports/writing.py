"""Writes an aggregate report in the schema of RFC 9990."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from msgspec import structs

from mailguard import __version__
from mailguard.authentication.reports.aggregate import Aggregate, Row

_NAMESPACE = "urn:ietf:params:xml:ns:dmarc-2.0"


def report_xml(report: Aggregate, organization: str, contact: str) -> bytes:
    feedback = Element("feedback", xmlns=_NAMESPACE)
    SubElement(feedback, "version").text = "1.0"
    about = {"org_name": organization, "email": contact, "report_id": report.report_id}
    metadata = _add(feedback, "report_metadata", about)
    _add(metadata, "date_range", {"begin": report.begin, "end": report.end})
    SubElement(metadata, "generator").text = f"mailguard {__version__}"
    _add(feedback, "policy_published", structs.asdict(report.published) | {"discovery_method": "treewalk"})
    for row, count in report.counts.items():
        _add_record(SubElement(feedback, "record"), row, count)
    indent(feedback)
    return bytes(tostring(feedback, "UTF-8", xml_declaration=True)) + b"\n"


def _add_record(record: Element, row: Row, count: int) -> None:
    dkim, spf = ("pass" if is_aligned else "fail" for is_aligned in (row.dkim_aligned, row.spf_aligned))
    source = _add(record, "row", {"source_ip": row.ip, "count": count})
    evaluated = _add(source, "policy_evaluated", {"disposition": row.disposition, "dkim": dkim, "spf": spf})
    if row.override:
        _add(evaluated, "reason", {"type": row.override})
    sender = {"envelope_from": row.spf.domain} if row.spf else {}
    _add(record, "identifiers", {"header_from": row.header_from} | sender)
    results = SubElement(record, "auth_results")
    for proof in row.signatures:
        _add(results, "dkim", {"domain": proof.domain, "selector": proof.selector, "result": proof.result})
    if row.spf:
        _add(results, "spf", {"domain": row.spf.domain, "scope": "mfrom", "result": row.spf.result})


def _add(parent: Element, name: str, children: Mapping[str, object]) -> Element:
    element = SubElement(parent, name)
    for child, text in children.items():
        SubElement(element, child).text = str(text)
    return element
