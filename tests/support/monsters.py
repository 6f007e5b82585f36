"""Messages built to exhaust a parser. Each is a function, so that only one is in memory at a time."""

HEAD = b"From: sender@example.org\r\nSubject: Monster\r\n"
TEXT = b"Buy one zebrafish today\r\n"


def nested_multiparts():
    levels = b"".join(
        b"Content-Type: multipart/mixed; boundary=b%d\r\n\r\n--b%d\r\n" % (n, n) for n in range(3000)
    )
    return HEAD + levels + b"\r\n" + TEXT + b"".join(b"--b%d--\r\n" % n for n in reversed(range(3000)))


def many_parts():
    parts = b"--b\r\nContent-Type: text/plain\r\n\r\nx\r\n" * 99_999 + b"--b\r\n\r\n" + TEXT
    return HEAD + b"Content-Type: multipart/mixed; boundary=b\r\n\r\n" + parts + b"--b--\r\n"


def nested_divs():
    return HEAD + b"Content-Type: text/html\r\n\r\n" + b"<div>\r\n" * 300_000 + TEXT + b"</div>\r\n" * 300_000


def many_headers():
    return HEAD + b"".join(b"X-Field-%d: value\r\n" % n for n in range(200_000)) + b"\r\n" + TEXT


def short_lines():
    return HEAD + b"\r\n" + b"a\r\n" * 3_000_000 + TEXT


MONSTERS = {
    "3,000 nested multiparts": nested_multiparts,
    "100,000 parts": many_parts,
    "300,000 nested divs": nested_divs,
    "200,000 headers": many_headers,
    "3 million one-letter lines": short_lines,
}
