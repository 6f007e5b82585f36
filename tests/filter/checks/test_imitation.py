"""Look-alike domains and borrowed names, and the honest mail that resembles them."""

import io
import re
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from mailguard.authentication.sender import address_hash
from mailguard.core.codes import SIGNS
from mailguard.learning.training.correspondents import _note, note_correspondents
from mailguard.learning.training.trainer import open_trainer
from mailguard.learning.training.transfer import export, import_lessons
from mailguard.message.imitation.brands import shipped_brands
from mailguard.message.imitation.spelling import NameIndex, Original, slip_between
from mailguard.store.known_parties import KnownParties
from mailguard.store.lessons import SENT
from mailguard.store.snapshot import Snapshot
from tests.filter.checks.test_day_one import by_milter, rule_of
from tests.filter.checks.test_origin import started
from tests.support.milter import MilterClient
from tests.support.network import wait_until
from tests.support.site import Site

ANN = "ann@harbourline.com"
WRITTEN_TO = {
    "accounts@northwind-supplies.com": "Northwind Accounts",
    "m.okafor@kestrel-law.co.uk": "Maria Okafor",
    "tom.weller@gmail.com": "",
    "jo@marlow.com": "Jo",
    "info@muller.de": "",
    "jo@paypall.com": "",
    "pat@harbourline.org": "",
}
SETTINGS = {
    "server": {"local_domains": ["harbourline.com"]},
    "protect": {"brands": {"Zebra Credit Union": "zebra-cu.example", "PayPal": ["pp-notices.example"]}},
}
LINES = Path(__file__).with_name("imitations.txt").read_text("utf-8").splitlines()
CASES = [line for line in LINES if line and not line.startswith("#")]


def letter(author, text="Hello", *fields):
    header = [f"From: {author}", f"To: {ANN}", f"Subject: {text}", "Content-Type: text/plain; charset=utf-8"]
    return "\r\n".join([*header, "Message-ID: <1@quiet.example>", *fields, "", text, ""]).encode()


def write_to(site, names, person=ANN):
    with open_trainer(site.config) as trainer:
        note_correspondents(trainer, [(person, address) for address in names], names=names)


def signs_in(site, raw):
    checks = site.result(raw, ANN).checks
    assert not [result for result in checks if result.outcome == "error"]
    signs = [result for result in checks if result.check == "deception"]
    return {sign.outcome: sign.sentence for sign in signs if SIGNS[sign.outcome].place != "text"}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"), **SETTINGS)
    write_to(site, WRITTEN_TO)
    return site


@pytest.mark.parametrize("case", CASES)
def test_an_imitation_is_marked_and_its_honest_twin_is_not(site, case):
    expected, *parts = case.split(" | ")
    raw = letter(*parts)
    signs, rule = signs_in(site, raw), site.judge(raw, ANN).rule
    if expected == "honest":
        assert rule != "deception", signs
    else:
        assert (expected in signs, rule) == (True, "deception"), signs


def test_one_cause_gives_one_weak_sign(site):
    raw = letter("Harbourline <pat@harbourline-mail.com>", "See https://www.harbourline-mail.com/")
    assert list(signs_in(site, raw)) == ["possible-lookalike-domain"]


def test_the_sentence_names_the_domain_although_only_hashes_are_stored(site):
    [sentence] = signs_in(site, letter("accounts@northwlndsupplies.com")).values()
    assert "northwlndsupplies.com, which looks like northwind-supplies.com" in sentence
    assert not any(b"northwind" in file.read_bytes() for file in site.state.rglob("*") if file.is_file())


def test_a_friends_name_on_a_new_address_is_a_weak_sign(site):
    raw = letter("Maria Okafor <mo@gmail.com>", "Please open this document")
    assert list(signs_in(site, raw)) == ["possible-known-name"]


def test_brands_need_no_settings(tmp_path):
    assert list(signs_in(Site(tmp_path), letter("service@paypa1.com"))) == ["brand-domain"]


def test_no_brand_imitates_another_and_there_are_enough(tmp_path):
    site, titles = Site(tmp_path), shipped_brands().titles
    assert len(set(titles.values())) >= 150
    for domain, title in titles.items():
        assert not signs_in(site, letter(f'"{title}" <x@mail.{domain}>', "Your account is locked")), domain


def test_every_slip_of_a_known_name_is_found(site):
    snapshot = Snapshot(site.state)
    snapshot.refresh()
    name = "northwindsupplies"
    slips = {name[:at] + name[at + 1] + name[at] + name[at + 2 :] for at in range(len(name) - 1)}
    for at, letter_put_in in product(range(len(name)), ["", *"amwlz0"]):
        slips |= {name[:at] + letter_put_in + name[at + cut :] for cut in (0, 1)}
    for index in KnownParties(lambda: snapshot.layer(SENT)), NameIndex([Original(name, "", "")]):
        for slip in slips:
            assert name in [original.name for original in index.near(slip, "com")], slip
            assert slip_between(slip, name)


@pytest.mark.parametrize(
    "author",
    ["", "@", "a@.", "a@..com", "a@[192.0.2.1]", "a@xn--.com", "a@-.-", "PayPal <>", f"a@{'a-' * 900}.com"],
    ids=range(9),
)
def test_a_broken_sender_is_no_fault(site, author):
    assert not signs_in(site, letter(author, "http://-/ http://192.0.2.1/ http://xn--a.-.b/"))


def test_known_parties_are_added_to_old_lessons_exported_and_erased(tmp_path):
    site, address = Site(tmp_path / "first"), "m.o@kestrel-law.co.uk"
    scams = [letter("x@kestre1-law.co.uk"), letter("Maria Okafor <x@gmail.com>", "Our new bank details")]
    with open_trainer(site.config) as trainer:  # As releases that kept no words left it.
        _note(trainer, [(ANN, address_hash(address), np.empty(0, np.uint64))], False)
    assert not any(signs_in(site, raw) for raw in scams)
    for name in ("Maria Okafor", ""):
        write_to(site, {address: name})
    assert all(signs_in(site, raw) for raw in scams)
    assert site.counts(SENT)[:2] == (0, 1)

    other, exported = Site(tmp_path / "second"), io.BytesIO()
    with open_trainer(site.config) as trainer, open_trainer(other.config) as importer:
        export(trainer.store, exported)
        import_lessons(importer, exported.getvalue().splitlines(), "export")
        trainer.forget_person(ANN)
    assert all(signs_in(other, raw) for raw in scams)
    assert not any(signs_in(site, raw) for raw in scams)


def test_the_daemon_comes_to_know_whom_its_users_write_to(tmp_path):
    with started(tmp_path, {"checks": {"authentication": False}}) as daemon:
        raw = letter(ANN, "Hello", "Cc: =?utf-8?q?Ren=C3=A9e_Okafor?= <RO@kestrel-law.co.uk>")
        with MilterClient(daemon.milter) as client:
            client.send(raw, sender=ANN, recipients=["ro@kestrel-law.co.uk"], login="ann")
        wait_until(lambda: rule_of(by_milter(daemon, letter("ro@kestrel-lavv.co.uk"))) == "deception")
        marked = by_milter(daemon, letter("Renee Okafor <x@gmail.com>", "Our new bank details"))
        assert re.search(rb"X-Mailguard-Deception: (.*, )?known-name", marked)
