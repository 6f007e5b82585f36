"""The checks that wait for other servers. Training, `evaluate` and a plain `check` never load them."""

from mailguard.checks.check import Check
from mailguard.checks.network.arc import Arc
from mailguard.checks.network.client_lists import ClientLists
from mailguard.checks.network.dkim import Dkim
from mailguard.checks.network.dmarc import Dmarc
from mailguard.checks.network.domain_lists import DomainLists
from mailguard.checks.network.greylist import Greylist
from mailguard.checks.network.outbound import Outbound
from mailguard.checks.network.spf import Spf
from mailguard.checks.network.virus import Virus

NETWORK_CHECKS: list[type[Check]] = [
    Virus,
    Spf,
    Dkim,
    Arc,
    Dmarc,
    ClientLists,
    DomainLists,
    Greylist,
    Outbound,
]
"""They run side by side, each from its stage on."""
