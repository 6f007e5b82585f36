"""Alternatives, containers, armour, wrapped links, other filters' fields and long parts."""

import random
import struct
from base64 import b64encode, encodebytes
from pathlib import Path
from urllib.parse import quote

import pytest
from compressed_rtf import compress

from mailguard.message.checks import gtube
from mailguard.message.checks.gtube import GTUBE
from mailguard.message.parsed import ParsedMessage
from tests.message.mime.test_kinds import EMPTY, FILLER, IMAGE, TEXT, html, multi, part, tokens

DECOY = b"The narwhal minutes of the meeting are attached."
REPORTED = sorted((Path(__file__).parents[1] / "reported").glob("*.eml"))


def alternatives(*parts):
    return multi(*parts, kind="multipart/alternative; boundary=a", boundary=b"a")


def binary(data, kind):
    return part(encodebytes(data), kind, "base64")


def attribute(number, data):
    return struct.pack("<BHHI", 1, number, 6, len(data)) + data + bytes(2)


def properties(*values):
    packed = (
        struct.pack("<HHII", *kind, 1, len(data)) + data + bytes(-len(data) % 4) for *kind, data in values
    )
    return attribute(0x9003, struct.pack("<I", len(values)) + b"".join(packed))


def winmail(*attributes):
    return b"\x78\x9f\x3e\x22\0\0" + b"".join(attributes)


def tnef(*attributes, kind="application/ms-tnef"):
    return multi(EMPTY, binary(winmail(*attributes), kind))


def rtf(source, compressed=True):
    return tnef(properties((0x102, 0x1009, compress(source, compressed))))


def attached_file(name, data):
    return attribute(0x9002, bytes(14)) + attribute(0x8010, name + b"\0") + attribute(0x800F, data)


SIGNED_DATA_START = bytes.fromhex(
    "3080 06092a864886f70d010702 a080 3080 020101 3100 3080 06092a864886f70d010701 a080 2480"
)


def signed(entity, kind="application/pkcs7-mime"):
    """In small pieces of no stated total, as a program that streams it writes it."""
    pieces = (entity[at : at + 50] for at in range(0, len(entity), 50))
    content = b"".join(bytes((4, len(piece))) + piece for piece in pieces)
    return binary(SIGNED_DATA_START + content + bytes(6) + b"\xa0\x80\x04\x09 narwhal ", kind)


def calendar(*lines):
    return "\n".join(("BEGIN:VCALENDAR", "PRODID:narwhal", "BEGIN:VEVENT", *lines, "END:VEVENT")).encode()


CODE = b"iQ" * 32 + b"\n" + b"Ab" * 28 + b"+narwhal\nA/narwhal/A=\n=abcd\n"
ARMOUR = b"-----BEGIN PGP SIGNATURE-----\n\n" + CODE + b"-----END PGP SIGNATURE-----\n"
READ = {
    "decoy": alternatives(part(DECOY), html(TEXT)),
    "decoy beside a related page": alternatives(part(DECOY), multi(html(TEXT), IMAGE)),
    "decoy without a type": alternatives(b"\n" + DECOY, html(TEXT)),
    "decoy beside a picture": alternatives(part(DECOY), html("<img src=cid:a alt=zebrafish>")),
    "plain text beside a blank page": alternatives(part(TEXT), html("<p> </p>")),
    "plain text after the page": alternatives(html("hello"), part(TEXT)),
    "plain text beside AMP": alternatives(part(TEXT), part("hello", "text/x-amp-html")),
    "plain text and a page, mixed": multi(part(TEXT), html("hello")),
    "signed": signed(alternatives(part(DECOY), html(TEXT))),
    "signed twice": signed(signed(part(TEXT)), "application/x-pkcs7-mime"),
    "signed, by name": multi(signed(part(TEXT), "application/octet-stream; name=smime.p7m")),
    "TNEF text": tnef(attribute(0x800C, TEXT + b"\0"), kind="application/octet-stream; name=WINMAIL.DAT"),
    "TNEF in UTF-16": tnef(properties((0x1F, 0x1000, TEXT.decode().encode("utf-16-le")))),
    "TNEF page": tnef(properties((0x1E, 0x1000, DECOY), (0x102, 0x1013, b"<p>" + TEXT))),
    "TNEF cut short": tnef(attribute(0x800C, TEXT * 2)[:-40]),
    "TNEF file": tnef(attached_file(b"a.htm", b"zeb<b>rafish"), attached_file(b"b.png", DECOY)),
    "RTF": rtf(rb"{\rtf1\ansi{\fonttbl{\f0\fcharset0 narwhal;}}\f0 one zeb{\b r\'61}fish\par}"),
    "RTF from HTML": rtf(
        rb"{\rtf1\fromhtml1{\*\htmltag1 <p hidden>}narwhal{\*\htmltag1 </p>}zebra\htmlrtf x\htmlrtf0 fish}"
    ),
    "calendar page": part(calendar("X-ALT-DESC;FMTTYPE=text/html:<p>zeb<b>rafish"), "text/calendar"),
    "calendar parameter": part(calendar('location;ALTREP="cid:narwhal":a\\,zebrafish'), "application/ics"),
    "calendar as text": multi(part(calendar("SUMMARY:a\\Nzebrafish"), "text/plain; name=a.ics")),
    "prose called a calendar": part(TEXT, "text/calendar"),
    "armour": part(TEXT + b"\n" + ARMOUR),
    "quoted armour": part(TEXT + (b"\n" + ARMOUR).replace(b"\n", b"\n> ")),
    "armour in a page": html(TEXT + b"<br>" + ARMOUR.replace(b"\n", b"<br>")),
    "a key": part(ARMOUR.replace(b"SIGNATURE", b"PUBLIC KEY BLOCK") + TEXT),
    "prose called armour": part(ARMOUR.replace(CODE, TEXT.replace(b" ", b"\n") + b"\n")),
}


@pytest.mark.parametrize("path", REPORTED, ids=lambda path: path.stem)
def test_reported_messages(path):
    found = tokens(path.read_bytes())
    assert found & {"zebrafish", "url:zebrafish"}
    assert {token for token in found if "narwhal" in token} <= {"hidden:narwhal"}


@pytest.mark.parametrize("name", READ)
def test_only_what_is_shown_is_body_text(name):
    for newline in (b"\n", b"\r\n"):
        found = tokens(READ[name], newline)
        assert "zebrafish" in found
        assert "narwhal" not in found


def test_a_decoy_is_evidence_and_an_honest_alternative_is_not():
    assert "hidden:narwhal" in tokens(READ["decoy"])
    assert "hidden:" not in tokens(alternatives(part(TEXT), html(TEXT)))


def test_the_checks_still_see_a_plain_alternative():
    message = ParsedMessage(alternatives(part(GTUBE + b" http://a.example/"), html(TEXT)))
    assert gtube.check(message)
    assert message.linked_hosts == ["a.example"]


def test_tnef_gives_file_names_and_obeys_its_code_page():
    code_page = attribute(0x9007, struct.pack("<II", 1251, 0))
    found = tokens(
        tnef(code_page, attribute(0x800C, "привет".encode("cp1251")), attached_file(b"a.exe", b"MZ"))
    )
    assert {"привет", "file:exe"} <= found
    assert "привет" in tokens(rtf(rb"{\rtf1{\fonttbl{\f0\fnil\fcharset204 A;}}\f0 \'ef\'f0\'e8\'e2\'e5\'f2}"))


TARGET = "https://zebrafish.example/buy"
ESCAPED = quote(TARGET, safe="")
SAFE_LINK = f"https://eur01.safelinks.protection.outlook.com/?url={ESCAPED}&data=narwhal"
THROUGH_GATEWAYS = [
    SAFE_LINK,
    f"https://urldefense.com/v3/__{TARGET}__;!!narwhal$",
    "https://urldefense.proofpoint.com/v2/url?u=https-3A__zebrafish.example_buy&d=narwhal",
    f"https://linkprotect.cudasvc.com/url?a={ESCAPED}&c=narwhal",
    f"https://secure-web.cisco.com/narwhal/{ESCAPED}",
    f"https://linkprotect.cudasvc.com/url?a={quote(SAFE_LINK, safe='')}",
]
REDIRECTED = [
    f"https://www.google.com/url?q={TARGET}&sa=D",
    "https://www.google.com/amp/s/zebrafish.example/buy",
    f"https://go.example.org/out/{quote(ESCAPED)}",
    "https://protect-eu.mimecast.com/s/abc?domain=zebrafish.example",
    "https://eu-west-1.protection.sophos.com?d=zebrafish.example&u=abc",
]


def linking_to(link):
    return part(f"see {link} now"), html(f"<a href='{link.replace('&', '&amp;')}'>see</a>")


@pytest.mark.parametrize("link", THROUGH_GATEWAYS)
def test_a_gateway_changes_no_word_of_a_link(link):
    for wrapped, plain in zip(linking_to(link), linking_to(TARGET), strict=True):
        found, expected = ({t for t in tokens(one) if not t.startswith("html:")} for one in (wrapped, plain))
        assert found == expected


@pytest.mark.parametrize("link", THROUGH_GATEWAYS + REDIRECTED)
def test_the_target_of_a_wrapped_link_counts(link):
    for entity in linking_to(link):
        assert "url:zebrafish" in tokens(entity)
        assert "zebrafish.example" in ParsedMessage(entity).linked_hosts


def test_a_harmless_target_does_not_hide_the_link_itself():
    for target in (TARGET, b64encode(TARGET.encode()).decode()):
        for entity in linking_to(f"https://outlook.com.spam.example/?url={target}"):
            assert "url:spam" in tokens(entity)
            assert set(ParsedMessage(entity).linked_hosts) == {
                "outlook.com.spam.example",
                "zebrafish.example",
            }


@pytest.mark.parametrize(
    "field",
    [
        b"X-Acme-SpamLevel: 5",
        b"Acme-Antivirus: yes",
        b"X-Acme-AV: 1",
        b"X-Acme: Yes, score=7.1",
        b"X-Acme: Clean",
    ],
)
def test_an_unknown_filters_field_adds_nothing(field):
    assert tokens(field + b"\n" + part(TEXT)) == tokens(part(TEXT))


def test_other_fields_still_count():
    assert {"x-mailer:spam", "x-shame:1"} <= tokens(b"X-Mailer: Spam Cannon\nX-Shame: 1\n" + part(TEXT))


@pytest.mark.parametrize("before", [400, 3000, 20_000])
def test_repeated_padding_does_not_hide_the_middle(before):
    assert "zebrafish" in tokens(part(FILLER * before + TEXT + b"\n" + FILLER * 1000))


@pytest.mark.parametrize("words", [1000, 5000, 100_000])
def test_the_centre_of_a_long_part_counts(words):
    chance = random.Random(words)
    before, after = (chance.randbytes(3 * words).hex(" ", 3) for _ in range(2))
    assert "zebrafish" in tokens(part(f"{before} {TEXT.decode()} {after}"))
