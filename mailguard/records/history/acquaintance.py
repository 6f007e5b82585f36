"""The domains that a person is used to hearing from."""

import logging

from mailguard.config import Config
from mailguard.core.addresses import domain_of, registered_domain
from mailguard.message.headers.senders import from_addresses
from mailguard.records.history.database import open_history
from mailguard.store.db.database import NoStoreError, StoreError

log = logging.getLogger(__name__)


def familiar_domains(config: Config, person: str, before: int) -> frozenset[str]:
    """The registered domains whose mail they got unmarked before that millisecond. It reads all entries."""
    sql = (
        "SELECT DISTINCT author, recipient FROM verdicts JOIN fates USING (id) WHERE seen_at < ? "
        "AND fates.verdict != 'spam' AND fates.action = 'deliver' AND verdicts.search LIKE ?"
    )
    try:
        with open_history(config) as history:
            rows = history.database.query(sql, [before, f"%{person.casefold()}%"])
    except NoStoreError:
        return frozenset()
    except StoreError as error:
        log.warning("the history cannot say whom a flooded person knows: %s", error)
        return frozenset()
    fields = {author.encode() for author, recipient in rows if config.people.person(recipient) == person}
    authors = [address for field in fields for address in from_addresses([(b"from", field)])[:1]]
    return frozenset(registered_domain(domain_of(address)) for address in authors)
