"""And, or and not, over conditions that may be unknown. Each condition is one bit of a number."""

from typing import NamedTuple


class Group(NamedTuple):
    conditions: int
    """All of these must hold."""
    all_of: tuple["Group", ...]
    any_of: tuple["Group", ...]
    none_of: tuple["Group", ...]

    def holds(self, true: int, possible: int) -> bool:
        """Whether it surely does. With the two swapped, whether it may. `possible` includes `true`."""
        return (
            self.conditions & true == self.conditions
            and all(group.holds(true, possible) for group in self.all_of)
            and (not self.any_of or any(group.holds(true, possible) for group in self.any_of))
            and not any(group.holds(possible, true) for group in self.none_of)
        )
