"""A link has the host that a browser would open, and only links count."""

from base64 import b64encode
from urllib.parse import quote

import pytest

from mailguard.message.links import MAX_CANDIDATES, Link
from mailguard.message.mime.content import Text
from mailguard.message.parsed import ParsedMessage
from tests.message.mime.test_kinds import html, part
from tests.support.site import Site

HOST = "prizes.example"
ANCHOR = f'<a href="https://{HOST}/a">Claim</a>'


def hosts(entity):
    return ParsedMessage(entity).linked_hosts


def in_page(source):
    return hosts(html(source.encode()))


@pytest.mark.parametrize(
    "href",
    [
        "https:prizes.example",
        "https:/prizes.example",
        "http:////prizes.example/claim",
        "https:\\\\prizes.example\\a",
        "//prizes.example/a",
        "prizes.example/claim",
        " \x01HTTPS://PRIZES.Example.:8443/a",
        "ht\ttps://pri\r\nzes.example/a",
        "https://bank.example" + "%20" * 3000 + "@prizes.example/",
        "https://prizes.example\\@bank.example/",
        "https://prizes.example#@bank.example/",
        "https&colon;//prizes&period;example/a",
        "&#104;ttps://&#x70;rizes&#" + "0" * 5000 + "46example/",
        "https://%70rizes%2Eexample/",
        "https://ｐrizes。exam\xadple/",
        "microsoft-edge:https://prizes.example/a",
        "javascript:location='https://prizes.example/a'",
        "data:text/html," + quote(ANCHOR),
    ],
    ids=lambda href: href[:40],
)
def test_an_odd_href(href):
    assert in_page(f'<a href="{href}">Claim</a>') == [HOST]


@pytest.mark.parametrize("written", ["3325256748", "0xc633642c", "0306.063.0144.054", "198.51.25644"])
def test_an_address_as_a_number(written):
    for entity in html(f"<a href=http://{written}/a>x</a>"), part(f"see http://{written}/a"):
        assert hosts(entity) == ["198.51.100.44"]


@pytest.mark.parametrize(
    "source",
    [
        f"<A title='href=\"https://b.example\"' HREF = https://{HOST} href='https://c.example'>x",
        f'<a/href="https://{HOST}">x',
        f'<map><area href="https://{HOST}/"></map>',
        f'<form action="https://{HOST}/"></form>',
        f'<button formaction="https://{HOST}/">',
        f'<meta http-equiv="Refresh" content="0; URL = \'https://{HOST}/\'">',
        f'<meta content="1,https:{HOST}" http-equiv=refresh>',
        f'<a href="claim.html">x</a><base href="https://{HOST}/"><base href="https://b.example/">',
        f'<svg><a xlink:href="https://{HOST}/"><text>x</text></a></svg>',
        f'<s:svg><s:a q:href="https://{HOST}/">x</s:a></s:svg>',
        f'<iframe src="https://{HOST}/"></iframe>',
        f"<iframe srcdoc='&lt;a href=//{HOST}>x'></iframe>",
        f'<iframe src="data:text/html;base64,{b64encode(ANCHOR.encode()).decode()}"></iframe>',
        f'<!--[if mso]><v:roundrect href="https://{HOST}/">x</v:roundrect><![endif]-->',
        f'<script>var to = "https:\\/\\/{HOST}/a"; location.href = to</script>',
        f"<body onload=\"window.open('https://{HOST}/')\">",
        f"<textarea><!--</textarea>{ANCHOR}-->",
        f"<title><!--</title>{ANCHOR}-->",
        f'<noscript><p title="</noscript><a href=//{HOST}>">x',
        "<p>Go to https://pri<b></b>zes&#46;example/a</p><p>now",
        f'<a href="#">https://{HOST}</a>',
        "<i>" * 150_000 + ANCHOR,
    ],
    ids=lambda source: source[:40],
)
def test_what_leads_from_a_page(source):
    assert in_page(source) == [HOST]


@pytest.mark.parametrize(
    "source",
    [
        '<!DOCTYPE html PUBLIC "-//X//EN" "http://www.vocab.example/strict.dtd">',
        '<html xmlns="http://www.vocab.example/1999" itemtype="https://vocab.example/Mail">',
        '<script type="application/ld+json">{"@context": "http://vocab.example", "location": 1}</script>',
        '<link rel=stylesheet href="https://a.example/s.css"><img src="https://a.example/p.gif">',
        "<style>p{background:url(https://a.example/p.gif)}</style>",
        '<!-- saved from http://a.example/ <a href="http://a.example/">x</a> -->',
        '<meta name="generator" content="0; url=http://a.example/">',
        '<a href="index.html">x</a><a href="#top">x</a><a href="/a.example/">x</a>',
        '<a href="mailto:a@b.com">x</a>',
        '<a href="http://a b.example/">x</a><a href="http://1.2.3.4.5/">x</a>',
    ],
    ids=lambda source: source[:40],
)
def test_what_is_no_link_in_a_page(source):
    assert in_page(source + "<p>The minutes follow.") == []


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("https:prizes.example and https:/b.example/a", [HOST, "b.example"]),
        (
            "(see http://prizes.example), <HTTP://B.example>, 'ftp://c.example'.",
            [HOST, "b.example", "c.example"],
        ),
        ("[a](http://prizes.example),http://b.example's", [HOST, "b.example"]),
        ("http://bank.example" + "%20" * 5000 + "@prizes.example/", [HOST]),
        (
            "Go...www.prizes.example! Or b.example/claim, or Shop.com.",
            ["www." + HOST, "b.example", "shop.com"],
        ),
        ("请点击http://prizes.example查看。或www.b.example。谢谢", [HOST, "www.b.example"]),
        ("«http://straße.example» http://[2001:DB8::1]/", ["xn--strae-oqa.example", "2001:db8::1"]),
        (
            "ann@shop.com, ann.net@b.example, setup.py, src/a.io/b, java.net.URL, http:the hxxp://b.example",
            [],
        ),
    ],
    ids=lambda value: str(value)[:30],
)
def test_plain_text(text, found):
    assert hosts(part(text.encode())) == found


def test_a_rule_matches_the_host_that_would_be_opened(tmp_path):
    site = Site(tmp_path, rules=[{"name": "it", "link": HOST, "action": "reject"}])
    for target in (f"https:{HOST}", f"https:/{HOST}/a"):
        for entity in part(f"See {target}"), html(f"<a href='{target}'>See</a>"):
            assert site.judge(entity).rule == "rule:it"
    assert site.judge(html(f"<html xmlns='https://{HOST}/'>Hello")).rule != "rule:it"


def test_a_link_has_the_text_that_its_reader_sees():
    shown = "https://<b>bank</b><i hidden>x</i>&#46;example\n now"
    page = f'<a href="https://prizes.example/?a=1&copy=2&amp;b">{shown}</a>'
    assert ParsedMessage(html(page + " Bye")).links == [
        Link("https://prizes.example/?a=1&copy=2&b", HOST, "https://bank.example now")
    ]


def test_links_are_found_once_and_again_when_a_file_adds_a_page():
    message = ParsedMessage(part("http://a.example/"))
    assert message.links is message.links
    message.add_texts([Text(ANCHOR.encode(), is_html=True)])
    assert set(message.linked_hosts) == {"a.example", HOST}


def test_repeated_links_do_not_crowd_out_another():
    assert hosts(part("http://a.example/ " * MAX_CANDIDATES + f"http://{HOST}/")) == ["a.example", HOST]
    assert in_page("<a href=//a.example>" * MAX_CANDIDATES + ANCHOR) == ["a.example", HOST]


@pytest.mark.parametrize("most", [1, 3, 8, 9])
def test_the_first_links_are_the_start_of_all_and_leave_the_rest_to_be_found(most):
    raw = b"\n" + b" ".join(b"https://%d.example/?to=https://in%d.example/" % (n, n) for n in range(4))
    message, links = ParsedMessage(raw), ParsedMessage(raw).links
    assert len(links) == 8
    assert (message.first_links(most), message.links) == (links[:most], links)
