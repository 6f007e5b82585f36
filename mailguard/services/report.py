"""The one report that the terminal, the console and the weekly mail all show."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta

import msgspec

from mailguard.authentication.dns.lists import DnsList
from mailguard.config import Config
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.figures import Figures, count_figures
from mailguard.services.actor import Actor, Needs, cause_for
from mailguard.services.concerns import Concern, concerns_in, counted, outages, present_concerns
from mailguard.services.dns_lists import configured_lists, lists_set_aside, probe_lists
from mailguard.services.parts import part_statuses
from mailguard.store.db.database import NoStoreError, StoreError


class Report(msgspec.Struct, frozen=True):
    first_day: date
    last_day: date
    notes: list[str]
    """What the figures do not cover."""
    attention: list[Concern]
    figures: Figures


@Needs("see", tenants=True)
def make_report(
    actor: Actor, days: int, last_day: date | None = None, lists: Sequence[DnsList] | None = None
) -> Report:
    """Over local days, the last of which is today unless given. Without `lists`, they are tested here."""
    config, last_day = actor.config, last_day or date.today()
    dates = [last_day - timedelta(ago) for ago in reversed(range(days))]
    if actor.tenant:
        lists = []
    elif lists is None:
        probe_lists(config, lists := configured_lists(config))
    attention = [*outages(part_statuses(actor)), *present_concerns(config, actor.tenant)]
    attention += [
        Concern("dns-list", f"{problem[0].upper()}{problem[1:]}.") for problem in lists_set_aside(lists)
    ]
    figures, notes = Figures(), list[str]()
    try:
        with open_history(config, tenant=actor.tenant) as history:
            starts = {day.isoformat(): _start_of(day) for day in dates}
            figures = count_figures(history, starts, _start_of(last_day + timedelta(1)))
            attention += concerns_in(figures, history.count(Query(undecided=True)))
            notes += _notes(config, history.first_seen(), dates)
    except NoStoreError:
        notes += _notes(config, None, dates)
    except StoreError as error:
        attention.append(
            Concern("unreadable", f"The history cannot be read: {cause_for(actor.tenant, error)}.", "doctor")
        )
        notes.append("There are no figures without the history.")
    return Report(dates[0], last_day, notes, attention, figures)


def _start_of(day: date) -> float:
    return datetime.combine(day, time()).timestamp()


def _notes(config: Config, first_seen: float | None, dates: list[date]) -> Iterator[str]:
    kept = config.history
    if not kept.enabled:
        yield "The history is turned off (history.enabled), so new mail is not counted."
    elif first_seen is None:
        yield "No mail is in the history yet."
    if first_seen and first_seen > _start_of(dates[0]):
        why = f" It keeps {counted(kept.days, 'day')} (history.days)." if kept.days < len(dates) else ""
        yield (
            f"The history begins on {datetime.fromtimestamp(first_seen).astimezone():%Y-%m-%d at %H:%M %Z}, "
            f"so the figures cover less than the {counted(len(dates), 'day')} asked for.{why}"
        )
    if config.filter.observes:
        yield "mailguard only observes: no mail is refused, held or flagged as spam."
