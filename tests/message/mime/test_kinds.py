"""Each message here shows its reader a word, which must come out as a whole token of the body."""

import binascii
import quopri
from base64 import b64encode, encodebytes

import pytest

from mailguard.message.checks import gtube
from mailguard.message.checks.gtube import GTUBE
from mailguard.message.features.passages import passages_of
from mailguard.message.features.tokens import Scan
from mailguard.message.parsed import ParsedMessage

TEXT = b"Buy one zebrafish today and get a second one for nothing at all, while stocks last."
B64 = b64encode(TEXT)
MB = 1_000_000


def part(body, kind="text/plain", encoding=""):
    head = f"Content-Type: {kind}\n" + (f"Content-Transfer-Encoding: {encoding}\n" if encoding else "")
    return head.encode() + b"\n" + (body if isinstance(body, bytes) else body.encode())


def html(body):
    return part(body, "text/html; charset=utf-8")


def multi(*parts, kind="multipart/mixed; boundary=b", boundary=b"b"):
    return part(b"".join(b"--%b\n%b\n" % (boundary, one) for one in parts) + b"--%b--\n" % boundary, kind)


def in_base64(body):
    return part(body, encoding="base64")


def in_charset(label, codec, text="Grüße zebrafish"):
    return part(encodebytes(text.encode(codec)), "text/plain" + f"; charset={label}" * bool(label), "base64")


def wrapped(data, width, gap=b"\n"):
    return gap.join(data[at : at + width] for at in range(0, len(data), width))


def tokens(entity, newline=b"\n"):
    raw = (b"From: a@example.org\n" + entity).replace(b"\n", newline)
    return set(Scan([passages_of(ParsedMessage(raw))]).spellings().values())


CODED = in_base64(B64)
EMPTY = part("")
FILLER = b"lorem ipsum dolor\n"
IMAGE = part(encodebytes(bytes(range(256)) * 40), "image/png", "base64")

SHOWN = {
    # Structure
    "preamble alone": part(TEXT + b"\n--b--\n", "multipart/mixed; boundary=b"),
    "epilogue alone": multi(IMAGE) + TEXT,
    "part after the end": multi(part("hello")) + b"--b\n" + CODED + b"\n--b--\n",
    "closed before it opens": part(b"--b--\n--b\n" + CODED, "multipart/mixed; boundary=b"),
    "no boundary given": multi(CODED, kind="multipart/mixed"),
    "another boundary given": multi(CODED, kind="multipart/mixed; boundary=other"),
    "boundary in other case": multi(CODED, kind="multipart/mixed; boundary=B"),
    "boundary in single quotes": multi(CODED, kind="multipart/mixed; boundary='b'"),
    "boundary with open quote": multi(CODED, kind='multipart/mixed; boundary="b'),
    "boundary without semicolon": multi(CODED, kind="multipart/mixed boundary=b"),
    "boundary not folded": multi(CODED, kind="multipart/mixed;\nboundary=b"),
    "boundary with spaces": multi(CODED, kind="multipart/mixed; boundary=a b=c", boundary=b"a b=c"),
    "boundary in pieces": multi(CODED, kind="multipart/mixed; boundary*0=a; boundary*1=b", boundary=b"ab"),
    "boundary used twice": multi(multi(part("x"), CODED), part("y")),
    "boundary used twice, text last": multi(multi(part("x")), CODED),
    "boundary begins another": multi(multi(CODED, kind="multipart/mixed; boundary=b--1", boundary=b"b--1")),
    "boundary right after header": b"Content-Type: multipart/mixed; boundary=b\n--b\n" + CODED + b"\n--b--",
    "no subtype": multi(CODED, kind="multipart; boundary=b"),
    "multipart in base64": part(encodebytes(b"--b\n" + CODED), "multipart/mixed; boundary=b", "base64"),
    "part without header": multi(TEXT),
    "part without blank line": multi(b"Content-Type: text/plain\n" + TEXT),
    "base64 without blank line": multi(b"Content-Transfer-Encoding: base64\n" + B64),
    "html without blank line": multi(b"Content-Type: text/html\n<p>zeb<b></b>rafish\n\nmore"),
    "body without blank line": b"Subject: x\nHello\nOffer: one zebrafish",
    "blank line with a space": b"Subject: x\nX-Id: 1\n \n" + TEXT,
    "misspelt type": part(TEXT, "txt/plain"),
    "html without subtype": part("<p>zeb<b></b>rafish", "html"),
    "flowed": part("zebra \nfish", "text/plain; format=flowed; delsp=yes"),
    "flowed and quoted": part("> zebra \n> fish", 'text/plain; DelSp="Yes"; Format=Flowed'),
    "flowed without delsp": part("zebrafish \ntoday", "text/plain; format=flowed"),
    "enriched": part("<bold>zeb</bold>rafish", "text/enriched"),
    "calendar": part("BEGIN:VEVENT\nSUMMARY:one zebra\n fish\nEND:VEVENT", "text/calendar"),
    # Transfer encodings
    "base64 unpadded": in_base64(B64.rstrip(b"=")),
    "base64 in short lines": in_base64(wrapped(B64, 3)),
    "base64 with spaces": in_base64(wrapped(B64, 4, b" ")),
    "base64 in ragged lines": in_base64(b"\n".join((B64[:1], B64[1:4], B64[4:9], wrapped(B64[9:], 7)))),
    "base64 in ragged words": in_base64(b" ".join((B64[:1], B64[1:4], B64[4:9], wrapped(B64[9:], 7, b" ")))),
    "base64 with blank lines": in_base64(wrapped(B64, 10, b"\n\n")),
    "base64 with junk": in_base64(wrapped(B64, 5, b"!*\xff")),
    "base64 padded on each line": in_base64(b"\n".join(map(b64encode, (b"a ze", b"braf", b"ish b")))),
    "base64 for URLs": in_base64(b64encode(b"??>??? " + TEXT, b"-_")),
    "base64 short of a letter": in_base64(encodebytes(b"x " * 57 + TEXT)[1:]),
    "base64 below a banner": in_base64(b"CAUTION: this mail comes from outside.\n\n" + B64),
    "base64 with close footer": in_base64(b64encode(b"hello") + b"\n-- \nBuy one zebrafish"),
    "base64 claimed by prose": in_base64(TEXT),
    "base64 claimed by two words": in_base64(b"Buy zebrafish"),
    "base64 claimed by one word": in_base64(b"zebrafish"),
    "base64 claimed by html": part(b"<html><body><p>zebrafish</p></body></html>", "text/html", "base64"),
    "base64 misspelt": part(B64, encoding='"Base-64" (x)'),
    "qp soft break": part("zebra=\nfish", encoding="Quoted-Printable"),
    "qp padded break": part("zebra= \t\nfish", encoding="quoted-printable"),
    "qp break at a bare CR": part("a=\r zebrafish\nb", encoding="quoted-printable"),
    "qp lower case and strays": part("a=b =Z =7aebraf=69sh =", encoding="quoted_printable"),
    "qp doubled sign": part("a ==\n=7Aebrafish", encoding="quoted-printable"),
    "uuencode": part(b"begin 644 a\n" + binascii.b2a_uu(TEXT[:45]) + b"`\nend\n", encoding="x-uuencode"),
    "unknown encoding": part(TEXT, encoding="plain"),
    # Charsets
    **{
        f"{codec} as {label or 'nothing'}": in_charset(label, codec)
        for codec in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-8", "utf-8-sig", "latin-1")
        for label in ("", "utf-16", "utf-16be", "utf-8", "us-ascii", "utf-32", "x-unknown")
    },
    "ascii as utf-16": part(TEXT, "text/plain; charset=utf-16"),
    "utf-7": part("+AHoAZQBi-rafish", "text/plain; charset=UTF-7"),
    "ebcdic": in_charset("ibm037", "cp037"),
    "python's own codec": part(TEXT + b"\xe9", "text/plain; charset=rot13"),
    "cut character before": part(b"\x81zebrafish \x81 ", "text/plain; charset=utf-8"),
    "latin-1 as shift_jis": part(b"caf\xe9 zebrafish", "text/plain; charset=shift_jis"),
    "NUL inside": part(TEXT.replace(b"zeb", b"zeb\0")),
    # Scripts without spaces
    **{name: part(f"{word}zebrafish{word}") for name, word in
       {"chinese": "特价", "japanese": "です", "thai": "ราคา", "korean": "특가", "khmer": "តម្លៃ",
        "arabic": "سعر", "hindi": "मूल्य", "russian": "купить"}.items()},
    # Disguises
    **{f"spelled {word!a}": part(f"one {word} now") for word in (
        "zeb\xadra\xadfish", "ze\u200bbra\u2060fi\ufeffsh", "𝐳𝐞𝐛𝐫𝐚𝐟𝐢𝐬𝐡", "ⓩⓔⓑⓡⓐⓕⓘⓢⓗ", "zebraﬁsh", "zеbrаfіѕh",
        "ΖΕΒRΑFΙSΗ", "zébräfîsh", "z\u0336e\u0336brafish", "z\u0301e\u0301b\u0307rafish", "ᴢᴇʙʀᴀꜰɪꜱʜ",
        "🆉🅴🅱🆁🅰🅵🅸🆂🅷", "🅩🅔🅑🅡🅐🅕🅘🅢🅗", "zebrɑfısh", "zebrafisհ", "zeb\u20d2ra\u1dc0fish", "zeb\u200arafish",
        "ᏃᎬᏴᎡᎪFISH", "zebrafish™", "\u202ehsifarbez\u202c",
    )},
    **{f"html {body}": html(body) for body in (
        "&#122;&#x65;&#0098rafish", "&#" + "0" * 40 + "122;ebrafish", "zeb&shy;ra&zwnj;fish",
        "&zopf;ebrafish",
        "a&nbspzebrafish", "zeb<wbr>ra<x-y></x-y><o:p></o:p>fish", "zeb<!>ra<?x?>fi</>sh",
        "a<br/>zebrafish<td>b",
        "1 < 2 zebrafish", "<a title='>'>zeb</a>rafish", "<!-->zebrafish", "<title>x<body>zebrafish",
        "<title/>zebrafish", "<style>a{}</head><body>zebrafish", "zeb<style>a{}</style>rafish",
        '<a href="x>zebrafish</a>', "<img alt='one zebrafish' src=x>", "<input type=submit value=zebrafish>",
        "zeb<span style='display:none'>x</span>rafish", "zeb<span style='font-size:0'>x</span>rafish",
        "zeb<font color=#ffffff>x</font>rafish", "zeb<div hidden>x</div>rafish",
        "zeb<i hidden><br></i>rafish",
        "zeb<font size=0 style='font-size:.1px'>x</font>rafish", "zeb<b style='font:0/0 a'>x</b>rafish",
        "zeb<b style='position:absolute;left:-9999px'>x</b>rafish",
        "zeb<b style='display:inline-block;width:0;overflow:hidden'>x</b>rafish",
        "zeb<img src=x width=0>rafish",
        "zeb<b style='color:rgba(0,0,0,0)'>x</b>rafish", "zeb<b style='display : none'>x</b>rafish",
        "<style>.a,.b{font-size:0}</style>zeb<b class=a>x</b>rafish",
        "zeb<b style='font-size:.01em'>x</b>rafish",
        "<style>.h{display:none}</style>zeb<b class='g h'>x</b>rafish",
        "<body bgcolor=#eee>zeb<b style='color:transparent'>x</b>rafish",
        # Not hidden, though it may look so
        "<td style='font-size:0px'><div style='font-size:13px'>zebrafish</div></td>",
        "<td style='font-size:0'><div style='font:14px Arial'>zebrafish</div></td>",
        "<style>.t{font-size:14px}</style><td style='font-size:0'><p class=t>zebrafish</p></td>",
        "<style>.hero{background:#000}</style><div class=hero><p style='color:#fff'>zebrafish",
        "<td bgcolor=#003366><a style='color:#ffffff'>zebrafish</a>",
        "<p style='color:#fff;background:red'>zebrafish",
        "<body style='background:#111'><p style='color:white'>zebrafish", "<p style='color:#f0f'>zebrafish",
        "<!--[if mso]><table><tr><td><![endif]-->zebrafish", "<!--[if !mso]><!-->zebrafish<!--<![endif]-->",
        "<!--[if mso]><p>zebrafish</p><![endif]-->", "<p style='overflow:hidden' aria-hidden=true>zebrafish",
        "<p style='opacity:0.9;font-size:0.9em'>zebrafish",
        "<p style='mso-hide:all;border-color:#fff'>zebrafish",
        "<style>@media (max-width:9px){.m{display:none}}</style><p class=m>zebrafish",
        "<style>.dark .logo{display:none}</style><p class=logo>zebrafish",
        "<style>.m{display:none}</style><p class=m style='display:block'>zebrafish",
        "<p style='display:none'>x<div>zebrafish</div>", "<div style='display:none'>x</div>zebrafish",
        "<span style='display:none'>x</b></span>zebrafish", "<tr><td style='font-size:0'>x<tr><td>zebrafish",
        "<p title='display:none' class=hidden>zebrafish",
        "<a href='/?color=white&x;display:none'>zebrafish</a>",
        "<p style='visibility:hidden'><b style='visibility:visible'>zebrafish",
    )},
    # Attached messages
    "attached": multi(part(b"Subject: x\n" + CODED, "message/rfc822")),
    "attached subject": multi(part(b"Subject: =?utf-8?b?%b?=\n\n" % B64, "message/rfc822")),
    "attached in base64": multi(part(encodebytes(b"Subject: x\n" + CODED), "message/rfc822", "base64")),
    "attached, base64 claimed": multi(part(b"Subject: x\n" + CODED, "message/rfc822", "base64")),
    "attached in qp": multi(part(quopri.encodestring(CODED), "message/global", "quoted-printable")),
    "attached as a file": multi(part(encodebytes(CODED), "application/octet-stream; name=a.EML", "base64")),
    "attached below a blank line": multi(part(b"\nSubject: x\n" + CODED, "message/rfc822")),
    "attached from an mbox": multi(part(b"From a Tue\nSubject: x\n" + CODED, "message/rfc822")),
    "attached 100 deep": b"Content-Type: message/rfc822\n\n" * 100 + CODED,
    "digest": multi(b"\nSubject: x\n" + CODED, kind="multipart/digest; boundary=b"),
    "first fragment": part(b"Subject: x\n" + CODED, "message/partial; number=1"),
    "attached page": multi(part(B64, "application/octet-stream; name=a.shtml", "base64")),
    "attached drawing": multi(part(b"<svg><text>zebrafish</text></svg>", "image/svg+xml")),
    "text called binary": part(TEXT, "application/octet-stream"),
}  # fmt: skip


@pytest.mark.parametrize("name", SHOWN)
def test_what_a_client_shows_is_read(name):
    for newline in (b"\n", b"\r\n", b"\r", b"\r\r\n"):
        assert "zebrafish" in tokens(SHOWN[name], newline), newline


PADDING = {
    "comment": (b"<!--", b"x ", b"-->"),
    "comments": (b"", b"<!--x-->", b""),
    "style": (b"<style>", b"a{b:c}", b"</style>"),
    "attributes": (b"<p", b" a='>'", b">"),
    "data URL": (b'<img src="data:image/png;base64,', b"AAAA", b'">'),
    "tags": (b"", b"<b></b>", b""),
    "breaks": (b"", b"<br>", b""),
    "blanks": (b"", b" \n", b""),
    "nbsp": (b"", b"&nbsp;", b""),
    "entities": (b"", b"&#8203;&zwnj; ", b""),
    "zero width": (b"", "\u200b\u034f".encode(), b""),
    "hidden": (b"<div style='display:none'>", FILLER, b"</div>"),
}


@pytest.mark.parametrize("size", [MB // 10, 10 * MB])
@pytest.mark.parametrize("name", PADDING)
def test_markup_cannot_push_text_out_of_reach(name, size):
    start, unit, end = PADDING[name]
    padding = start + unit * (size // len(unit)) + end
    assert "zebrafish" in tokens(html(padding + TEXT + (padding if size < MB else b"")))


@pytest.mark.parametrize(
    "before",
    [[EMPTY] * 1500, [EMPTY] * 30_000, [html("<p>x")] * 1500, [IMAGE] * 1000, [part(FILLER * 600_000)] * 2],
    ids=["empty", "very many empty", "tiny", "images", "long texts"],
)
def test_other_parts_cannot_push_text_out_of_reach(before):
    assert "zebrafish" in tokens(
        multi(*before, in_base64(encodebytes(FILLER * 30 + TEXT + b" " + FILLER * 30)))
    )


@pytest.mark.parametrize(
    ("entity", "token"),
    [
        (part("", 'image/png; name="=?utf-8?b?emVicmFmaXNoLnBuZw==?="'), "file:zebrafish"),
        (part("", "image/png; name*0*=utf-8''zeb%72; name*1=afish.png"), "file:zebrafish"),
        (part("", "image/png; name=one zebrafish.png"), "file:zebrafish"),
        (b"Content-Disposition: inline; filename=a.png\n" + part("", "image/png; name=zebrafish"),
         "file:zebrafish"),
        (multi(b"Content-Description: zebrafish\n" + IMAGE), "file:zebrafish"),
        (multi(*[part("", f"image/png; name={'x' * 50}.png")] * 50, part("", "a/b; name=zebrafish")),
         "file:zebrafish"),
        (b"Subject: =?utf-8?q?zeb?=\n =?latin1?b?cmFmaXNo?=", "subject:zebrafish"),
        (b"Subject: =?utf-8?q?why?_=7Aebrafish?=", "subject:zebrafish"),
        (b"Subject: =?utf-16be?b?%b?=" % b64encode("zebrafish".encode("utf-16-be")), "subject:zebrafish"),
        (b"Subject: \x1b$BK\\F|\x1b(Bzebrafish", "subject:zebrafish"),
        (b"Subject: x" + b" " * 900 + b"zebrafish", "subject:zebrafish"),
        (html("<a href='http://%7Aebrafish.example/'><img src=cid:1></a>"), "url:zebrafish"),
        (html("<a HREF = 'http://&#122;ebrafish.example/'>"), "url:zebrafish"),
        (part("http://example.org/?to=http%3A%2F%2Fzebrafish.example"), "url:zebrafish"),
        (part(b"http://" + "zеbrafish.example".encode("idna")), "url:zebrafish"),
        (html(f"<img src=http://a.example/{'x' * 200}>" * 20 + "<a href=http://zebrafish.example>"),
         "url:zebrafish"),
        (multi(part("hello")) + TEXT, "hidden:zebrafish"),
        (part(TEXT + b"\n--b\n\nhello", "multipart/mixed; boundary=b"), "hidden:zebrafish"),
        (part("Grüße aus KÖLN"), "köln"),
        (part("кyпить"), "купить"),
        (part("ﾃﾞｰﾀ"), "デー"),
        (part("Cafe\u0301"), "café"),
        (html("<title>zebrafish</title>"), "html:zebrafish"),
        (html("<p style='display:none'>zebrafish</p>"), "hidden:zebrafish"),
        (part("本日限定の特別価格"), "特別"),
        (part("ราคาพิเศษ"), "รา"),
        (part("привет".encode("koi8-r"), "text/plain; charset=KOI8-R"), "привет"),
        (part("привет".encode(), "text/plain; charset=windows-1251"), "привет"),
        (part("特別価格".encode(), "text/plain; charset=gb2312"), "特別"),
        (part("特別".encode("iso-2022-jp")), "特別"),
        (part("привет".encode("cp1251"), "text/plain; charset=win-1251"), "привет"),
        (part("<meta charset=koi8-r>привет".encode("koi8-r"), "text/html; charset=us-ascii"), "привет"),
        (b"Subject: " + "привет\n".encode("koi8-r") + part("", "text/plain; charset=koi8-r"),
         "subject:привет"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_names_links_and_scripts(entity, token):
    assert token in tokens(entity)


@pytest.mark.parametrize(
    "style", ["display:none", "font-size:0", "color:#FFF", "opacity:0", "visibility:hidden"]
)
def test_hidden_text_is_not_body_text(style):
    assert "zebrafish" not in tokens(html(f"<div style='{style}'><p>a</p><b>zebrafish</b></div>hello"))


def test_attachments_and_boilerplate_add_no_words():
    raw = multi(IMAGE, part("hello")).replace(
        b"\n\n", b"\n\nThis is a multi-part message in MIME format.\n", 1
    )
    assert {token for token in tokens(raw) if ":" not in token} == {"hello"}


@pytest.mark.parametrize(
    "entity",
    [
        in_base64(encodebytes(GTUBE)),
        part(wrapped(GTUBE, 30, b"=\n"), encoding="quoted-printable"),
        html(GTUBE.replace(b"*", b"&#42;").replace(b"-", b"<b></b>-")),
        in_charset("utf-16", "utf-16", GTUBE.decode()),
        multi(IMAGE, part(FILLER * 9000 + GTUBE + FILLER * 9000)),
    ],
    ids=["base64", "qp", "html", "utf-16", "far in"],
)
def test_gtube_is_found_however_it_is_sent(entity):
    assert gtube.check(ParsedMessage(entity))
    assert not gtube.check(ParsedMessage(part(GTUBE[:-1])))


def test_signatures_and_tracking_blobs_add_no_tokens():
    def signed(seed):
        blob = wrapped(b64encode(bytes((seed * n * n + n) % 251 for n in range(256))), 70, b"\n\t ")
        fields = [
            b"%b: v=1; d=example.org; s=mail;\n bh=%b;\n b=%b" % (name, blob[:44], blob)
            for name in signatures
        ]
        code = b"".join(blob.split()).replace(b"+", b"-").replace(b"/", b"_")
        page = html(b"<a href='https://example.org/click?u=a1b%b'>hello</a>" % code)
        fields += [b"%b: %b" % (name, blob) for name in (b"X-SG-EID", b"X-Gm-Message-State")]
        return tokens(b"\n".join([*fields, b"Autocrypt: addr=a@example.org; keydata=\n " + blob, page]))

    signatures = b"DKIM-Signature", b"ARC-Seal", b"ARC-Message-Signature", b"X-Google-DKIM-Signature"
    assert signed(3) == signed(5)
    assert {"x-sg-eid:", "url:click"} <= signed(3)
