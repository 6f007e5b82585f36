"""The checks that wait for other servers. Training, `evaluate` and a plain `check` never load them."""

from mailguard.core.codes import NETWORK
from mailguard.filter.checks.check import NetworkCheck, check_in

NETWORK_CHECKS: list[type[NetworkCheck]] = [check_in(f"{__package__}.{module}") for module in NETWORK]
