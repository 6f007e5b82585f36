"""The keys that another signer's settings lead to."""

import glob
import re
from dataclasses import dataclass, field
from pathlib import Path

from mailguard.authentication.signing.key import SigningKey
from mailguard.authentication.signing.key_forms import read_private
from mailguard.authentication.tags import MAX_NAME_LENGTH, as_dns_name
from mailguard.core.addresses import canonical_domain, is_host_name
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

_MOST_KEY_BYTES = 64 * 1024
_LONGEST_DOMAIN = MAX_NAME_LENGTH - len("mg202701-ed25519-000000._domainkey.")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]{40,}")


@dataclass
class Found:
    only_domain: str = ""
    keys: list[SigningKey] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Why a key cannot be taken. No text here quotes a key."""
    notes: list[str] = field(default_factory=list)

    def take(self, domain: str, selector: str, source: Path | bytes) -> None:
        if self.only_domain not in ("", canonical_domain(domain)):
            return
        try:
            domain = parse_domain(domain)
            if not (name := as_dns_name(selector.encode(errors="replace"))) or not as_dns_name(
                f"{name}._domainkey.{domain}".encode()
            ):
                raise MailguardError("the selector cannot stand in a DNS name")
            if isinstance(source, Path):
                with source.open("rb") as file:
                    key = SigningKey(domain, name, read_private(file.read(_MOST_KEY_BYTES)))
            else:
                key = SigningKey(domain, name, read_private(source))
        except (MailguardError, OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            place = f", in {source}" if isinstance(source, Path) else ""
            self.problems.append(without_keys(f"{selector} of {domain}{place}: {cause}"))
        else:
            self.keys.append(key)


def parse_domain(text: str) -> str:
    domain = canonical_domain(text)
    if not is_host_name(domain) or not as_dns_name(domain.encode()) or len(domain) > _LONGEST_DOMAIN:
        raise MailguardError("expected a domain such as example.org")
    return domain


def without_keys(text: str) -> str:
    """In a mistyped table, a key may stand where a name or a path should."""

    def hide(run: re.Match[str]) -> str:
        return "…" if sum(map(str.isupper, run[0])) > 5 else run[0]

    return printable(_BASE64_RUN.sub(hide, text))


def read_settings(path: Path) -> str:
    return path.read_text(errors="replace")


def domains_with_files(template: str, placeholder: str) -> list[str]:
    """The domains for which a path with that placeholder names a file."""
    first, *others = template.split(placeholder)
    if not others:
        return []
    pattern = re.escape(first) + "([^/]+)" + r"(?:\1)".join(map(re.escape, others))
    paths = sorted(glob.glob("*".join(map(glob.escape, [first, *others]))))
    return [match[1] for path in paths if (match := re.fullmatch(pattern, path)) and is_host_name(match[1])]
