"""The DNS lists that a site added to rspamd, changed or turned on."""

from collections.abc import Iterator
from typing import NamedTuple

from mailguard.cli.migrate.folder import RspamdFolder, Settings, as_list, is_off, is_on, sections
from mailguard.config.dns_list import DnsListEntry

_CHECKS = {"client_lists": "from", "domain_lists": "urls"}
_OTHER_USES = ("hash", "resolve_ip", "require_symbols", "process_script")


class SiteList(NamedTuple):
    setting: str
    entry: str
    is_decisive: bool
    """Whether a listing was enough for rspamd to mark mail, as any listing is for mailguard."""


def site_lists(folder: RspamdFolder, left: list[str]) -> Iterator[SiteList]:
    module, own = folder.module("rbl"), folder.site_settings("rbl", {})
    for group in ("rbls", "rules"):
        for name in sections(own.get(group)):
            rule = sections(module.get(group)).get(name, {})
            if is_off(module) or is_off(rule):
                continue
            checks = [*as_list(rule.get("checks", [])), *(key for key in rule if is_on(rule[key]))]
            settings = [setting for setting, check in _CHECKS.items() if check in checks]
            if "is_whitelist" in checks:
                left.append(f"DNS list {name}: it names good senders, and mailguard's lists name spam")
            elif not settings or any(key in rule for key in _OTHER_USES):
                left.append(f"DNS list {name}: it is not a plain look-up of the client or of links")
            else:
                try:
                    entries = _entries(folder, name, rule)
                except ValueError as error:
                    left.append(f"DNS list {name}: {error}")
                    continue
                yield from (SiteList(setting, *entry) for setting in settings for entry in entries)


def _entries(folder: RspamdFolder, name: str, rule: Settings) -> list[tuple[str, bool]]:
    """The zone, or where its codes have their own scores, the zone with those that are decisive."""
    zone = DnsListEntry(str(rule.get("rbl", ""))).zone
    prefix = sections(rule).get("symbols_prefixes", {}).get("from")

    def is_decisive(symbol: str) -> bool:
        return folder.scores.get(f"{prefix}_{symbol}" if prefix else symbol, 0) >= folder.marks_at

    if not (codes := sections(rule).get("returncodes")):
        return [(zone, "returnbits" not in rule and is_decisive(str(rule.get("symbol", name))))]
    endings: dict[str, list[str]] = {}
    for code in (str(code) for symbol in filter(is_decisive, codes) for code in as_list(codes[symbol])):
        start, _, ending = code.rpartition(".")
        endings.setdefault(start, []).append(ending)
    entries = [f"{zone}={start}.[{';'.join(some)}]" for start, some in endings.items()]
    for entry in entries:
        DnsListEntry(entry)
    return [(entry, True) for entry in entries] + ([] if all(map(is_decisive, codes)) else [(zone, False)])
