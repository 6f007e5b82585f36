"""How domain names relate to each other. All of them are canonical: in lower case and ASCII."""

import functools
import re
from typing import Any

MAX_NAME = 253
_LABEL = "[a-z0-9_-]{1,63}"
_HOST_NAME = re.compile(rf"(?:{_LABEL}\.)+(?![0-9]+$){_LABEL}")


def is_host_name(name: str) -> bool:
    """It has two labels or more, and is not an address."""
    return len(name) <= MAX_NAME and _HOST_NAME.fullmatch(name) is not None


@functools.lru_cache(maxsize=2048)
def registered_domain(host: str) -> str:
    """example.co.uk for www.example.co.uk. Each customer of a shared host such as github.io has their own.

    A public suffix is returned as it is.
    """
    return _public_suffixes().privatesuffix(host) or host


@functools.cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList()
