"""From accounts to a sample: survey them all, share out the reading, and read. Nothing is changed."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from mailguard.cli.adopt.accounts import Failed, FoundAccount
from mailguard.cli.adopt.reading import Specimen, Survey, read_account, survey_account
from mailguard.cli.adopt.sample import Sample, choose, fair_shares, latest_time
from mailguard.config import Config
from mailguard.core.errors import MailguardError
from mailguard.store.lessons import LABELS

Progress = Callable[[Sequence[FoundAccount], str], Iterable[FoundAccount]]

# An account's candidates are held in memory until all are surveyed, so they are limited by its equal share.
_MOST_SHARES = 20


class Plan(NamedTuple):
    surveys: dict[str, Survey]
    sample: Sample


def make_plan(
    config: Config,
    accounts: Sequence[FoundAccount],
    messages: int,
    days: int,
    progress: Progress,
    failed: Failed,
) -> Plan:
    """An account that fails is reported, and the others go on."""
    floor, wait_seconds = 2 * config.filter.min_lessons, config.following.wait_days * 86400
    most = min(messages, max(_MOST_SHARES * messages // (2 * len(accounts)), 2 * floor))
    surveys: dict[str, Survey] = {}
    for found in progress(accounts, "Listing"):
        try:
            with found.open() as account:
                surveys[found.name] = survey_account(account, most, wait_seconds)
        except (MailguardError, OSError) as error:
            failed(found.name, error)
    latest = latest_time(
        candidate.time
        for surveyed in surveys.values()
        for some in surveyed.likely.values()
        for candidate in some
    )
    for survey in surveys.values():
        survey.keep_since(latest - days * 86400)
    quotas = {
        label: fair_shares(
            {
                name: len(surveyed.likely[label]) + len(surveyed.fresh[label])
                for name, surveyed in surveys.items()
            },
            messages // 2,
            floor,
        )
        for label in LABELS
    }
    specimens: list[Specimen] = []
    for found in progress([found for found in accounts if found.name in surveys], "Reading"):
        its_quotas = {label: quotas[label][found.name] for label in LABELS}
        try:
            with found.open() as account:
                specimens += read_account(config, found.name, account, surveys[found.name], its_quotas)
        except (MailguardError, OSError) as error:
            failed(found.name, error)
    return Plan(surveys, choose(specimens, messages, config.filter.min_lessons))
