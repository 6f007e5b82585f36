"""The checks that wait for other servers. Training, `evaluate` and `check` never load them."""

from mailguard.checks.check import Check

NETWORK_CHECKS: list[type[Check]] = []
"""They run side by side, each from its stage on."""
