"""DNS lists of the addresses that spam is sent from."""

from mailguard.authentication.dns.lists import DnsList, check_address
from mailguard.filter.checks.check import Mail, Results, Site, Stage
from mailguard.filter.checks.network.dns_check import DnsCheck, has_outside_client, list_results
from mailguard.filter.checks.origin import origin_of


class ClientLists(DnsCheck):
    name = "client-list"
    stage = Stage.CONNECT

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.lists = [DnsList(zone.entry, "addresses") for zone in self.config.checks.client_lists]

    def is_enabled(self) -> bool:
        return bool(self.lists)

    def is_due(self, mail: Mail, stage: Stage) -> bool:
        return has_outside_client(self, mail, stage)

    async def run(self, mail: Mail) -> Results:
        ip = origin_of(mail, self.config).ip
        assert ip
        answers = await check_address(self.lookups(mail, len(self.lists)), self.lists, ip)
        return [result for found in answers for result in list_results(self.name, found, "listed-client")]
