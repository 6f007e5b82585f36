"""What could not be read of a message. A fault costs only the part that it is in."""

from typing import Literal, NamedTuple

Problem = Literal["", "encrypted", "limit", "unreadable"]
"""Why not all that is inside a part or a file is known."""


class ProblemError(Exception):
    """A reader has met a password, a limit or damage."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem


def problem_of(error: Exception) -> Problem:
    if isinstance(error, ProblemError):
        return error.problem
    return "limit" if isinstance(error, MemoryError) else "unreadable"


class Unread(NamedTuple):
    name: bytes
    """The part's file name, if it has one."""
    problem: Problem


class Guard:
    """Goes around a reader of one part. Whatever that raises is noted in `unread`, and goes no further."""

    __slots__ = ("_name", "_unread")

    def __init__(self, unread: list[Unread], name: bytes = b"") -> None:
        self._unread, self._name = unread, name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        self._unread.append(Unread(self._name, problem_of(error)))
        if not isinstance(error, ProblemError):
            import logging

            logging.getLogger(__name__).warning("a part of a message is unreadable: %.200r", error)
        return True
