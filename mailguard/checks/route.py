"""Names the mailing list or forwarder of mail that looks forged, so that a correction can be about it."""

import re

from mailguard.addresses import canonical_address, domain_of, is_within, readable
from mailguard.authentication.sender import (
    FORWARDING_RULES,
    ROUTE,
    is_shared_host,
    name_hash,
    without_replays,
)
from mailguard.checks.author import auth_results, has_result
from mailguard.checks.check import Check, Mail, Results, evidence
from mailguard.checks.origin import origin_of
from mailguard.message.authresults import results_in

_LIST_ID = rb"<([^<>]*)>"
_REWRITTEN = r"srs[01][=+-].*"
_FOR_ONE_MESSAGE = r"(?:[+=*]|-\d|(?<=bounces)-|(?<=return)-).*"
_EVERYBODYS = ("", "bounce", "bounces")


class Route(Check):
    name = ROUTE

    async def run(self, mail: Mail) -> Results:
        if not mail.results or not any(one.rule in FORWARDING_RULES for one in mail.all_results()):
            return ()
        passes = [one for one in without_replays(mail.message, auth_results(mail)) if one.result == "pass"]
        hosts = (one.domain for method in ("spf", "arc", "dkim") for one in passes if one.method == method)
        if has_result(mail, self.name) or not (host := next(filter(None, hosts), "")):
            return ()
        marks = self._marks(mail, host)
        sentence = f"It came through {readable(host)}. If that forwards for you, one correction will say so."
        return [evidence(self.name, "pass", f"{name_hash(repr(marks)):x}.{host[-200:]}", sentence)]

    def _marks(self, mail: Mail, host: str) -> tuple[object, ...]:
        """What tells this list or forward from all else that the host sends."""
        message = mail.message
        list_id = message.named.get(b"list-id", b"")[:1000].strip().lower()
        list_id = found[1] if (found := re.search(_LIST_ID, list_id)) else list_id
        sender = canonical_address(origin_of(mail, self.config).sender or mail.envelope.sender or "")
        account = sender.rpartition("@")[0] if is_within(domain_of(sender), host) else ""
        account = re.sub(_FOR_ONE_MESSAGE, "", re.sub(_REWRITTEN, "", account))
        is_open_to_all = is_shared_host(host) and not list_id and account in _EVERYBODYS
        seen = results_in([message.named.get(b"arc-authentication-results", b"")])
        came_forged = any((one.method, one.result) == ("dmarc", "fail") for one in seen)
        return host, list_id, account, message.authors if is_open_to_all else [], came_forged
