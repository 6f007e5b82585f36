import pytest

from mailguard.config.server import Network
from mailguard.core.verdict import Decision
from mailguard.message.headers.authresults import ResultsEdit, genuine_headers
from mailguard.message.headers.fields import split_fields
from mailguard.message.headers.received import outside_hop
from tests.support.marking import mark
from tests.support.smtp import without_our_headers

SERVERS = {"mx.example.test"}
HEADERS = {
    "A": "Authentication-Results: mx.example.test; dkim=pass header.d=example.org",
    "O": "Received: from mail.example.org (mail.example.org [192.0.2.1])\n\tby mx.example.test (Postfix)",
    "L": "Received: from localhost (localhost [127.0.0.1]) by mx.example.test (Postfix)",
    "G": "Received: from gateway (unknown [198.51.100.7]) by mx.example.test (Postfix)",
}


def fields(letters):
    return split_fields("\n".join(HEADERS[letter] for letter in letters).encode())


@pytest.mark.parametrize(
    ("letters", "arrival", "genuine"),
    [
        ("AO", "direct", 0),
        ("OA", "unchecked", 0),
        ("AOA", "unchecked", 1),
        ("OAAOA", "checked", 2),
        ("OA", "stored", 0),
        ("LOAO", "stored", 0),
        ("LAOA", "stored", 1),
        ("LGAAO", "stored", 2),
    ],
)
def test_only_headers_that_the_sender_could_not_have_written_are_genuine(letters, arrival, genuine):
    assert len(genuine_headers(fields(letters), SERVERS, arrival, [Network("198.51.100.7")])) == genuine


@pytest.mark.parametrize(
    "forged",
    [
        "Authentication-Results: mx.example.test; dkim=pass",
        "authentication-RESULTS \t:\r\n (comment; here)\r\n MX.Example.Test. 1; dkim=pass",
        "Authentication-Results: =?utf-8?q?mx.example.test=3B?= dkim=pass",
        'Authentication-Results: "mx.example.test"/abc; dkim=pass',
        "Authentication-Results: (" + "x" * 9000 + ") mx.example.test; dkim=pass",
        "\r\n".join(["Authentication-Results: mx.example.test; dkim=pass"] * 5000),
    ],
    ids=["plain", "folded", "encoded", "quoted", "hidden", "many"],
)
def test_forged_headers_go_and_all_else_stays(forged):
    kept = f"{HEADERS['A']}\r\nAuthentication-Results: other.example; spf=pass\r\n"
    rest = f"Subject: Hello\r\n\r\n{HEADERS['A']}\r\n"
    trace = b"Received: from a\r\n\tby b (mailguard)\r\n"
    marked = mark(
        f"{kept}{forged}\r\n{rest}".encode(), Decision("ham", 0), "1", "", trace, ResultsEdit(SERVERS, 1)
    )
    assert without_our_headers(b"".join(marked)).decode() == kept + rest


@pytest.mark.parametrize(
    ("line", "ip", "helo"),
    [
        ("from a.example (b.example [192.0.2.1]) by mx (Postfix) with ESMTP", "192.0.2.1", "a.example"),
        ("from [127.0.0.1] (unknown [IPv6:2001:db8::1]) by mx (Postfix)", "2001:db8::1", "[127.0.0.1]"),
        ("from a.example ([192.0.2.1]) by mx (mailguard) with ESMTP", "192.0.2.1", "a.example"),
        ("from b.example ([192.0.2.1]:4321 helo=a.example) by mx with esmtp", "192.0.2.1", "a.example"),
        ("from [192.0.2.1] (port=4321 helo=[127.0.0.1]) by mx with esmtp", "192.0.2.1", "[127.0.0.1]"),
        ("from [192.0.2.1] (helo=a.example) by mx with esmtp", "192.0.2.1", "a.example"),
        ("from a.example (192.0.2.1) by mx (10.0.0.1) with Microsoft SMTP", "192.0.2.1", "a.example"),
        ("from unknown (HELO [127.0.0.1]) (192.0.2.1) by mx with SMTP", "None", ""),
        ("from pop.example [192.0.2.1] by mx with POP3 (fetchmail)", "None", ""),
        ("from somewhere by mx with SMTP", "None", ""),
        ('from [192.0.2.1] by mx with esmtp (envelope-from <"x with local"@a>)', "192.0.2.1", "[192.0.2.1]"),
        ('from a (a [192.0.2.1]) by mx (Postfix) with ESMTP for <"x with pop3"@a>', "192.0.2.1", "a"),
        ('from a (a [192.0.2.1]) by mx with ESMTP id 1 for <"x with esmtpa y for z"@a>', "192.0.2.1", "a"),
    ],
)
def test_the_client_is_read_from_the_first_outside_hop_or_not_at_all(line, ip, helo):
    lines = ["from mx by mx with LMTP id 1", "by mx (Postfix, from userid 8)", line]
    raw = "".join(f"Received: {one}\n" for one in lines) + HEADERS["O"]
    hop = outside_hop(split_fields(raw.encode()), ())
    assert (hop.place, str(hop.ip), hop.helo, hop.logged_in) == (2, ip, helo, False)
