"""How long a tenant's pages take on a large site. Usage: python -m benchmarks.tenant_pages"""

import argparse
import contextlib
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from mailguard.core.envelope import Envelope
from mailguard.filter.checks.check import Mail
from mailguard.records.history.recording import Rows, rows_for, write_rows
from mailguard.services import operators
from tests.support.held import hold
from tests.support.http import WebDaemon
from tests.support.mail import sample
from tests.support.postgres import Postgres
from tests.support.site import Site, record_of

TENANTS, ENTRIES, HELD, TEXTS, REQUESTS = 500, 200_000, 5000, 2000, 3
PAGES = (
    *("/", "/history", "/history?q=user7", "/history?verdict=spam", "/messages/ID", "/unsure", "/quarantine"),
    *("/history?sender=garcia", "/history?recipient=user7", "/history?q=user7@t0.example&status=delivered"),
    *("/senders", "/campaigns", "/campaigns/ID", "/report", "/rules", "/words", "/outbound", "/dmarc"),
)
LARGE_SHARE = 0.05
"""Of all mail, what the tenant `t0` has. The others have equal shares."""


def batches(site: Site, entries: int) -> Iterator[list[Rows]]:
    """Over the last week. A tenth is for two tenants, and a tenth is outgoing."""
    chance, began = random.Random(1), time.time() - 6 * 86400
    mails = [Mail(Envelope(), sample(("ham", "spam")[n % 2], 100 + n)) for n in range(TEXTS)]
    records = [record_of(mail, site.engine.judge(mail)) for mail in mails]

    def somebody() -> str:
        tenant = 0 if chance.random() < LARGE_SHARE else chance.randrange(1, TENANTS)
        return f"user{chance.randrange(10)}@t{tenant}.example"

    def rows(number: int) -> Rows:
        record, login = chance.choice(records), somebody() if number % 10 == 0 else ""
        recipients = [somebody() for _ in range(1 + (number % 10 == 1))]
        if login:
            recipients = [f"friend@far{chance.randrange(3000)}.example"]
        record.envelope = Envelope("smtp", sender="a@b.example", recipients=tuple(recipients), login=login)
        record.seen_at = began + number * 6 * 86400 / entries
        return rows_for(record, "mx", site.config.people)

    for start in range(0, entries, 5000):
        yield [rows(number) for number in range(start, min(start + 5000, entries))]


def measure(folder: Path, url: str | None, entries: int) -> None:
    settings = {"tenants": {f"t{n}": {"domains": [f"t{n}.example"]} for n in range(TENANTS)}}
    site = Site(folder / "site", url, **settings).trained()
    for batch in batches(site, entries):
        write_rows(site.config, batch)
    for number in range(HELD):
        hold(site.state, f"user1@t{number % TENANTS}.example")
    config = settings | ({"store": {"url": url}} if url else {})
    with WebDaemon(folder / "web", config=config, state_dir=site.state) as web:
        for tenant in ("t7", "t0"):
            operators.add(web.administrator(), address := f"admin@{tenant}.example", "admin", tenant)
            token = operators.new_token(web.administrator(), address).text
            cookie, mail_id = web.sign_in(address)[0], web.api("/verdicts", token=token).json[0]["id"]
            for page in PAGES:
                times = []
                for _ in range(REQUESTS):
                    began = time.perf_counter()
                    assert web.request(page.replace("ID", mail_id), Cookie=cookie).status == 200, page
                    times.append(time.perf_counter() - began)
                store = "PostgreSQL" if url else "SQLite"
                print(f"{store} {tenant} {page}: {1000 * statistics.median(times):.0f} ms", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=ENTRIES)
    parser.add_argument("stores", nargs="*", default=["sqlite", "postgresql"])
    arguments = parser.parse_args()
    for store in arguments.stores:
        with (
            tempfile.TemporaryDirectory() as folder,
            Postgres() if store == "postgresql" else contextlib.nullcontext() as server,
        ):
            measure(Path(folder), server and server.new_url(), arguments.entries)


if __name__ == "__main__":
    main()
