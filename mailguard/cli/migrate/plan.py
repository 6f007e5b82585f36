"""What leaving rspamd would add and leave behind, and the adding of it."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mailguard.cli.dkim import record_keys
from mailguard.cli.dkim.found import Found
from mailguard.cli.dkim.importing import import_keys
from mailguard.cli.dkim.rspamd import rspamd_keys
from mailguard.cli.dkim.wording import status_line
from mailguard.cli.migrate.dns_lists import SiteList, site_lists
from mailguard.cli.migrate.folder import RspamdFolder
from mailguard.cli.migrate.maps import Maps
from mailguard.config import Config
from mailguard.config.people import Party
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.services.actor import Actor
from mailguard.services.senders import BadEntryError, add_entry, doubt_about, listed_entries
from mailguard.store.dkim_keys.table import known_keys
from mailguard.store.list_entries import ListAction

_DOUBTS = {
    "wide-network": "it is a very wide network",
    "own-domain": "it covers your own domain",
    "free-mail": "anybody can get an address there",
}
_ALWAYS_LEFT = (
    "rspamd's stock rules, maps and DNS lists: mailguard has its own checks; see `mailguard setup lists`",
    "Bayes, fuzzy and neural data: they hold hashes, not mail; train with `mailguard adopt`",
)
_HOW_ENTRIES_COUNT = (
    "A domain covers those below it. An allowed address or domain counts when its From is authenticated.",
    "Blocked mail is spam, and is not rejected as it was by rspamd.",
)


@dataclass
class Plan:
    leans: dict[str, float]
    left: list[str]
    entries: dict[str, ListAction] = field(default_factory=dict)
    already_listed: int = 0
    found: Found = field(default_factory=Found)
    dns_lists: list[SiteList] = field(default_factory=list)


def make_plan(actor: Actor, path: Path) -> Plan:
    maps = Maps(folder := RspamdFolder(path))
    plan = Plan(maps.leans, maps.left)
    _plan_entries(actor, plan, maps)
    plan.dns_lists = list(dict.fromkeys(site_lists(folder, plan.left)))
    if any(path.glob("**/dkim_signing.conf")):
        try:
            plan.found = rspamd_keys(path, sorted(actor.config.signing.names))
        except (MailguardError, OSError) as error:
            plan.left.append(f"DKIM keys: {error}")
    plan.left += [f"DKIM key {problem}" for problem in plan.found.problems]
    plan.left += [*folder.other_files(), *_ALWAYS_LEFT]
    return plan


def _plan_entries(actor: Actor, plan: Plan, maps: Maps) -> None:
    people = actor.config.people
    listed = {party.spelling: "allow" for party in people.allow}
    listed |= {party.spelling: "block" for party in people.deny}
    listed |= {entry.sender: entry.action for entry in listed_entries(actor) if not entry.person}
    for sender, (action, *others) in maps.entries.items():
        network = Party(sender).network
        if others:
            plan.left.append(f"{sender}: rspamd both allows and blocks it")
        elif listed.get(sender) == action:
            plan.already_listed += 1
        elif sender in listed:
            plan.left.append(f"{action} {sender}: mailguard has the opposite entry, which stays")
        elif network and network.is_loopback:
            plan.left.append(f"{action} {sender}: all mail that this host passes on could match it")
        elif doubt := doubt_about(actor, sender):
            reason = _DOUBTS.get(doubt, "it names very many senders")
            plan.left.append(f"{sender}: {reason}; if you mean it, run `mailguard senders {action} {sender}`")
        else:
            plan.entries[sender] = action


def plan_lines(plan: Plan, config: Config) -> Iterator[str]:
    entries = [f"{action}  {sender}" for sender, action in plan.entries.items()]
    keys = [f"{key.selector}._domainkey.{key.domain}" for key in plan.found.keys]
    for heading, lines in (
        ("Senders to add", entries),
        ("How they count", _HOW_ENTRIES_COUNT if entries else ()),
        ("DKIM keys", keys),
        ("Not brought across", plan.left),
    ):
        if lines:
            yield from (f"{heading}:", *(f"  {printable(line)}" for line in lines), "")
    if plan.already_listed:
        yield from (f"Senders listed already: {plan.already_listed}.", "")
    if settings := list(_settings(plan, config)):
        yield "# Paste into mailguard.yaml, adding to any of these sections that it has, and reload."
        yield from (*settings, "")


def _settings(plan: Plan, config: Config) -> Iterator[str]:
    if unsigned := sorted({key.domain for key in plan.found.keys} - config.signing.names):
        yield from ("signing:", f"  domains: {json.dumps(unsigned)}")
    decisive = defaultdict(list)
    for dns_list in plan.dns_lists:
        if dns_list.is_decisive:
            decisive[dns_list.setting].append(dns_list.entry)
        else:
            yield f"# In rspamd, some listings were too mild to mark mail. In {dns_list.setting}, all would:"
            yield f"#   {dns_list.entry}"
    if decisive:
        yield "checks:"
        yield from (f"  {setting}: {json.dumps(entries)}" for setting, entries in decisive.items())
    if plan.leans:
        yield "rules:"
    for lean in sorted(set(plan.leans.values())):
        domains = json.dumps([domain for domain in plan.leans if plan.leans[domain] == lean])
        yield f"  - {{name: rspamd-whitelist{lean:g}, sender: {domains}, lean: {lean:g}}}"


def carry_out(actor: Actor, plan: Plan, say: Callable[[str], None]) -> list[str]:
    """Returns why any entry or key was refused."""
    config, problems = actor.config, []
    for sender, action in plan.entries.items():
        try:
            add_entry(actor, action, sender)
        except BadEntryError as error:
            problems.append(f"{action} {sender}: {error}")
    known = {key.name for key in known_keys(config)}
    imported = import_keys(config, Found(keys=plan.found.keys, notes=plan.found.notes))
    record_keys(config, "import", new_keys := [key for key, _ in imported.keys if key.name not in known])
    for line in [*(status_line(*key) for key in imported.keys), *imported.notes]:
        say(line)
    say(f"Senders added: {len(plan.entries) - len(problems)}. Keys added: {len(new_keys)}.")
    return problems + imported.problems
