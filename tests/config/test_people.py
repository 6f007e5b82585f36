"""Who an address stands for."""

from ipaddress import ip_network

import pytest

from mailguard.config.cutoffs import policy_for
from mailguard.config.people import Party
from mailguard.config.server import Domain, Network
from mailguard.core.errors import MailguardError
from tests.support.site import Site

LENIENT = {"at_most": "deliver"}
PEOPLE = {
    "recipient_delimiter": "+-",
    "recipients": {"mary-ann@example.org": LENIENT, "own@all.example": LENIENT},
    "aliases": {
        "ann.lee": "ann@example.org",
        "ann+shop@example.org": "shop@example.org",
        "@all.example": "boss@all.example",
        "sales@all.example": "ann@example.org",
        "*@star.example": "ann@example.org",
        "müller.example": "ann@example.org",
        "@old.example": "@example.org",
        "older.example": "example.org",
    },
}


@pytest.mark.parametrize(
    ("address", "person"),
    [
        ("Bob-lists+a@Example.org", "bob@example.org"),
        ("mary-ann@example.org", "mary-ann@example.org"),
        ("mary-ann-lists@example.org", "mary-ann@example.org"),
        ("ann+shop@example.org", "shop@example.org"),
        ("owner-news@example.org", "owner-news@example.org"),
        ("Ann.Lee", "ann@example.org"),
        ("jo-jo", "jo-jo"),
        ("any@all.example", "boss@all.example"),
        ("sales+a@all.example", "ann@example.org"),
        ("own@all.example", "own@all.example"),
        ("any@sub.all.example", "any@sub.all.example"),
        ("any@star.example", "ann@example.org"),
        ("any@xn--mller-kva.example", "ann@example.org"),
        ("bob+a@old.example", "bob@example.org"),
        ("bob@older.example", "bob@example.org"),
        ("mary-ann@old.example", "mary-ann@example.org"),
        ("ann+shop@old.example", "shop@example.org"),
        ("", ""),
    ],
)
def test_person(tmp_path, address, person):
    people = Site(tmp_path, people=PEOPLE).config.people
    assert people.person(address) == people.person(person) == person


@pytest.mark.parametrize(
    "names",
    [["straße.example"], ["@xn--strae-oqa.example"], ["Eva@straße.example", "eva@xn--strae-oqa.example"]],
)
def test_settings_hold_for_either_spelling(tmp_path, names):
    config = Site(tmp_path, people={"recipients": {name: dict(LENIENT) for name in names}}).config
    domains = ("straße.example", "xn--strae-oqa.example", "strasse.example")
    harshest = [policy_for(config.people.person(f"eva@{domain}"), config).at_most for domain in domains]
    assert harshest == ["deliver", "deliver", "reject"]


@pytest.mark.parametrize(
    ("people", "complaint"),
    [
        ({"deny": ["pest", "example"]}, "comma in place of a dot"),
        ({"allow": ["@example"]}, "write .example"),
        ({"deny": ["*."]}, "expected a mail address"),
        ({"aliases": {"ann": "."}}, "an address on each side"),
        ({"aliases": {"a@a.example": "@b.example"}}, "is one user"),
        ({"aliases": {"@a.example": "b.example"}}, "written @b.example"),
        ({"aliases": {"a.example": "@b.example", "b.example": "c@c.example"}}, "itself an alias"),
        ({"aliases": {"a@ü.example": "b", "a@xn--tda.example": "c"}}, "a@ü.example leads both to"),
        ({"aliases": {"@a.example": "@b.example"}, "recipients": {"a.example": LENIENT}}, "nobody's"),
        ({"recipients": {"ü.example": LENIENT, "xn--tda.example": {}}}, "same person or domain"),
        ({"recipients": {".": LENIENT}}, "expected an address or a domain"),
        ({"recipient_delimiter": "plus"}, "recipient_delimiter"),
    ],
)
def test_slips_are_named(tmp_path, people, complaint):
    with pytest.raises(MailguardError, match=complaint):
        Site(tmp_path, people=people)


def test_entries_are_canonical():
    assert Party(".example").names == Party("*.Example").names == {"example"}
    assert Party("Eva+a@Müller.example").names == {"eva@xn--mller-kva.example"}
    assert Party("root@localhost").names == {"root@localhost"}
    mapped = "::FFFF:192.0.2.0/120"
    assert Party(mapped).network == Network(mapped).range == ip_network("192.0.2.0/24")
    assert Domain("xn--tda.example").spellings == Domain("Ü.example").spellings
