from ipaddress import ip_network

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailguard.core.addresses import (
    canonical_address,
    canonical_domain,
    domain_of,
    original_senders,
    parse_ip,
    parse_network,
    parse_user,
    readable,
    without_detail,
)

EVA = "eva@xn--mller-kva.example"


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("Example.ORG.", "example.org"),
        ("MÜLLER.example", "xn--mller-kva.example"),
        ("mu\u0308ller。example。", "xn--mller-kva.example"),
        ("XN--MLLER-KVA.example", "xn--mller-kva.example"),
        ("straße.example", "xn--strae-oqa.example"),
        ("ｅｘａｍｐｌｅ.org", "example.org"),
        ("_dmarc.müller.example", "_dmarc.xn--mller-kva.example"),
        ("[192.0.2.1]", "[192.0.2.1]"),
    ],
)
def test_domains(text, canonical):
    assert canonical_domain(text) == domain_of(f"<Ann@{text}>") == canonical


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        (" <Eva@Müller.example.> ", EVA),
        ('"eva"@müller.example', EVA),
        ("<@a.example,@b.example:eva@müller.example>", EVA),
        ("Ann+Shop@example.org", "ann+shop@example.org"),
        ("RENE\u0301@example.org", "rené@example.org"),
        ('"Ann Lee"@example.org', '"ann lee"@example.org'),
        ("Ann Lee@example.org", '"ann lee"@example.org'),
        ('"a@b.example"@example.org', '"a@b.example"@example.org'),
        ("Ann.Lee", "ann.lee"),
        ("<>", ""),
    ],
)
def test_addresses(text, canonical):
    assert canonical_address(text) == canonical


def test_a_look_alike_of_the_at_sign_makes_no_other_domain():
    assert domain_of(canonical_address("a@evil.example＠example.org")) != "example.org"
    assert domain_of("ann") == ""


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text(st.sampled_from('aZ.@"\\<> +-=ßü\u0308。＠\udc80\0') | st.characters(), max_size=20))
def test_any_text_has_a_canonical_form(text):
    assert canonical_domain(text).isascii()
    assert original_senders(text)[0] == canonical_address(text)
    assert domain_of(without_detail(text, "+-")) == domain_of(text)
    assert readable(text).count("@") == text.count("@")
    try:
        user = parse_user(text)
    except ValueError:
        return
    assert user == canonical_address(user) != ""


@pytest.mark.parametrize(
    ("local", "delimiters", "left"),
    [
        ("ann+a+b", "+", "ann"),
        ("ann-a", "+", "ann-a"),
        ("ann-a+b", "+-", "ann"),
        ("ann+a", "", "ann+a"),
        ("+4912+a", "+", "+4912+a"),
        ('"ann+a b"', "+", "ann"),
        ("owner-news", "-", "owner-news"),
        ("news-request", "-", "news-request"),
        ("mailer-daemon", "-", "mailer-daemon"),
        ("owner-news+a", "+", "owner-news"),
    ],
)
def test_details(local, delimiters, left):
    assert without_detail(f"{local}@my-site.example", delimiters) == f"{left}@my-site.example"


def test_people_are_shown_unicode():
    assert readable(EVA) == "eva@müller.example"
    assert readable("xn--strae-oqa.example") == "straße.example"
    assert readable("a@xn--0.example") == "a@xn--0.example"


@pytest.mark.parametrize(
    "wrapped",
    [
        "SRS0=HHH=TT=offers.example.com=a@relay.example.org",
        "SRS0+H+H/=TT=offers.example.com=a@relay.example.org",
        "SRS1=GGG=first.example==HHH=TT=offers.example.com=a@relay.example.org",
        "prvs=1234abcdef=a@offers.example.com",
        "prvs=a/1234abcdef@offers.example.com",
        "btv1==123abc==a@offers.example.com",
        "SRS0=HHH=TT=offers.example.com=prvs=1234abcdef=a@relay.example.org",
        "a@offers.example.com",
    ],
)
def test_wrapped_senders(wrapped):
    found = original_senders(wrapped)
    assert (found[0], found[-1]) == (wrapped.lower(), "a@offers.example.com")


@pytest.mark.parametrize(
    "typed",
    [
        "\u00a0Eva@müller.example \n",
        "Eva <eva@müller.example>",
        '"Müller, Eva <3" <eva@müller.example>;',
        "eva@müller.example (Eva)",
        "'eva@müller.example'",
        "MAILTO:eva@m%C3%BCller.example?subject=Hello",
        "eva@müller.example<mailto:eva@müller.example>",
    ],
)
def test_a_user_as_typed(typed):
    assert parse_user(typed) == EVA


def test_a_login_names_a_user():
    assert parse_user(" Ann.Lee ") == "ann.lee"


NOBODY = [".", "..", "<>", "<.>", "Ann <>", "@", "+", "", " ", '""', "*", "mailto:", "ann@", "ann@.", "a\nb"]
NOBODY += ["@example.org", "*@example.org", '""@example.org', "Ann ann@example.org", "a" * 400]
NOBODY += ["a@example.org, b@example.org", "A <a@example.org>, B <b@example.org>", "Ann <ann@example.org"]


@pytest.mark.parametrize("typed", NOBODY)
def test_what_names_nobody(typed):
    with pytest.raises(ValueError, match="expected one mail address"):
        parse_user(typed)


def test_mapped_networks_and_clients_are_ipv4():
    assert parse_network("::FFFF:192.0.2.0/120") == ip_network("192.0.2.0/24")
    assert parse_ip("::FFFF:192.0.2.1") in parse_network("::ffff:c000:201")
    assert parse_network("2001:db8::/32") == ip_network("2001:db8::/32")
