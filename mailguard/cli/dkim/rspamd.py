"""Finds the keys that rspamd signs with, choosing as its dkim_signing module does."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mailguard.cli.dkim.found import Found, domains_with_files, read_settings
from mailguard.cli.dkim.opendkim import Pairs, pairs_in, take_tables
from mailguard.cli.dkim.ucl import merge, read_ucl
from mailguard.core.errors import MailguardError

_FILE_NAME = "dkim_signing.conf"
_LAYERS = ("modules.d", "local.d", "override.d")
_DATA_FOLDER = "/var/lib/rspamd"
_DEFAULTS = {"selector": "dkim", "path": f"{_DATA_FOLDER}/dkim/$domain.$selector.key", "try_fallback": "true"}


def rspamd_keys(path: Path, domains: Sequence[str] = (), only_domain: str = "") -> Found:
    """`path` is its folder of settings or one file. `domains` get a key that is set for any domain."""
    path = path.absolute()
    folder = path if path.is_dir() else path.parent
    folder = folder.parent if folder.name in _LAYERS else folder
    variables = {"CONFDIR": str(folder), "LOCAL_CONFDIR": str(folder), "DBDIR": _DATA_FOLDER}
    files = [file for layer in ("", *_LAYERS) if (file := folder / layer / _FILE_NAME).exists()]
    if path.is_dir() and not files:
        raise MailguardError(f"{path}: expected rspamd's folder of settings, with local.d/{_FILE_NAME}")
    settings: dict[str, Any] = dict(_DEFAULTS)
    found = Found(only_domain)
    try:
        for file in files if path.is_dir() or path in files else [path]:
            read = read_ucl(file, variables)
            merge(settings, read.get("dkim_signing", read))
        if _is_set(settings, "use_redis") or _is_set(settings, "use_vault"):
            raise MailguardError(
                "rspamd keeps its keys in Redis or Vault; save each, and import it with --key"
            )
        if "signing_table" in settings and "key_table" in settings:
            key_table = {
                name: entry.replace(":", f":{settings['selector']}:") if entry.count(":") == 1 else entry
                for name, entry in _map(settings["key_table"])
            }
            take_tables(found, key_table, _map(settings["signing_table"]), folder, domains)
        else:
            _take_domains(found, settings, domains)
    except (AttributeError, TypeError):
        raise MailguardError(
            f"{path}: a setting for signing is not of the kind that rspamd expects"
        ) from None
    return found


def _take_domains(found: Found, settings: dict[str, Any], domains: Sequence[str]) -> None:
    selectors, paths = (dict(_map(settings.get(name, []))) for name in ("selector_map", "path_map"))
    sections = settings.get("domain", {})
    named = list(dict.fromkeys([*sections, *selectors, *paths]))
    for domain in named:
        section = sections.get(domain, {})
        entries = [section] if section.get("selector") or section.get("path") else []
        for entry in [*entries, *section.get("selectors", [])] or [{}]:
            selector = entry.get("selector") or selectors.get(domain) or settings["selector"]
            template = entry.get("path") or paths.get(domain) or settings["path"]
            found.take(domain, selector, Path(_filled(template, selector).replace("$domain", domain)))
    if _is_set(settings, "try_fallback"):
        template = _filled(settings["path"], selector := settings["selector"])
        if "$domain" in template:
            domains = domains_with_files(template, "$domain")
        elif not Path(template).exists():
            return
        elif not domains:
            found.problems.append(f"{template}: it is for any domain; name one with --domain")
        for domain in (domain for domain in domains if domain not in named):
            found.take(domain, selector, Path(template.replace("$domain", domain)))


def _filled(template: str, selector: str) -> str:
    template = template.replace("${domain}", "$domain").replace("${selector}", "$selector")
    return template.replace("$selector", selector)


def _is_set(settings: dict[str, Any], name: str) -> bool:
    return str(settings.get(name)).lower() in ("true", "yes", "on")


def _map(source: Any) -> Pairs:
    """A map is a file, a list of files or of lines, or a section that names them."""
    if isinstance(source, dict):
        return _map(source.get("url") or source.get("urls"))
    if isinstance(source, list):
        return [pair for item in source for pair in _map(item)]
    if source.startswith(("http://", "https://")):
        raise MailguardError("one of rspamd's maps is on the web; save it, and name the file in its place")
    is_file = source.startswith(("/", "file://"))
    return pairs_in(read_settings(Path(source.removeprefix("file://"))) if is_file else source)
