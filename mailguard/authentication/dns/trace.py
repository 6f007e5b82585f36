"""A record of one message's queries and their answers, for people to read."""

from collections.abc import Iterator
from typing import NamedTuple

from mailguard.authentication.dns.wire import Answer, RecordType
from mailguard.core.safetext import printable


class Step(NamedTuple):
    """All of it is safe to print."""

    name: str
    record_type: str
    answer: str

    def __str__(self) -> str:
        return f"{self.name} {self.record_type}: {self.answer}"


class Trace:
    def __init__(self) -> None:
        self._answers: dict[tuple[str, RecordType], Answer] = {}
        self._secrets: dict[str, str] = {}

    def add(self, name: str, record_type: RecordType, answer: Answer) -> None:
        self._answers[name, record_type] = answer

    def conceal(self, secret: str, shown: str) -> None:
        self._secrets[secret] = shown

    def __iter__(self) -> Iterator[Step]:
        for (name, record_type), answer in self._answers.items():
            for secret, shown in self._secrets.items():
                name = name.replace(secret, shown)
            yield Step(printable(name, 300), record_type.name, printable(_describe(answer), 4000))


def _describe(answer: Answer) -> str:
    if answer.error:
        return answer.error
    if not answer.records:
        return "no such record" if answer.exists else "no such name"
    return ", ".join(
        '"' + record.decode("ascii", "backslashreplace") + '"' if isinstance(record, bytes) else str(record)
        for record in answer.records
    )
