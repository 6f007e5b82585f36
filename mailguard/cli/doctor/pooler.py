"""A pooler, such as PgBouncer, in front of PostgreSQL."""

from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.store.db.database import PoolFullError, StoreError
from mailguard.store.db.opening import shares_sessions


def pooler_problem(config: Config) -> Finding | None:
    try:
        if config.store.url and shares_sessions(config):
            fact = "a pooler shares its sessions among clients, so statements can reach the wrong schema"
            return Finding("store", fact, "set PgBouncer's pool_mode to session for this database")
    except PoolFullError as error:
        return Finding(
            "store", str(error), "raise the pool's size, and check that the pooler reaches its server"
        )
    except StoreError:
        # The store's own check gives the cause.
        pass
    return None
