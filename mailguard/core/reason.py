"""Why something is so, as a code and its arguments. It becomes a sentence only when it is shown."""

from collections.abc import Sequence
from functools import reduce
from string import Formatter

from msgspec import Struct

from mailguard.core.addresses import readable
from mailguard.core.codes import REASONS


class Reason(Struct, frozen=True, array_like=True, gc=False):
    code: str
    """A key of `REASONS`. Empty where a result's check and outcome say it all."""
    arguments: "tuple[str | int | float | Reason, ...]" = ()

    def __str__(self) -> str:
        # A newer release, on another host, may have written it to a shared history.
        return filled(REASONS[self.code], self.arguments) if self.code in REASONS else self.code


Argument = str | int | float | Reason


def because(code: str, *arguments: Argument) -> Reason:
    return Reason(code, arguments)


def about(*arguments: Argument) -> Reason:
    """The arguments for the sentence of a result's own outcome."""
    return Reason("", arguments)


def listing(items: Sequence[Argument], left_out: int = 0) -> Argument:
    joined = reduce(lambda earlier, item: because("list", earlier, item), items) if items else ""
    return because("list-and-more", joined, left_out) if left_out > 0 else joined


class _Wording(Formatter):
    def get_value(self, key: int | str, args: Sequence[object], kwargs: object) -> object:
        """A damaged entry of the history may lack an argument."""
        return args[key] if isinstance(key, int) and key < len(args) else None

    def format_field(self, value: object, format_spec: str) -> str:
        if value is None:
            return "?"
        return readable(str(value)) if format_spec == "address" else format(value, format_spec)


def filled(sentence: str, arguments: Sequence[Argument]) -> str:
    return _Wording().vformat(sentence, arguments, {})
