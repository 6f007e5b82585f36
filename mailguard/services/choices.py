"""Read and change a person's preferences. Every host applies a change within seconds."""

import contextlib
import time
from collections.abc import Iterable

from mailguard.config.cutoffs import Filtering
from mailguard.config.languages import Language, TimeZone, is_among, language_files
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.languages.reader import Reader, reader_for
from mailguard.learning.training.trainer import open_trainer
from mailguard.services.actor import Actor, BadUserError, Needs, Operator, person_for, reaches
from mailguard.services.audit import record
from mailguard.store.db.database import NoStoreError
from mailguard.store.preferences import Preference, Preferences
from mailguard.store.store import open_store


class BadChoiceError(BadUserError):
    """There is no such language or time zone."""


@Needs("see", tenants=True, users=True)
def all_preferences(actor: Actor) -> dict[str, Preference]:
    """Of those who have changed anything. A user sees only their own."""
    everybody = {}
    with contextlib.suppress(NoStoreError), open_store(actor.config) as store:
        everybody = Preferences(store.database).by_person(actor.config.people)
    if isinstance(actor, Operator):
        return {person: own for person, own in everybody.items() if reaches(actor, person)}
    return {person: own for person, own in everybody.items() if person == actor.person}


@Needs("see", tenants=True, users=True)
def preference_of(actor: Actor, user: str = "") -> Preference:
    return all_preferences(actor).get(person_for(actor, user), Preference())


@Needs("see", tenants=True, users=True)
def reader_of(actor: Actor, user: str = "", browser: Iterable[str] = ()) -> Reader:
    own = preference_of(actor, user)
    return reader_for(actor.config, person_for(actor, user), own.language, own.time_zone, browser)


@Needs("configure", tenants=True, users=True)
def choose(
    actor: Actor,
    user: str = "",
    filtering: Filtering | None = None,
    wants_digest: bool | None = None,
    language: str | None = None,
    time_zone: str | None = None,
) -> None:
    """What is None stays as it was. An empty language or zone withdraws that choice."""
    if not (person := person_for(actor, user)) or person.startswith(TENANT_PREFIX):
        raise BadUserError("only a person has preferences")
    offered = language_files(actor.config.self_service.translations)
    if language and not is_among(language, offered):
        raise BadChoiceError(f"expected one of the languages {', '.join(sorted(offered))}")
    try:
        time_zone = time_zone and str(TimeZone(time_zone))
    except ValueError as error:
        raise BadChoiceError(str(error)) from None
    old = preference_of(actor, user)
    new = Preference(
        filtering or old.filtering,
        old.wants_digest if wants_digest is None else wants_digest,
        old.language if language is None else language and Language(language).tag,
        old.time_zone if time_zone is None else time_zone,
    )
    with open_trainer(actor.config) as trainer, trainer.changing():
        Preferences(trainer.store.database).put(person, new, int(time.time()), actor.config.people)
    locale = {name: value for name in ("language", "time_zone") if (value := getattr(new, name))}
    record(actor, "choose", owners=[person], filtering=new.filtering, digest=new.wants_digest, **locale)
