from typing import NamedTuple


class Finding(NamedTuple):
    topic: str
    fact: str
    remedy: str = ""
    """Empty if all is well."""
    record: str = ""
    """A DNS record to publish, as a line of a zone file."""
