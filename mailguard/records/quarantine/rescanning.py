"""A release goes past the filter, so the message is scanned again, with the signatures of today."""

import asyncio

from mailguard.config import Config
from mailguard.message.attachments.clamd import ScanError, scan


def objection_to_release(config: Config, raw: bytes) -> str:
    if not (address := config.checks.clamav):
        return ""
    try:
        found = asyncio.run(scan(address, raw, config.checks.clamav_timeout_seconds))
    except ScanError as error:
        return f"it must be scanned first, and {error}"
    return found.virus and f"ClamAV finds {found.virus} in it"
