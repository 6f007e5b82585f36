"""What the commands that learn share."""

import os
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from mailguard.config import Config
    from mailguard.services.lessons import LearnResult


def give_way_to_mail() -> None:
    """Learning can keep a processor busy for minutes, beside a daemon that needs one at once."""
    os.nice(10)


def report_outcome(outcome: "LearnResult") -> None:
    click.echo(f"Learned {outcome.new} new, corrected {outcome.corrected}, already knew {outcome.known}.")
    if outcome.refreshed:
        click.echo(f"Refreshed {outcome.refreshed} that an older version had learned.")
    if outcome.embedded:
        click.echo(f"Embedded {outcome.embedded} that were learned without this semantic model.")
    if outcome.contradictions:
        click.echo(f"{outcome.contradictions} given as both spam and ham were taken as ham.", err=True)


def report_store(config: "Config", user: str = "", tenant: str = "") -> None:
    from mailguard.config.tenants import owner_of
    from mailguard.core.codes import until_trained
    from mailguard.store.lessons import AGREED, SHARE_PREFIX, SITE, layer_of
    from mailguard.store.store import open_store

    person = config.people.person(user)
    tenant = tenant or config.tenancy.of_person(person)
    with open_store(config) as store:
        tenants = store.words.layer(layer_of(owner_of(tenant)))
        names = SITE, layer_of(person), AGREED, SHARE_PREFIX + layer_of(person)
        site, own, agreed, share = map(store.words.layer, names)
    spam, ham, theirs = site.spam, site.ham, ""
    for name, row in ((tenant, tenants), (person, own)):
        if name:
            spam, ham = spam + row.spam, ham + row.ham
            theirs += f", and {row.spam} and {row.ham} for {name}"
    click.echo(f"The store {store.location} now has {site.spam} spam and {site.ham} ham{theirs}.")
    if config.store.agreement and agreed.stamp:
        click.echo(f"By agreement, the site also has {agreed.spam} spam and {agreed.ham} ham from its users.")
        spam, ham = spam + agreed.spam - share.spam, ham + agreed.ham - share.ham
    least = config.filter.min_lessons
    if min(spam, ham) < least:
        needed = max(least - spam, 0), max(least - ham, 0)
        click.echo(f"Mail {until_trained(*needed, config.filter.has_starter)}.")
