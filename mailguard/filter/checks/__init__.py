"""A file for each check. A new one takes a line in `core/codes.py`."""

from mailguard.core.codes import LOCAL
from mailguard.filter.checks.check import Check, check_in

LOCAL_CHECKS: list[type[Check]] = [check_in(f"{__package__}.{module}") for module in LOCAL]
