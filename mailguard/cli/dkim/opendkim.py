"""Finds the keys that OpenDKIM signs with, as opendkim.conf(5) describes its settings."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from mailguard.cli.dkim.found import Found, domains_with_files, read_settings, without_keys
from mailguard.core.addresses import canonical_domain, is_host_name, is_within
from mailguard.core.errors import MailguardError

Pairs = list[tuple[str, str]]
_MOST_INCLUDES = 5
_KEY_ENTRY = re.compile(r"(%|[^:\s]+\.[^:\s]+):[^:\s]+:.+")


def opendkim_keys(path: Path, domains: Sequence[str] = (), only_domain: str = "") -> Found:
    """`path` is opendkim.conf or a KeyTable. `domains` get a key that is set for any domain."""
    found, lines = Found(only_domain), _with_includes(path, _MOST_INCLUDES)
    settings = {name.lower(): value for name, value in lines}
    folder = Path(settings.get("basedirectory", path.parent))
    if "keytable" in settings:
        signing = _data_set(settings["signingtable"], folder) if "signingtable" in settings else None
        take_tables(found, dict(_data_set(settings["keytable"], folder)), signing, folder, domains)
    elif "keyfile" in settings:
        if "selector" not in settings:
            raise MailguardError(f"{path}: it has a KeyFile but no Selector")
        listed = [name for name, _ in _data_set(settings.get("domain", ""), folder)]
        for domain in _domains_in(listed, domains):
            found.take(domain, settings["selector"], folder / settings["keyfile"])
    elif any(_KEY_ENTRY.fullmatch(value) for _, value in lines):
        take_tables(found, dict(lines), None, folder, domains)
    return found


def take_tables(
    found: Found, key_table: Mapping[str, str], signing: Pairs | None, folder: Path, domains: Sequence[str]
) -> None:
    """rspamd reads these tables too. Without a SigningTable, every key is taken."""
    entries = {name.lower(): entry for name, entry in key_table.items()}
    uses = [("*", name) for name in entries] if signing is None else signing
    # A key for a whole domain comes before one for a single address.
    for pattern, value in sorted(uses, key=lambda use: use[0].rpartition("@")[0] not in ("", "*")):
        name, authors = value.partition(":")[0].strip().lower(), _domains_in([pattern], domains)
        if name == "%":
            take_tables(found, entries, [(key, key) for key in _matching(pattern, entries)], folder, domains)
            continue
        parts = [part.strip() for part in entries.get(name, "").split(":", 2)]
        if len(parts) != 3:
            found.problems.append(without_keys(f"{name}: expected DOMAIN:SELECTOR:KEY in the KeyTable"))
            continue
        signer, selector, source = parts
        if signer == "%":
            on_disk = domains_with_files(str(folder / source), "%")
            if not (signers := _domains_in([pattern], on_disk or domains)):
                found.problems.append(without_keys(f"{name}: it is for any domain; name one with --domain"))
        else:
            signers = [signer]
            if "*" not in _host_of(pattern):
                found.notes += [
                    f"Mail from {author} was signed as {canonical_domain(signer)}, which DMARC does not "
                    f"count. Give it keys of its own with `mailguard dkim keygen {author}`."
                    for author in authors
                    if is_host_name(canonical_domain(signer))
                    and not is_within(author, canonical_domain(signer))
                ]
        for domain in signers:
            # A key in base64 may start with a slash too, but only a key ends in padding.
            is_path = source.startswith(("/", "./", "../")) and not source.endswith("=")
            found.take(domain, selector, folder / source.replace("%", domain) if is_path else source.encode())


def _host_of(pattern: str) -> str:
    return canonical_domain(pattern.rpartition("@")[2].replace("\\", "").lstrip("."))


def _matching(pattern: str, names: Sequence[str] | Mapping[str, str]) -> list[str]:
    return [name for name in names if name != "%" and fnmatchcase(name, _host_of(pattern))]


def _domains_in(patterns: Sequence[str], candidates: Sequence[str]) -> list[str]:
    """The domains that the patterns name, and the candidates that their wildcards match."""
    return [
        domain
        for pattern in patterns
        for domain in (_matching(pattern, candidates) if "*" in _host_of(pattern) else [_host_of(pattern)])
        if "." in domain
    ]


def pairs_in(text: str) -> Pairs:
    lines = (line.partition("#")[0].split(None, 1) for line in text.splitlines())
    return [(words[0], "".join(words[1:]).strip()) for words in lines if words]


def _with_includes(path: Path, depth: int) -> Pairs:
    lines: Pairs = []
    for name, value in pairs_in(read_settings(path)):
        is_include = name.lower() == "include" and depth > 0
        lines += _with_includes(path.parent / value, depth - 1) if is_include else [(name, value)]
    return lines


def _data_set(name: str, folder: Path) -> Pairs:
    kind, colon, rest = name.partition(":")
    if kind in ("file", "refile") and colon:
        return pairs_in(read_settings(folder / rest))
    if kind in ("db", "dsn", "ldap", "ldaps", "ldapi", "lua", "mdb", "memcache") or name.endswith(".db"):
        # The rest of such a name may hold a password.
        raise MailguardError("OpenDKIM's tables are in a database; import each key's file with --key")
    if name.startswith(("/", "./")):
        return pairs_in(read_settings(folder / name))
    items = (item.strip().partition("=") for item in name.removeprefix("csl:").split(","))
    return [(key, value) for key, _, value in items if key]
