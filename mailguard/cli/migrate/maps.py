"""The senders in the maps of rspamd's multimap and whitelist modules."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mailguard.cli.dkim.found import read_settings
from mailguard.cli.dkim.opendkim import pairs_in
from mailguard.cli.migrate.folder import RspamdFolder, Settings, as_list, is_off, is_on, number, sections
from mailguard.config.people import Party
from mailguard.config.sender_lists import parse_sender
from mailguard.store.list_entries import ListAction

_ACTIONS: dict[str, ListAction] = {"accept": "allow", "reject": "block"}
_KINDS_BY_FILTER = {
    "email": ("address",),
    "email:addr": ("address",),
    "email:domain": ("domain",),
    "email:domain:tld": ("domain",),
}
_PATTERNS = ("regexp", "glob", "multi")
# Any other setting may narrow a rule, which must not come across without its condition.
_UNDERSTOOD = {
    *("type", "header", "filter", "extract_from", "map", "action", "prefilter", "score", "enabled"),
    *("symbol", "description", "message", "group", "groups", "one_shot", *_PATTERNS),
}
_STOCK_MAPS = ("https://maps.rspamd.com/", "fallback+")
# rspamd marks mail at 6 points, and mailguard at log-odds of about 2.
_POINTS_PER_LEAN = 3


class _LeftBehindError(Exception):
    """Its text is the reason."""


class Maps:
    def __init__(self, folder: RspamdFolder) -> None:
        self._folder = folder
        self.entries: dict[str, set[ListAction]] = defaultdict(set)
        self.leans: dict[str, float] = {}
        """For whitelisted domains whose score is too mild for an entry."""
        self.left: list[str] = []
        multimap, whitelist = folder.module("multimap"), folder.module("whitelist")
        for module, settings, rules, take in (
            ("multimap", multimap, multimap, self._take_multimap),
            ("whitelist", whitelist, whitelist.get("rules"), self._take_whitelist),
        ):
            for name, rule in sections(rules).items():
                try:
                    if is_off(settings) or is_off(rule):
                        raise _LeftBehindError("it is turned off")
                    score = folder.scores.get(str(rule.get("symbol", name)), number(rule.get("score")) or 0)
                    take(f"{module} {name}", rule, score)
                except _LeftBehindError as reason:
                    self.left.append(f"{module} {name}: {reason}")

    def _take_multimap(self, name: str, rule: Settings, score: float) -> None:
        if str(rule.get("map")).startswith(_STOCK_MAPS):
            return
        kinds = _kinds_matched(rule)
        action = _ACTIONS.get(str(rule.get("action")))
        if "action" in rule and not action:
            raise _LeftBehindError(f"its action is {rule['action']}, not accept or reject")
        mild = []
        for sender, value in self._senders(name, as_list(rule.get("map", [])), kinds):
            factor = number(value or 1)
            if decided := action or (factor and self._decided_by(score * factor)):
                self.entries[sender].add(decided)
            elif factor is None:
                self.left.append(f"{name}, {sender}: it has a symbol of its own")
            else:
                mild.append(sender)
        if mild:
            limit = self._folder.rejects_at
            raise _LeftBehindError(
                f"{len(mild)} of its senders, such as {mild[0]}, score less than {limit:g} either way, "
                "which decides nothing; a rule with `lean` can do the same"
            )

    def _take_whitelist(self, name: str, rule: Settings, score: float) -> None:
        # The stock rules name rspamd's own maps, and local files that need not exist.
        sources = [
            source
            for source in as_list(rule.get("domains", []))
            if not str(source).startswith(_STOCK_MAPS)
            and not (str(source).endswith(".inc.local") and not Path(str(source)).exists())
        ]
        for domain, value in self._senders(name, sources, ("domain",)):
            factor = number(value.removeprefix("wl:") or 1)
            if (
                factor is None
                or score * factor >= 0
                or any(is_on(rule.get(key)) for key in ("blacklist", "strict"))
            ):
                self.left.append(f"{name}, {domain}: it can count against mail, so it is no plain allow")
            elif self._decided_by(score * factor):
                self.entries[domain].add("allow")
            else:
                lean = max(min(round(score * factor / _POINTS_PER_LEAN, 1), -0.1), -5)
                self.leans[domain] = min(lean, self.leans.get(domain, 0))

    def _decided_by(self, score: float) -> ListAction | None:
        if abs(score) < self._folder.rejects_at:
            return None
        return "block" if score > 0 else "allow"

    def _senders(self, name: str, sources: list[Any], kinds: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        """Each with the rest of its line."""
        for source in sources:
            try:
                lines = pairs_in(_text_of(source))
            except _LeftBehindError as reason:
                self.left.append(f"{name}: {reason}")
                continue
            for key, value in lines:
                try:
                    yield _sender(key, kinds), value
                except ValueError:
                    self.left.append(f"{name}, {key[:100]}: it is not a plain {' or '.join(kinds)}")


def _kinds_matched(rule: Settings) -> tuple[str, ...]:
    kind, part = str(rule.get("type")), str(rule.get("filter", ""))
    if any(is_on(rule.get(key)) for key in _PATTERNS) or "regexp" in part:
        raise _LeftBehindError("it matches by regular expressions or wildcards")
    is_author = kind == "header" and str(rule.get("header")).lower() == "from"
    if kind not in ("ip", "from") and not is_author:
        raise _LeftBehindError(f"it matches by {rule.get('header', kind)}, not by sender, domain or IP")
    if conditions := sorted(rule.keys() - _UNDERSTOOD):
        raise _LeftBehindError(f"it depends on {', '.join(conditions)}")
    if not part and not is_author:
        return ("network",) if kind == "ip" else ("address", "domain")
    if kind == "ip" or part not in _KINDS_BY_FILTER:
        raise _LeftBehindError(f"it matches {part or 'the whole header'}, not an address or a domain")
    return _KINDS_BY_FILTER[part]


def _text_of(source: object) -> str:
    """A source is a file, a URL, or itself a line of the map. No URL is shown: it may hold a password."""
    if not isinstance(source, str):
        raise _LeftBehindError("its map is not a file or a list")
    if source.startswith(_PATTERNS) and ";" in source:
        raise _LeftBehindError("it matches by regular expressions or wildcards")
    source = source.removeprefix("file://")
    if "://" in source:
        raise _LeftBehindError(
            "its map is remote, in Redis or in a database; save it as a file, and name that"
        )
    if not source.startswith("/"):
        return source
    if source.endswith((".zst", ".zstd", ".cdb")):
        raise _LeftBehindError(f"{source} is not plain text")
    try:
        return read_settings(Path(source))
    except OSError as error:
        raise _LeftBehindError(f"{source}: {error.strerror}") from None


def _sender(key: str, kinds: tuple[str, ...]) -> str:
    """Raises ValueError where mailguard would read more into the key than rspamd did, as with *.example."""
    sender = parse_sender(key)
    kind = "network" if Party(sender).network else "address" if "@" in sender else "domain"
    is_widened = key.startswith(("@", ".", "/")) or any(sign in key for sign in "*+")
    if kind not in kinds or is_widened:
        raise ValueError
    return sender
