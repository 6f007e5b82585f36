"""`dkim` and its subcommands."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mailguard.cli.common.listing import print_json
from mailguard.cli.options import ConfigSource, json_option, with_settings
from mailguard.core.errors import MailguardError

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.store.dkim_keys.lifecycle import KeyEntry

_PATH = click.Path(path_type=Path, exists=True)


def _domain(_context: click.Context, _option: click.Parameter, text: str | None) -> str:
    from mailguard.cli.dkim.found import parse_domain

    try:
        return "" if text is None else parse_domain(text)
    except MailguardError as error:
        raise click.BadParameter(str(error)) from None


@click.group()
def dkim() -> None:
    """Make, import and replace the keys that sign your mail."""


@dkim.command()
@click.argument("domain", callback=_domain)
@with_settings
def keygen(source: ConfigSource, domain: str) -> None:
    """Make a domain's keys, and print the DNS records to publish. Keys that it has are kept."""
    from mailguard.authentication.signing.key_forms import KEY_TYPES
    from mailguard.cli.dkim.wording import records_text
    from mailguard.store.dkim_keys.table import open_keys, update_keyring

    update_keyring(config := source.load())
    with open_keys(config) as table, table.database.writing():
        kept = [key for key in table.entries(domain) if not key.retired_at]
        made = [table.make(domain, kind) for kind in KEY_TYPES if all(key.key_type != kind for key in kept)]
    record_keys(config, "keygen", made)
    if kept:
        click.echo(f"The keys that {domain} has are kept. `mailguard dkim rotate` replaces them.", err=True)
    click.echo(records_text(kept + made))
    click.echo("Publish these records. The daemon uses each key as soon as DNS shows it.", err=True)
    _mention_unsigned(config, {domain})


@dkim.command()
@click.argument("domain", callback=_domain)
@click.option(
    "--now", "is_urgent", is_flag=True, help="After a leak: switch as soon as DNS shows the new keys."
)
@with_settings
def rotate(source: ConfigSource, domain: str, is_urgent: bool) -> None:
    """Make new keys, which take over once their records have had time to reach every receiver.

    Run again before then, it prints the same records.
    """
    from mailguard.cli.dkim.wording import records_text, rotation_text
    from mailguard.store.dkim_keys.lifecycle import KeyEntry, by_type, in_use
    from mailguard.store.dkim_keys.table import known_keys, open_keys, update_keyring
    from mailguard.store.dkim_keys.watch import review

    update_keyring(config := source.load())
    if not (known := known_keys(config, domain)):
        raise MailguardError(f"{domain} has no keys; make them with `mailguard dkim keygen {domain}`")
    if not in_use(known):
        review(config, known)
    old, new = list[KeyEntry](), list[KeyEntry]()
    with open_keys(config) as table, table.database.writing():
        for keys in by_type(table.entries(domain)):
            old += filter(None, [in_use(keys)])
            unused = [key for key in keys if not key.used_at and not key.retired_at]
            if is_urgent:
                # A key that was waiting has leaked with the others.
                for key in (key for key in unused if not key.is_urgent):
                    table.update(key._replace(retired_at=int(time.time()), gone_at=int(time.time())))
                unused = [key for key in unused if key.is_urgent]
            if not unused:
                unused = [table.make(domain, keys[0].key_type)._replace(is_urgent=int(is_urgent))]
                table.update(unused[0])
            new += unused
    record_keys(config, "rotate", [key for key in new if key.name not in {before.name for before in known}])
    click.echo(records_text(new))
    click.echo(rotation_text(old, is_urgent))
    _mention_unsigned(config, {domain})


@dkim.command()
@click.argument("domain", callback=_domain, required=False)
@json_option
@with_settings
def records(source: ConfigSource, domain: str, as_json: bool) -> None:
    """Print the DNS records that should be published."""
    from mailguard.cli.dkim.wording import NO_KEYS, records_text
    from mailguard.store.dkim_keys.table import known_keys

    keys = [key for key in known_keys(source.load(), domain) if key.state(time.time()) != "removable"]
    if as_json:
        print_json({"name": key.name, "value": key.record} for key in keys)
    else:
        click.echo(records_text(keys) if keys else NO_KEYS, err=not keys)


@dkim.command()
@click.argument("domain", callback=_domain, required=False)
@json_option
@with_settings
def status(source: ConfigSource, domain: str, as_json: bool) -> None:
    """Look for each key in DNS, and say whether it is in use and when an old record can go."""
    from mailguard.cli.dkim.wording import NO_KEYS, status_line, status_object
    from mailguard.store.dkim_keys.table import known_keys, update_keyring
    from mailguard.store.dkim_keys.watch import review

    update_keyring(config := source.load())
    sightings = review(config, known_keys(config, domain))
    keys = [key for key in known_keys(config, domain) if key.name in sightings]
    if as_json:
        print_json(status_object(key, sightings[key.name]) for key in keys)
    else:
        click.echo("\n".join(status_line(key, sightings[key.name]) for key in keys) or NO_KEYS, err=not keys)
    _mention_unsigned(config, {key.domain for key in keys})


@dkim.command("import")
@click.option("--opendkim", type=_PATH, metavar="FILE", help="Its opendkim.conf, or a KeyTable.")
@click.option("--rspamd", type=_PATH, metavar="PATH", help="Its folder of settings, or a dkim_signing.conf.")
@click.option("--key", "key_file", type=_PATH, metavar="FILE", help="One private key, of either program.")
@click.option("--domain", callback=_domain, metavar="DOMAIN", help="Take only this domain's keys.")
@click.option("--selector", metavar="NAME", help="For --key: what stands before ._domainkey in DNS.")
@with_settings
def import_(
    source: ConfigSource,
    opendkim: Path | None,
    rspamd: Path | None,
    key_file: Path | None,
    domain: str,
    selector: str | None,
) -> None:
    """Take over OpenDKIM's or rspamd's keys. Their files and your DNS records stay as they are."""
    from mailguard.cli.dkim.found import Found
    from mailguard.cli.dkim.importing import import_keys
    from mailguard.cli.dkim.opendkim import opendkim_keys
    from mailguard.cli.dkim.rspamd import rspamd_keys
    from mailguard.cli.dkim.wording import status_line

    if sum(map(bool, (opendkim, rspamd, key_file))) != 1:
        raise click.UsageError("expected one of --opendkim, --rspamd and --key")
    if bool(key_file) != bool(selector) or (key_file and not domain):
        raise click.UsageError("--key, --domain and --selector go together")
    config = source.load()
    domains = [domain] if domain else sorted(config.signing.names)
    if opendkim:
        found = opendkim_keys(opendkim, domains, domain)
    elif rspamd:
        found = rspamd_keys(rspamd, domains, domain)
    elif key_file and selector:
        (found := Found()).take(domain, selector, key_file)
    imported = import_keys(config, found)
    record_keys(config, "import", [key for key, _ in imported.keys])
    for key, sighting in imported.keys:
        click.echo(status_line(key, sighting))
    for note in imported.notes:
        click.echo(note, err=True)
    _mention_unsigned(config, {key.domain for key, _ in imported.keys})
    if imported.problems:
        raise MailguardError("\n  ".join(["not imported:", *imported.problems]))
    if not imported.keys:
        raise MailguardError(f"{opendkim or rspamd}: it leads to no key{f' for {domain}' * bool(domain)}")


def record_keys(config: "Config", method: str, keys: "list[KeyEntry]") -> None:
    from mailguard.config.tenants import owner_of
    from mailguard.services.actor import at_the_shell
    from mailguard.services.audit import record

    for key in keys:
        owner = owner_of(config.tenancy.of_domain(key.domain))
        record(at_the_shell(config), "add-key", key.name, [owner], method=method)


def _mention_unsigned(config: "Config", domains: set[str]) -> None:
    if unsigned := sorted(domains - config.signing.names):
        click.echo(
            f"To sign with these keys, add {', '.join(unsigned)} to signing.domains, and reload the daemon.",
            err=True,
        )
