"""What people have chosen on their own pages."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from mailguard.config import Config
from mailguard.config.cutoffs import Filtering
from mailguard.config.people import PeopleSettings
from mailguard.core.errors import MailguardError
from mailguard.languages.reader import Reader, reader_for
from mailguard.store.db.database import Database
from mailguard.store.store import open_store

_COLUMNS = "person, filtering, wants_digest, language, time_zone"


class Preference(NamedTuple):
    filtering: Filtering = "usual"
    wants_digest: bool = True
    language: str = ""
    """Empty, like the zone, if they leave it to their browser and the settings."""
    time_zone: str = ""


class Preferences:
    """A row may be under an address that has since become an alias. The person's latest counts."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def by_person(self, people: PeopleSettings) -> dict[str, Preference]:
        rows = self._database.query(f"SELECT {_COLUMNS} FROM preferences ORDER BY chosen_at, person")
        return {
            people.person(name): Preference(filtering, bool(wants), language, time_zone)
            for name, filtering, wants, language, time_zone in rows
        }

    def filtering(self) -> dict[str, Filtering]:
        """Each person's choice, oldest first, the form that the snapshot has."""
        sql = "SELECT person, filtering FROM preferences ORDER BY chosen_at, person"
        return dict(self._database.query(sql))

    def put(self, person: str, preference: Preference, chosen_at: int, people: PeopleSettings) -> None:
        self.erase(lambda name: person in (name, people.person(name)))
        if preference != Preference():
            filtering, wants_digest, language, time_zone = preference
            row = [person, filtering, int(wants_digest), language, time_zone, chosen_at]
            sql = f"INSERT INTO preferences ({_COLUMNS}, chosen_at) VALUES (?, ?, ?, ?, ?, ?)"
            self._database.query(sql, row)

    def erase(self, is_theirs: Callable[[str], bool]) -> None:
        theirs = [(name,) for name in self.filtering() if is_theirs(name)]
        self._database.execute_many("DELETE FROM preferences WHERE person = ?", theirs)


def reader_of_notice(config: Config, address: str) -> Reader:
    """While the store is out of reach, the settings choose: the notice matters more than its language."""
    person, own = config.people.person(address), Preference()
    with contextlib.suppress(MailguardError, OSError), open_store(config) as store:
        own = Preferences(store.database).by_person(config.people).get(person, own)
    return reader_for(config, person, own.language, own.time_zone)
