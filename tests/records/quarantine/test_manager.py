"""Each test runs on a folder, and on the database that hosts share."""

import time

import pytest

from mailguard.cli.common.store_copy import copy_site
from mailguard.core.clock import Horizon
from mailguard.records.history.database import BadQueryError, NotFoundError
from mailguard.records.quarantine.catalogue import HeldQuery
from mailguard.records.quarantine.envelope import DamagedError
from mailguard.records.quarantine.manager import Quarantine
from mailguard.records.quarantine.sharing import Sharer
from mailguard.records.quarantine.spool import Spool
from mailguard.services.actor import NotAllowedError, User
from mailguard.services.held_mail import delete
from mailguard.services.release import NotDeliveredError, release
from tests.support.actors import admin
from tests.support.held import hold
from tests.support.sink import HANG_UP, Sink
from tests.support.stores import only_sqlite

ANN, BOB, CY, DI = "ann@example.test", "bob@example.test", "cy@example.test", "di@bücher.test"
only_postgres = pytest.mark.parametrize("new_site", ["postgresql"], indirect=True)


@pytest.fixture(scope="module")
def running_sink():
    with Sink() as sink:
        yield sink


@pytest.fixture
def site(new_site, running_sink, tmp_path):
    running_sink.reset()
    people = {"aliases": {"boss@example.test": ANN}}
    site = new_site(tmp_path, server={"relay": f"127.0.0.1:{running_sink.port}"}, people=people)
    site.sink, site.quarantine = running_sink, Quarantine(site.config)
    return site


def put(site, *recipients, **details):
    mail_id = hold(site.state, *recipients, **details)
    if site.url:
        Sharer(site.config).share()
        assert not Spool(site.state).ids()
    return mail_id


def found(site, *query, **named):
    return [(one.id, one.recipients) for one in site.quarantine.search(HeldQuery(*query, **named))[0]]


def test_a_person_finds_all_their_mail_and_nobody_elses_name(site):
    fourth, other = put(site, BOB, CY, DI, "Boss+x@Example.test"), put(site, BOB, "joann@example.test")
    assert found(site, recipient=f"Ann <{ANN}>") == [(fourth, ["Boss+x@Example.test"])]
    assert found(site, recipient="@xn--bcher-kva.test") == [(fourth, [DI])]
    assert found(site, CY, recipient=ANN) == [] and found(site, CY)[0][0] == fourth
    assert site.quarantine.read(fourth, CY)[0].score == 0.91
    with pytest.raises(NotFoundError):
        site.quarantine.read(other, ANN)
    for service in (release, delete):
        with pytest.raises(NotFoundError):
            service(admin(site.config), other, ANN)
    with pytest.raises(BadQueryError):
        delete(admin(site.config), other, " ")


@pytest.mark.parametrize(
    "text",
    ['"It\'s your TURN"', "Grüße", "grusse", "From: kim@", "Kim Lee <kim@shop.example>", "it\u2019s boss@"],
)
@only_sqlite
def test_search_takes_text_as_it_is_pasted(site, text):
    wanted = put(
        site, "boss@example.test", subject="It\u2019s your turn, GRÜSSE", author="Kim Lee <kim@shop.example>"
    )
    put(site, "joakim@example.test")
    assert [mail_id for mail_id, _ in found(site, text)] == [wanted]


def test_mail_of_one_second_is_in_order_and_paging_misses_none(site):
    second = int(time.time())
    ids = [put(site, ANN, at=second + n / 10) for n in range(8)][::-1]
    assert site.quarantine.ids(HeldQuery()) == ids
    assert site.quarantine.ids(HeldQuery(before=ids[2])) == ids[3:]
    delete(admin(site.config), ids[2])
    assert site.quarantine.ids(HeldQuery(before=ids[2]))[-5:] == ids[3:]


def test_each_recipient_is_settled_alone(site):
    mail_id = put(site, ANN, BOB, CY)
    assert found(site) == [(mail_id, [ANN, BOB, CY])]
    release(User(site.config, ANN), mail_id)
    assert site.counts(f"user:{ANN}")[:2] == (0, 1)
    delete(admin(site.config), mail_id, BOB)
    assert found(site) == [(mail_id, [CY])]
    release(admin(site.config), mail_id)
    assert [copy.rcpts for copy in site.sink.messages] == [[f"RCPT TO:<{to}>".encode()] for to in (ANN, CY)]
    assert site.quarantine.count() == 0


@pytest.mark.parametrize("rule", ["virus", "rule:programs"])
@only_sqlite
def test_only_an_administrator_releases_a_virus_or_what_a_rule_held(site, rule):
    mail_id = put(site, ANN, rule=rule)
    with pytest.raises(NotAllowedError):
        release(User(site.config, ANN), mail_id)
    assert not site.sink.messages
    assert bool(release(admin(site.config), mail_id).warning) == (rule == "virus")


def test_a_next_hop_that_hangs_up_after_the_data_leaves_it_in_doubt(site):
    mail_id = put(site, ANN)
    for stage, told, in_doubt in (
        ("DATA", "was not delivered", False),
        (".", "may have been delivered", True),
    ):
        site.sink.script = {stage: HANG_UP}
        with pytest.raises(NotDeliveredError, match=told):
            release(admin(site.config), mail_id)
        assert site.quarantine.read(mail_id)[0].holds[0].maybe_delivered == in_doubt


@pytest.mark.parametrize(
    "damage",
    [
        lambda old: old[:-5],
        lambda old: old[: old.index(b"\r\n") + 2],
        lambda old: old.replace(b"Number", b"Nimber"),
    ],
)
@only_sqlite
def test_a_damaged_message_is_neither_released_nor_learned(site, damage):
    file = site.state / "quarantine" / put(site, ANN)
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(DamagedError):
        release(admin(site.config), file.name)
    assert not site.sink.messages and not (site.state / "store.sqlite").exists() and file.exists()


@only_sqlite
def test_a_damaged_envelope_expires(site):
    old, young = (put(site, ANN, at=time.time() - age) for age in (1000, 0))
    for mail_id in (old, young):
        (site.state / "quarantine" / mail_id).write_bytes(b"\0" * 100)
    site.quarantine.expire(Horizon(time.time() - 500))
    assert site.quarantine.unreadable() == [young]


def test_forgetting_a_person_leaves_no_trace_of_them(site):
    shared, _ = put(site, ANN, BOB), put(site, ANN)
    release(admin(site.config), shared, ANN)
    assert [site.quarantine.erase(lambda _, to: site.config.people.person(to) == ANN) for _ in range(2)] == [
        2,
        0,
    ]
    assert release(admin(site.config), shared).recipients == [BOB]


@only_postgres
def test_one_hosts_slow_clock_does_not_age_shared_mail(site):
    put(site, ANN, at=time.time() - 40 * 86400)
    site.quarantine.expire(Horizon(time.time() - 30 * 86400))
    assert site.quarantine.count() == 1
    site.quarantine.expire(Horizon(time.time() + 60))
    assert site.quarantine.count() == 0


@only_postgres
def test_a_file_left_by_a_crash_does_not_bring_released_mail_back(site):
    file = site.state / "quarantine" / hold(site.state, ANN)
    left = file.read_bytes()
    Sharer(site.config).share()
    release(admin(site.config), file.name)
    file.write_bytes(left)
    Sharer(site.config).share()
    assert site.quarantine.count() == 0


@only_postgres
def test_held_mail_comes_along_from_postgresql(site):
    mail_id = put(site.trained(1), ANN, BOB)
    delete(admin(site.config), mail_id, BOB)
    running = Sharer(site.config)
    copy_site(site.config, to_postgres=False, may_discard=False)
    running.share()
    site.url = None
    assert Quarantine(site.configure().config).read(mail_id)[0].recipients == [ANN]
