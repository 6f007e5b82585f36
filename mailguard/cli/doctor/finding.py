from typing import NamedTuple


class Finding(NamedTuple):
    topic: str
    fact: str
    remedy: str = ""
    """Empty if all is well."""
