import pytest

from mailguard.config import load_config
from mailguard.config.tenants import owner_of
from mailguard.core.errors import MailguardError

TENANTS = """
tenants:
  north: {domains: [North.example, bücher.example], logins: [Nils]}
  south: {domains: [south.example, shop.north.example]}
people:
  aliases: {sue: sue@south.example, "@old.example": "@north.example", moved@north.example: sue@south.example}
"""


def load(tmp_path, text):
    (tmp_path / "mailguard.yaml").write_text(text)
    return load_config(tmp_path / "mailguard.yaml")


@pytest.mark.parametrize(
    ("address", "tenant"),
    [
        ("<Ann+x@NORTH.example.>", "north"),
        ("ann@BÜCHER.example", "north"),
        ("ann@xn--bcher-kva.example", "north"),
        ("ann@lists.north.example", "north"),
        ("ann@shop.north.example", "south"),
        ("ann@old.example", "north"),
        ("moved@north.example", "south"),
        ("SUE", "south"),
        ("nils", "north"),
        ("north.example", ""),
        ("tenant:north", ""),
        ('"ann@north.example"@other.example', ""),
        ("ann@farnorth.example", ""),
        ("", ""),
    ],
)
def test_an_address_or_login_has_its_tenant(tmp_path, address, tenant):
    assert load(tmp_path, TENANTS).tenancy.of(address) == tenant


def test_an_owner_has_its_tenant(tmp_path):
    tenancy = load(tmp_path, TENANTS).tenancy
    owners = [owner_of("north"), "sue@south.example", owner_of("")]
    assert list(map(tenancy.of_owner, owners)) == ["north", "south", ""]


@pytest.mark.parametrize(
    ("tenants", "problem"),
    [
        (
            "a: {domains: [bücher.example]}\n  b: {domains: [XN--BCHER-KVA.example]}",
            "bücher.example is in two tenants, a and b; see also tenants.a.domains",
        ),
        ("a: {domains: [a.example], logins: [x]}\n  b: {domains: [b.example], logins: [X]}", "x is in two"),
        ("a: {domains: [a.example], logins: [x@b.example]}", "has no domain"),
        ("North Ltd: {domains: [a.example]}", "small letters"),
        ("a: {domains: []}", "at least 1"),
        ("a: {}", "domains: missing"),
    ],
)
def test_a_slip_is_named(tmp_path, tenants, problem):
    with pytest.raises(MailguardError, match=problem):
        load(tmp_path, f"tenants:\n  {tenants}\n")
