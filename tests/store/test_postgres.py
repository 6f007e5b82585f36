import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailguard.cli.doctor.state import check_store
from mailguard.config.store import StoreUrl
from mailguard.core.errors import MailguardError
from mailguard.store.db import postgres_link
from mailguard.store.db.database import StoreError, UnreachableError
from mailguard.store.follower import catch_up
from mailguard.store.store import open_store
from tests.support.command import mailguard
from tests.support.mail import message, sample
from tests.support.network import free_port
from tests.support.postgres import PASSWORD
from tests.support.site import Site

PEOPLE = [
    "zoë@example.test",
    "日本@example.test",
    "a-b@example.test",
    "aa@example.test",
    "50%?'\\@example.test",
]


def taught(site):
    site.trained().teach(("ham", sample("ham", 60)), category="News")
    for number, person in enumerate(PEOPLE):
        site.teach(("ham", sample("spam", 900 + number)), user=person)
    return site


def state(site):
    with open_store(site.config) as store:
        order = store.database.query("SELECT name FROM layers ORDER BY name")
    return order, site.counts(), [site.scores(person) for person in PEOPLE]


@pytest.mark.parametrize(
    "options",
    [
        "ENCODING 'UTF8' LOCALE_PROVIDER icu ICU_LOCALE 'sv-SE'",
        "ENCODING 'LATIN1' LOCALE_PROVIDER icu ICU_LOCALE 'de-DE'",
        "ENCODING 'SQL_ASCII'",
    ],
)
def test_scores_and_order_are_those_of_sqlite(postgres, tmp_path, options):
    shared = taught(Site(tmp_path / "shared", postgres.new_url(options)))
    assert state(shared) == state(taught(Site(tmp_path / "alone")))
    assert not list(shared.state.glob("*.sqlite"))


def test_an_encoding_that_cannot_hold_every_address_is_refused(postgres, tmp_path):
    with pytest.raises(StoreError, match="EUC_JP; create it with ENCODING 'UTF8'"):
        Site(tmp_path, postgres.new_url("ENCODING 'EUC_JP'")).trained(1)


def test_hosts_that_refit_at_once_agree(postgres, tmp_path):
    url = postgres.new_url()
    hosts = [Site(tmp_path / name, url) for name in "abc"]
    alone = taught(Site(tmp_path / "alone"))
    alone.refit()
    taught(hosts[0])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(Site.refit, hosts))
    for host in hosts:
        catch_up(host.config)
        assert state(host) == state(alone)


def test_a_slow_answer_is_waited_for(postgres, tmp_path, monkeypatch):
    with open_store(Site(tmp_path, postgres.new_url()).config, create=True) as store:
        monkeypatch.setattr(postgres_link, "_SILENCE_SECONDS", 0.5)
        assert store.database.query("SELECT 7 FROM pg_sleep(2)") == [(7,)]


def test_a_frozen_server_fails_a_write_in_seconds_and_the_next_succeeds(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_url()).trained(3)
    with open_store(site.config) as store:
        with pytest.raises(UnreachableError, match="does not answer"), store.changing():
            store.database.query("DELETE FROM lessons")
            with postgres.frozen():
                began = time.monotonic()
                store.lessons.save_steps([(1, 1)])
        assert time.monotonic() - began < 20
        assert store.words.layer("").spam == 3
    assert site.teach(("spam", message())).new == 1
    assert site.counts()[:2] == (4, 3)


def test_a_connection_that_alone_goes_silent_is_given_up(postgres, tmp_path):
    with open_store(Site(tmp_path, postgres.new_url()).trained(3).config) as store:
        [(pid,)] = store.database.query("SELECT pg_backend_pid()")
        os.kill(pid, signal.SIGSTOP)
        try:
            with pytest.raises(UnreachableError, match="does not answer"):
                store.words.layers()
            assert store.words.layer("").spam == 3
        finally:
            os.kill(pid, signal.SIGCONT)


def test_a_lost_connection_does_not_carry_on_outside_its_transaction(postgres, tmp_path):
    site = Site(tmp_path, postgres.new_url()).trained(3)
    with open_store(site.config) as store, pytest.raises(UnreachableError), store.changing():
        [(pid,)] = store.database.query("SELECT pg_backend_pid()")
        postgres.administer(f"SELECT pg_terminate_backend({pid}, 10000)")
        for _ in range(2):
            with pytest.raises(UnreachableError):
                store.database.query("DELETE FROM lessons")
    assert site.counts()[:2] == (3, 3)


@pytest.mark.parametrize(
    ("url", "settings"),
    [
        ("postgres://u:p%40%2F:#@db/m", {"user": "u", "password": "p@/:#", "host": "db", "dbname": "m"}),
        ("postgresql://[::1]:1,b:2/m", {"host": "::1,b", "port": "1,2", "dbname": "m"}),
        ("postgresql:///m?host=/run/postgresql", {"host": "/run/postgresql", "dbname": "m"}),
        (" postgresql://db?password=a=b ", {"host": "db", "password": "a=b"}),
    ],
)
def test_urls_are_read_as_libpq_reads_them(url, settings):
    assert StoreUrl(url).settings == settings


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://u:zebra/zebra@db/m",
        "postgresql://u:123/zebra@db/m",
        "postgresql://u:zebra@zebra@db/m",
        "postgresql://u:1?user=zebra@db/m",
        "postgresql://u:zebra%zz@db/m",
        "postgresql://u:zebra",
        "postgresql://db:1?password=a@zebra",
        "postgresql://db/m?password=a&zebra=b",
        "postgresql://db/m?sslmode=require?password=zebra",
        "postgresql://db/m&password=zebra",
        "postgresql:///u:zebra@db/m",
        "mysql://u:zebra@db/m",
        "host=db password=zebra",
    ],
)
def test_a_malformed_url_is_refused_and_not_repeated(tmp_path, url):
    with pytest.raises(MailguardError, match=r"store\.url: .*%40") as refusal:
        Site(tmp_path, url)
    assert "zebra" not in str(refusal.value)


@pytest.mark.parametrize("server", ["up", "down", "refusing"])
def test_no_command_shows_the_password(postgres, tmp_path, server):
    url = postgres.new_url()
    if server == "down":
        url = f"postgresql://127.0.0.1:{free_port()}/m?password={PASSWORD}&sslpassword={PASSWORD}"
    site = Site(tmp_path, url.replace(PASSWORD, PASSWORD + "x") if server == "refusing" else url)
    for command in (["config", "show"], ["train", "--spam", "-"], ["stats"]):
        succeed = server == "up" or command[0] == "config"
        done = mailguard(*command, "--config", site.file, stdin=message(), succeed=succeed)
        assert b"postgresql://" in (output := done.stdout + done.stderr)
        assert PASSWORD.encode() not in output
    findings = list(check_store(site.config))
    assert bool(findings[0].remedy) == (server != "up")
    assert PASSWORD not in f"{findings} {site.config}"


def test_the_password_may_be_in_a_file_or_a_credential(postgres, tmp_path, monkeypatch):
    url = postgres.new_url().replace(f":{PASSWORD}", "")
    site = Site(tmp_path, url, store={"password_file": "file", "password_credential": "credential"})
    with pytest.raises(StoreError, match="file: No such file"):
        site.trained(1)
    (tmp_path / "file").write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    site.trained(1)
    os.rename(tmp_path / "file", tmp_path / "credential")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert site.counts()[:2] == (1, 1)


def test_a_missing_driver_is_named(tmp_path):
    site = Site(tmp_path, f"postgresql://127.0.0.1:{free_port()}/m")
    program = "import sys; sys.modules['psycopg'] = None; from mailguard.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "stats", "--config", site.file], capture_output=True
    )
    assert done.stderr.startswith(b"mailguard: store.url needs the PostgreSQL driver (")
    assert b"pip install '.[postgres]'" in done.stderr
