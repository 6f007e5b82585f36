"""A look-alike of a well-known brand's domain, or its name on another's mail."""

from mailguard.core.verdict import CheckResult
from mailguard.message.imitation.brands import shipped_brands
from mailguard.message.imitation.weighing import Letterhead, brand_findings, signs_of
from mailguard.message.parsed import ParsedMessage


def check(message: ParsedMessage) -> list[CheckResult]:
    findings = list(brand_findings(Letterhead(message), shipped_brands()))
    return signs_of(findings) if findings else []
