from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")

_MAX_KEY_BYTES = 300


class Memo(dict[bytes, T], Generic[T]):
    """Remembers what a function made of short pieces of syntax, such as header names and HTML tags.

    Unlike lru_cache it never holds on to a large key, and a hit costs no call.
    """

    def __init__(self, function: Callable[[bytes], T], size: int = 4096) -> None:
        self._function, self._size = function, size

    def __missing__(self, key: bytes) -> T:
        value = self._function(key)
        if len(key) <= _MAX_KEY_BYTES:
            if len(self) >= self._size:
                self.clear()
            self[key] = value
        return value
