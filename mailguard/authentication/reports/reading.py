"""Reads the XML of an aggregate report, as laxly as real reporters need and within limits."""

import codecs
import hashlib
import re
from collections import Counter
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from mailguard.authentication.dmarc_record import POLICIES
from mailguard.authentication.reports.aggregate import Aggregate, Proof, Published, Row
from mailguard.core.addresses import canonical_domain, is_host_name, parse_ip

MAX_RECORDS = 50_000
MAX_SIGNATURES = 5
_MAX_ELEMENTS, _MAX_ELEMENTS_HELD, _MAX_DEPTH = 1_000_000, 5000, 16
_MAX_MARGIN, _MAX_COUNT = 1000, 10**9
_ROOT = re.compile(r"<((?:\w{1,20}:)?feedback)[\s>]")
_BARE_AMPERSAND = re.compile(r"&(?!#?\w{1,20};)")
_BARE_ADDRESS = re.compile(r"<([\w.+-]{1,64}@[\w.-]{1,255})>")
_SELECTOR = re.compile(r"[a-z0-9_.-]{1,63}")
_RESULTS = ("pass", "fail", "softfail", "neutral", "policy", "temperror", "permerror", "none")
_FORWARDING = ("forwarded", "mailing_list", "trusted_forwarder")


class BadReportError(Exception):
    """It looks like a report, but is broken or past a limit. The text holds nothing of the report's."""


def read_report(xml: bytes) -> Aggregate | None:
    """None if this is no report. Of its text, only names that the DNS could hold are kept."""
    is_utf16 = xml.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = xml.decode("utf-16" if is_utf16 else "utf-8", "replace").rstrip()
    if not (root := _ROOT.search(text, 0, _MAX_MARGIN)):
        return None
    # Parsing starts at the root, so no entity can be declared, and a stray wrapper does no harm.
    closing = f"</{root[1]}>"
    if (end := text.find(closing, max(len(text) - _MAX_MARGIN, 0))) < 0:
        raise BadReportError("it is cut short")
    text = _BARE_AMPERSAND.sub("&amp;", text[root.start() : end + len(closing)])
    feedback, counts = _Parser().parse(_BARE_ADDRESS.sub(r"\1", text))
    domain = _domain(feedback, "policy_published/domain")
    begin, until = (_number(feedback, f"report_metadata/date_range/{edge}") for edge in ("begin", "end"))
    if not domain or not begin:
        raise BadReportError("it names no domain or no date")
    policy = _word(feedback, "policy_published/p")
    name = feedback.findtext("report_metadata/report_id", "").strip().encode() or xml
    published = Published(domain, policy if policy in POLICIES else "")
    return Aggregate(hashlib.sha256(name).hexdigest()[:32], begin, max(begin, until), published, counts)


class _Parser:
    """Builds the tree without namespaces, and empties each record as soon as it is counted."""

    def __init__(self) -> None:
        self._builder = TreeBuilder()
        self._open: list[Element] = []
        self._counts: Counter[Row] = Counter()
        self._elements = self._held = self._records = self._before_record = 0

    def parse(self, text: str) -> tuple[Element, Counter[Row]]:
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._builder.data
        try:
            parser.Parse(text, True)
        except expat.ExpatError as error:
            raise BadReportError(f"its XML is broken ({expat.ErrorString(error.code)})") from None
        return self._builder.close(), self._counts

    def _start(self, name: str, _attributes: object) -> None:
        if len(self._open) == 1:
            self._before_record = self._held
        self._elements += 1
        self._held += 1
        if self._elements > _MAX_ELEMENTS or self._held > _MAX_ELEMENTS_HELD or len(self._open) > _MAX_DEPTH:
            raise BadReportError("it has too many elements")
        self._open.append(self._builder.start(name.rpartition(":")[2].lower(), {}))

    def _end(self, _name: str) -> None:
        element = self._builder.end(self._open.pop().tag)
        if element.tag != "record" or len(self._open) != 1:
            return
        self._records += 1
        if self._records > MAX_RECORDS:
            raise BadReportError(f"it has over {MAX_RECORDS:,} rows")
        if count := min(_number(element, "row/count"), _MAX_COUNT):
            self._counts[_row(element)] += count
        self._open[0].remove(element)
        self._held = self._before_record


def _row(record: Element) -> Row:
    try:
        ip = str(parse_ip(_word(record, "row/source_ip")))
    except ValueError:
        ip = ""
    disposition = _word(record, "row/policy_evaluated/disposition")
    overrides = map(_override, record.iterfind("row/policy_evaluated/reason"))
    signatures = filter(None, map(_proof, record.iterfind("auth_results/dkim")))
    # A result for the HELO name comes last, as DMARC goes by the sender's.
    spf = sorted(record.iterfind("auth_results/spf"), key=lambda result: _word(result, "scope") == "helo")
    return Row(
        ip,
        _domain(record, "identifiers/header_from"),
        _word(record, "row/policy_evaluated/dkim") == "pass",
        _word(record, "row/policy_evaluated/spf") == "pass",
        disposition if disposition in POLICIES else "none",
        next(filter(None, overrides), ""),
        tuple(signatures)[:MAX_SIGNATURES],
        _proof(spf[0]) if spf else None,
    )


def _override(reason: Element) -> str:
    """Only those that tell of forwarding. Google does so in a comment."""
    if (kind := _word(reason, "type")) in _FORWARDING:
        return kind
    return "forwarded" if "arc=pass" in _word(reason, "comment") else ""


def _proof(element: Element) -> Proof | None:
    if not (domain := _domain(element, "domain")):
        return None
    result, selector = _word(element, "result").replace("hardfail", "fail"), _word(element, "selector")
    return Proof(
        domain, result if result in _RESULTS else "none", selector * bool(_SELECTOR.fullmatch(selector))
    )


def _word(element: Element, path: str) -> str:
    """Step by step, which is several times faster than a search by path."""
    for name in path.split("/"):
        if (child := element.find(name)) is None:
            return ""
        element = child
    return (element.text or "").strip()[:300].lower()


def _domain(element: Element, path: str) -> str:
    name = canonical_domain(_word(element, path).rpartition("@")[2])
    return name if is_host_name(name) else ""


def _number(element: Element, path: str) -> int:
    digits = _word(element, path).partition(".")[0]
    return int(digits) if digits.isascii() and digits.isdecimal() and len(digits) < 16 else 0
