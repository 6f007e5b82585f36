"""The answer to each request for a verdict. No I/O."""

import re

from msgspec.structs import replace

from mailguard.config import Config
from mailguard.core.verdict import Decision
from mailguard.filter.gateway import Mail
from mailguard.filter.header_edits import header_edits
from mailguard.message.headers.marking import SPAM_POINTS, test_name
from mailguard.server.frontends.spamd.request import Request

OK = b"SPAMD/1.1 0 EX_OK\r\n"
UNSCORED = OK + b"Spam: False ; 0.0 / %.1f\r\n\r\nAction: deliver\n" % SPAM_POINTS
PONG = b"SPAMD/1.5 0 PONG\r\n"
# spamc appends what follows the first of these to our HEADERS, though the body may start sooner.
_SPAMC_HEADER_END = re.compile(rb"\r\n\r\n|\n\n")


def summary(decision: Decision) -> str:
    return f"Spam: {decision.flags_spam} ; {decision.points:.1f} / {SPAM_POINTS}"


def answer(
    request: Request, preamble: bytes, mail: Mail, decision: Decision, config: Config
) -> tuple[bytes, bytes | memoryview]:
    """In two pieces, so that a large body is never copied."""
    verdict = summary(decision).encode()
    if request.verb == "CHECK":
        return b"%b%b\r\n\r\n" % (OK, verdict), b""
    rest: bytes | memoryview = b""
    if request.verb in ("PROCESS", "HEADERS"):
        end = _SPAMC_HEADER_END.search(preamble + mail.raw) if request.verb == "HEADERS" else None
        wanted = replace(mail, raw=mail.raw[: end.end() - len(preamble)]) if end else mail
        head, rest = header_edits(wanted, decision, config).apply()
        text = preamble + head
    else:
        text = _describe(request.verb, mail, decision, config).encode()
        # Exim asks in version 1.2, and cannot parse an answer that has both headers.
        if request.version < 1.3:
            return b"%b%b\r\n\r\n%b" % (OK, verdict, text), b""
    return with_text(decision, text, len(rest)), rest


def with_text(decision: Decision, text: bytes, bytes_to_follow: int = 0) -> bytes:
    size, verdict = len(text) + bytes_to_follow, summary(decision).encode()
    return b"%bContent-length: %d\r\n%b\r\n\r\n%b" % (OK, size, verdict, text)


def _describe(verb: str, mail: Mail, decision: Decision, config: Config) -> str:
    if verb == "SYMBOLS":
        return test_name(decision)
    if verb == "REPORT_IFSPAM" and not decision.flags_spam:
        return ""
    # The recipe for Exim makes its headers from these lines, and acts on the last.
    lines = [*header_edits(mail, decision, config).added, ("Action", decision.action)]
    return "".join([f"{name}: {value}\n" for name, value in lines if name != "Subject"])
