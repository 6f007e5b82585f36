"""Properties of the wire, on the bytes that SMTP treats specially."""

import itertools
import re
import socket
import time

from hypothesis import given, settings
from hypothesis import strategies as st

from mailguard.delivery import connection
from mailguard.server.frontends.smtp.data import DataDecoder
from tests.support.smtp import Client, stuffed, without_our_headers

pieces = st.sampled_from([b"\r", b"\n", b"\r\n", b".", b"..", b"a", b"\0", b"\xff", b"\r\n.\r\n"])
awkward = st.lists(pieces, max_size=30).map(b"".join)
cuts = st.lists(st.integers(1, 9), min_size=1, max_size=8)


def fragments(data, sizes):
    lengths = itertools.cycle(sizes)
    while data:
        length = next(lengths)
        yield data[:length]
        data = data[length:]


def with_crlf(data):
    return re.sub(rb"\r\n|\r|\n", b"\r\n", data)


def decode(blocks):
    decoder, blocks = DataDecoder(), iter(blocks)
    for block in blocks:
        if (rest := decoder.feed(block)) is not None:
            return decoder.message(), decoder.size, rest + b"".join(blocks)
    return None


def test_every_short_stream_decodes_as_it_would_line_by_line():
    for length in range(8):
        for stream in map(bytes, itertools.product(b"\r\n.a", repeat=length)):
            stream += b"\r\n.\r\nNEXT"
            lines = stream.split(b"\r\n")
            end = lines.index(b".")
            sent = b"".join(line.removeprefix(b".") + b"\r\n" for line in lines[:end])
            expected = with_crlf(sent), len(sent), b"\r\n".join(lines[end + 1 :])
            assert decode([stream]) == decode(fragments(stream, [1])) == expected, stream


@given(awkward, cuts)
def test_decoding_does_not_depend_on_the_blocks(stream, sizes):
    assert decode(fragments(stream, sizes)) == decode([stream])


@given(awkward, awkward, st.integers(0, 12))
def test_stuffing_does_not_depend_on_the_slices(head, tail, before_cut):
    head = with_crlf(head + b"\r\n")
    rest = with_crlf(b"x" * (connection.SLICE_BYTES - before_cut) + tail + b"\r\n")
    assert b"".join(connection.stuffed_slices(head, memoryview(rest))) + b".\r\n" == stuffed(head + rest)


def test_relaying_changes_nothing_but_bare_line_ends(client, sink):
    @given(awkward | st.binary())
    def check(body):
        sink.reset()
        raw = b"Subject: x\r\n\r\n" + body + b"\r\n"
        assert client.send(raw).startswith("250")
        assert [without_our_headers(got.data) for got in sink.messages] == [with_crlf(raw)]

    check()


def test_dialogue_is_the_same_whole_and_in_fragments(proxy, sink):
    commands = st.sampled_from(
        [b"RSET\r\n", b"NOOP\n", b"RCPT TO:<b@x>\r\n", b"RCPT ?\r\n", b"MAIL FROM:<>\r\n"]
    )
    messages = awkward.map(
        lambda body: b"MAIL FROM:<>\r\nRCPT TO:<a@x>\r\nDATA\r\n" + stuffed(body + b"\r\n")
    )

    def play(blocks):
        sink.reset()
        with Client(proxy.port) as client:
            for block in blocks:
                client.write(block)
                time.sleep(0.0002)
            client.socket.shutdown(socket.SHUT_WR)
            replies = list(iter(client.reply, ""))
        return replies, [(got.rcpts, without_our_headers(got.data)) for got in sink.messages]

    @settings(max_examples=60)
    @given(st.lists(commands | messages, max_size=6).map(b"".join), cuts)
    def check(dialogue, sizes):
        assert play(fragments(dialogue, sizes)) == play([dialogue])

    check()
