"""Three daemons on one database."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mailguard.learning.training.trainer import open_trainer
from mailguard.records.history.database import Query, open_history
from mailguard.records.quarantine.spool import Spool
from mailguard.store.db.database import StoreError
from mailguard.store.follower import store_health
from mailguard.store.sent import SentMessage
from tests.support.command import mailguard
from tests.support.http import WebDaemon
from tests.support.mail import message, sample
from tests.support.network import wait_until
from tests.support.postgres import PASSWORD
from tests.support.sink import Sink
from tests.support.site import Site
from tests.support.smtp import send, verdict_of

HELD = "careful@example.test"


class Host(Site):
    def __init__(self, folder, url, sink):
        super().__init__(
            folder,
            url,
            server={"hostname": f"{folder.name}.example.test"},
            people={"recipients": {HELD: {"quarantine_above": 0.99}}},
        )
        self.daemon = WebDaemon(folder, relay=sink.port, config=self.file.read_text())

    @property
    def health(self):
        return store_health(self.config)


@pytest.fixture
def sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def hosts(postgres, sink, tmp_path):
    url = postgres.new_url()
    hosts = [Host(tmp_path / name, url, sink) for name in "abc"]
    with contextlib.ExitStack() as stack:
        for host in hosts:
            stack.enter_context(host.daemon)
        hosts[0].trained()
        wait_for_agreement(hosts)
        yield hosts
    assert all(PASSWORD not in host.daemon.log for host in hosts)


def wait_for_agreement(hosts):
    wait_until(lambda: all(host.health.reachable and host.scores() == hosts[0].scores() for host in hosts))


def verdict(host, sink, raw):
    assert send(host.daemon.port, raw).startswith("250")
    return verdict_of(sink.messages[-1].data)


def test_what_one_host_learns_counts_on_all(hosts, sink):
    first, second, third = hosts
    raw = sample("spam", 500)
    assert [verdict(host, sink, raw) for host in hosts] == ["spam"] * 3
    assert second.teach(("ham", raw)).new == third.teach(("ham", raw)).known == 1
    wait_until(lambda: verdict(first, sink, raw) == "ham", seconds=5)

    first.teach(("spam", sample("ham", 501)), user="reader@example.test")
    wait_until(lambda: verdict(third, sink, sample("ham", 501)) == "spam", seconds=5)

    reply = message("casino pills", headers="In-Reply-To: <sent@example.test>\n")
    rule = second.judge(reply).rule
    with open_trainer(third.config) as trainer:
        trainer.note_sent([SentMessage(b"sent@example.test", "reader@example.test")])
    assert third.judge(reply).rule != rule
    wait_until(lambda: second.judge(reply) == third.judge(reply), seconds=5)


def test_any_host_releases_held_mail_and_it_arrives_once(hosts, sink):
    first, second, third = hosts
    assert send(second.daemon.port, sample("spam", 900), recipients=(HELD,)).startswith("250")

    def entries():
        with contextlib.suppress(StoreError), open_history(first.config) as history:
            return history.search(Query())

    [entry] = wait_until(entries)
    assert (entry.host, entry.action, sink.messages) == ("b.example.test", "quarantine", [])
    wait_until(lambda: first.daemon.api("/quarantine").json and not Spool(second.state).ids())
    second.daemon.kill()
    assert mailguard("quarantine", "show", entry.id, "--config", first.file).stdout == sample("spam", 900)
    with ThreadPoolExecutor(4) as pool:
        path = f"/quarantine/{entry.id}/release"
        statuses = list(pool.map(lambda host: host.daemon.api(path, "POST").status, [first, third] * 2))
    assert statuses.count(200) == len(sink.messages) == 1 and not third.daemon.api("/quarantine").json


def test_mail_flows_while_the_database_is_killed_under_load(hosts, sink, postgres):
    steady, restarted, done = hosts[:2], hosts[2], threading.Event()
    confirmed = []

    def send_mail(host):
        sent = 0
        while sent < 5000 and not done.wait(0.02):
            assert send(host.daemon.port, sample("spam", 900)).startswith("250")
            sent += 1
        return sent

    def teach(host, numbers):
        for number in numbers:
            if done.wait(0.05):
                break
            with contextlib.suppress(StoreError):
                host.teach(("spam", raw := sample("spam", number)))
                confirmed.append(raw)

    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(send_mail, host) for host in steady]
        teachers = [pool.submit(teach, host, range(1000 + n, 5000, 2)) for n, host in enumerate(steady)]
        try:
            wait_until(lambda: len(confirmed) >= 10)
            postgres.kill()
            try:
                wait_until(lambda: all("cannot be reached" in host.health.error for host in hosts))
                assert steady[0].daemon.request("/healthz").json["status"] == "degraded"
                assert "mailguard_store_reachable 0" in steady[0].daemon.request("/metrics").text
                before = len(sink.messages)
                restarted.daemon.stop()
                restarted.daemon.__enter__()
                assert send(restarted.daemon.port, sample("spam", 900)).startswith("250")
                train = mailguard(
                    "train", "--config", restarted.file, "--ham", "-", stdin=message(), succeed=False
                )
                assert b"cannot be reached" in train.stderr
                sink.wait_for(before + 20)
            finally:
                postgres.start()
            before = len(confirmed)
            wait_until(lambda: len(confirmed) >= before + 10)
        finally:
            done.set()
    for teacher in teachers:
        teacher.result()
    assert len(sink.messages) == sum(sender.result() for sender in senders) + 1
    assert {verdict_of(received.data) for received in sink.messages} == {"spam"}
    wait_for_agreement(hosts)
    assert restarted.daemon.request("/healthz").json["status"] == "ok"
    assert restarted.teach(*[("spam", raw) for raw in confirmed]).known == len(confirmed)
    assert restarted.counts()[0] >= 40 + len(confirmed)


def test_a_frozen_database_is_reported_and_holds_nothing_up(hosts, sink, postgres):
    host, raw = hosts[0], sample("spam", 900)
    with postgres.frozen():
        assert verdict(host, sink, raw) == "spam"
        wait_until(lambda: all("does not answer" in host.health.error for host in hosts))
        assert verdict(host, sink, raw) == "spam"
        assert PASSWORD not in (host.state / "store-status.json").read_text()
        for command in (["check", "-"], ["filter"]):
            done = mailguard(*command, "--config", host.file, stdin=raw, env={"PYTHONPROFILEIMPORTTIME": "1"})
            assert b"spam" in done.stdout
            assert b"numpy" in done.stderr and b"psycopg" not in done.stderr
        with pytest.raises(StoreError, match="does not answer"):
            host.teach(("ham", raw))
    host.teach(("ham", raw))
    wait_for_agreement(hosts)
    assert verdict(hosts[2], sink, raw) == "ham"
