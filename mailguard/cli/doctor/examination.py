"""Checks an installation from its config to its next hop."""

from collections.abc import Callable, Iterator
from pathlib import Path

from mailguard.cli.doctor.connections import check_certificate, check_listeners, check_next_hop
from mailguard.cli.doctor.dns import check_dns
from mailguard.cli.doctor.finding import Finding
from mailguard.cli.doctor.journey import Journey, follow
from mailguard.cli.doctor.judging import check_failures, check_semantic
from mailguard.cli.doctor.kept_mail import check_digests, check_history, check_quarantine
from mailguard.cli.doctor.other_servers import check_past_results
from mailguard.cli.doctor.own_domains import check_keys, check_policies
from mailguard.cli.doctor.postfix import check_milter_is_asked, check_way_back
from mailguard.cli.doctor.scanning import check_attachments, check_clamav, check_pictures
from mailguard.cli.doctor.sources import check_sources
from mailguard.cli.doctor.state import check_permissions, check_store, obstacle_to_writing, pooler_problem
from mailguard.config import Config
from mailguard.config.filter import OBSERVING
from mailguard.core.errors import MailguardError
from mailguard.languages.checking import check_languages

_STATE_CHECKS = (
    check_store,
    check_history,
    check_quarantine,
    check_digests,
    check_past_results,
    check_semantic,
    check_failures,
    check_keys,
)
_CONNECTION_CHECKS = (
    check_certificate,
    check_listeners,
    check_next_hop,
    check_milter_is_asked,
    check_way_back,
    check_dns,
    check_policies,
)
_CONTENT_CHECKS = (check_sources, check_clamav, check_attachments, check_pictures)


def examine(
    load_config: Callable[[], Config], file: Path | None, journey: Journey | None = None
) -> Iterator[Finding]:
    try:
        check_languages(config := load_config())
    except (MailguardError, OSError) as error:
        yield Finding("config", str(error), "correct the file; `mailguard config reference` lists every key")
        return
    yield Finding("config", f"{file} is valid" if file else "there is no file, so the defaults apply")
    if config.filter.observes:
        remedy = "" if config.history.enabled else "set history.enabled: true, or nothing can be compared"
        yield Finding("mode", OBSERVING, remedy)
    yield from check_permissions(config)
    # Sound files look damaged on a full disk or to the wrong user, and the remedy for damage would lose them.
    can_look = not obstacle_to_writing(config.state_dir)
    if problem := pooler_problem(config):
        can_look = False
        yield problem
    for check in _STATE_CHECKS * can_look + _CONNECTION_CHECKS + _CONTENT_CHECKS:
        yield from check(config)
    if journey:
        yield from follow(config, journey)
