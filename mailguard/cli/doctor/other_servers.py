"""Whether the servers in people.authentication_servers really add their headers."""

from collections.abc import Iterator, Sequence

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.core.addresses import parse_ip
from mailguard.core.errors import MailguardError
from mailguard.filter.checks.upstream import UPSTREAM
from mailguard.message.headers.authresults import genuine_headers
from mailguard.message.headers.fields import Field
from mailguard.message.headers.received import is_ours, outside_hop
from mailguard.records.history.database import Query, open_history
from mailguard.records.history.entry import Entry

_TOPIC = "authentication"
_DANGER = "so a sender can forge one"
_REMEDY = (
    "correct or remove the name in people.authentication_servers, or have that server add its header to "
    "every message before mailguard sees it (OpenDKIM: AlwaysAddARHeader yes)"
)


def check_past_results(config: Config) -> Iterator[Finding]:
    if not (names := ", ".join(config.people.authentication_servers)):
        return
    try:
        with open_history(config) as history:
            entries = [entry for entry in history.search(Query(limit=200)) if _is_outside_mail(entry, config)]
    except (MailguardError, OSError):
        entries = []
    # An older release recorded only sentences, which do not say where a result came from.
    entries = [entry for entry in entries if all(found.reason != "as-recorded" for found in entry.checks)]
    if not entries:
        yield Finding(_TOPIC, f"the history has no outside mail to try {names} on; --follow sends some")
    elif count := sum(any(found.reason == UPSTREAM for found in entry.checks) for entry in entries):
        yield Finding(_TOPIC, f"{count} of the last {len(entries)} from outside had results from {names}")
    else:
        fact = f"none of the last {len(entries)} from outside had results from {names}, {_DANGER}"
        yield Finding(_TOPIC, fact, _REMEDY)


def check_headers(config: Config, probe: list[Field], recent: Sequence[list[Field]]) -> Iterator[Finding]:
    """A gateway never sees the probe, and some milters skip this host's mail. Recent mail shows those."""
    outside = [fields for fields in recent if outside_hop(fields, config.server.trusted_networks)]
    for name in sorted(config.people.server_names):
        on_probe = genuine_headers(probe, [name], "stored")
        on_others = [
            bool(genuine_headers(fields, [name], "stored", config.server.trusted_networks))
            for fields in outside
        ]
        if on_probe or sum(on_others) > len(outside) / 2:
            yield Finding(_TOPIC, f"{name} adds its Authentication-Results header")
        else:
            yield Finding(_TOPIC, f"{name} added no Authentication-Results header, {_DANGER}", _REMEDY)


def _is_outside_mail(entry: Entry, config: Config) -> bool:
    if entry.login or entry.verdict == "none":
        return False
    try:
        return not is_ours(parse_ip(entry.client), config.server.trusted_networks)
    except ValueError:
        return False
