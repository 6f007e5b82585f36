"""ClamAV. Unlike other checks, one that gets no answer holds the message up."""

import asyncio
import logging

from mailguard.config import Config
from mailguard.config.endpoint import Endpoint
from mailguard.core.part_states import note_part
from mailguard.core.reason import Reason, about, because
from mailguard.core.verdict import VIRUS, CheckResult, RuleCode
from mailguard.filter.checks.check import Mail, NetworkCheck, Results, Site

log = logging.getLogger(__name__)

# clamd has about a dozen threads, and turns away what does not fit in its short queue.
_SCANS_AT_ONCE = 4


class Virus(NetworkCheck):
    name = VIRUS

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._turns = asyncio.Semaphore(_SCANS_AT_ONCE)

    def is_enabled(self) -> bool:
        return self.config.checks.clamav is not None

    def limits_own_time(self, mail: Mail) -> bool:
        return True

    @classmethod
    def failure(cls, mail: Mail, config: Config, error: Exception) -> Results:
        return cls._unscanned(mail, str(error) or repr(error)) if config.checks.clamav else ()

    async def run(self, mail: Mail) -> Results:
        if mail.is_cut_short:
            return self._unscanned(mail, because("scan-cut-short"))
        address, seconds = self.config.checks.clamav, self.config.checks.clamav_timeout_seconds
        assert address
        try:
            async with asyncio.timeout(seconds), self._turns:
                return await self._scan(mail, address, seconds)
        except TimeoutError:
            note_part("scanner", f"{address} gave no answer within {seconds:g} seconds")
            return self._unscanned(mail, because("scan-timeout", str(address), seconds))

    async def _scan(self, mail: Mail, address: Endpoint, seconds: float) -> Results:
        from mailguard.message.attachments.clamd import TooLargeError, scan

        try:
            found = await scan(address, mail.raw, seconds)
        except TooLargeError as error:
            [unscanned] = self._unscanned(mail, str(error))
            return [unscanned._replace(effect="stop", rule=RuleCode.TOO_LARGE)]
        except Exception as error:
            note_part("scanner", str(error) or repr(error))
            raise
        note_part("scanner")
        if found.heuristic:
            return [CheckResult(self.name, "suspicious", about(found.heuristic))]
        if not found.virus:
            return [CheckResult(self.name, "clean")]
        log.info("id=%s is infected: %s", mail.envelope.id, found.virus)
        return [CheckResult(self.name, "infected", about(found.virus), "stop", RuleCode.VIRUS)]

    @classmethod
    def _unscanned(cls, mail: Mail, cause: str | Reason) -> Results:
        log.error("id=%s could not be scanned for viruses: %s", mail.envelope.id, cause)
        return [CheckResult(VIRUS, "error", about(cause), "defer", RuleCode.UNSCANNED)]
