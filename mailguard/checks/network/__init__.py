"""The checks that wait for other servers. Training, `evaluate` and a plain `check` never load them."""

from mailguard.checks.check import check_in
from mailguard.config.known_checks import NETWORK

NETWORK_CHECKS = [check_in(f"{__package__}.{module}") for module in NETWORK]
