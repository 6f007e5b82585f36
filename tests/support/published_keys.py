"""Keys in a table, for tests that verify thousands of signatures or count queries."""

import asyncio

from mailguard.authentication.arc import verify_arc
from mailguard.authentication.dkim import verify_dkim
from mailguard.authentication.dns import DnsError
from mailguard.authentication.signed_message import SignedMessage


class PublishedKeys:
    """Stands for `Lookups`. `records` gives each name its TXT records, or None for a DNS failure."""

    def __init__(self, *signers, records=()):
        self.records = {signer.name: [signer.record] for signer in signers} | dict(records)
        self.asked = []
        self.most_at_once = self._waiting = 0

    async def txt(self, name):
        self.asked.append(name)
        self._waiting += 1
        self.most_at_once = max(self.most_at_once, self._waiting)
        await asyncio.sleep(0)
        self._waiting -= 1
        if (records := self.records.get(name, [])) is None:
            raise DnsError(name)
        return [record.encode("latin-1") for record in records]

    def dkim(self, raw, now=None):
        return asyncio.run(verify_dkim(SignedMessage(raw), self, now))

    def arc(self, raw):
        return asyncio.run(verify_arc(SignedMessage(raw), self))

    def dnsfunc(self, name, timeout=None):
        """The same keys for dkimpy."""
        return "".join(self.records.get(name.decode().rstrip("."), [])).encode()
