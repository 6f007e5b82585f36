"""A target for each parser. It is called beneath any guard, and may raise only what its caller expects."""

import asyncio
import contextlib
import gzip
import io
import os
import socket
import struct
import tempfile
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple, get_args
from unittest import mock

import compressed_rtf
import lz4.block

from mailguard.authentication import arc, dkim, dmarc_record, keys, signature, spf_record, tags
from mailguard.authentication.dns import wire as dns_wire
from mailguard.authentication.signed_message import SignedMessage
from mailguard.config import convert, load_config, patterns, rules, schema, server, yamlfile
from mailguard.core import addresses
from mailguard.core.errors import MailguardError
from mailguard.core.verdict import Decision
from mailguard.learning.mailboxes import folders, formats, maildirs, mbox
from mailguard.learning.mailboxes import lz4 as dovecot_lz4
from mailguard.message import bounces, fingerprint, identity, links, redirects, user_reports
from mailguard.message.attachments import active_pages
from mailguard.message.attachments import formats as file_formats
from mailguard.message.attachments.opened import Files
from mailguard.message.attachments.readers import Later, Member
from mailguard.message.features import headers, passages
from mailguard.message.features.tokens import Scan
from mailguard.message.headers import (
    authresults,
    edits,
    field_text,
    fields,
    header,
    marking,
    other_filters,
    received,
    senders,
    subject,
)
from mailguard.message.html import colours, css, elements, offsets, page_links, sheets, styles
from mailguard.message.html import page as html
from mailguard.message.mime import (
    attached,
    calendars,
    charsets,
    embedded,
    media,
    part_header,
    rtf,
    smime,
    texts,
    tnef,
)
from mailguard.message.mime import tree as mime
from mailguard.message.mime.unread import Guard, ProblemError
from mailguard.message.parsed import ParsedMessage
from mailguard.records.history import search
from mailguard.records.history.database import Query, open_history
from mailguard.server.frontends import paths, proxy_header
from mailguard.server.frontends.milter import wire as milter_wire
from mailguard.server.frontends.smtp import arguments
from mailguard.server.frontends.smtp import data as smtp_data
from mailguard.server.frontends.spamd import exim, request
from tests.message.attachments import test_hiding
from tests.support import files
from tests.support.mail import message

TESTS = Path(__file__).parents[1]


class Target(NamedTuple):
    parse: Callable[[bytes], object]
    modules: tuple
    seeds: Callable[[], list[bytes]]


TARGETS: dict[str, Target] = {}


def target(*modules, seeds):
    def register(parse):
        name = parse.__name__.removeprefix("fuzz_")
        TARGETS[name] = Target(parse, modules, seeds if callable(seeds) else lambda: seeds)
        return parse

    return register


def text_of(data):
    return data.decode(errors="surrogateescape")


def finished(coroutine):
    return _loop().run_until_complete(coroutine)


_loop = cache(asyncio.new_event_loop)
_folder = cache(tempfile.TemporaryDirectory)


def scratch(name, data):
    (file := Path(_folder().name, name)).write_bytes(data)
    return file


@cache
def config():
    settings = f"state_dir: {_folder().name}\npeople: {{authentication_servers: [mx.example.test]}}"
    return load_config(scratch("settings.yaml", settings.encode()))


def sample_mail():
    return [file.read_bytes() for file in sorted(TESTS.glob("**/*.eml")) if file.stat().st_size < 20_000]


def sample_parts(start):
    contents = (part.content() for raw in sample_mail() for part in attached.parts_of(raw))
    return [content for content in contents if content.startswith(start)]


def no_guard_used():
    """Within this, a part's guard takes only the problems that a reader reports on purpose."""
    leave = Guard.__exit__
    return mock.patch.object(
        Guard, "__exit__", lambda guard, *fault: fault[0] is ProblemError and leave(guard, *fault)
    )


@target(mime, media, embedded, part_header, texts, fields, charsets, headers, seeds=sample_mail)
def fuzz_mime(data):
    with no_guard_used():
        parsed = ParsedMessage(data, "[SPAM]")
        # What is done with files before the sandbox. The readers in it have targets of their own.
        Files(parsed.content).attachments()
        parsed.content.files.clear()
        Scan([passages.passages_of(parsed)]).spellings()
        return parsed.digest, parsed.authors, parsed.linked_hosts


HEADER = (
    b"Subject: [SPAM] =?utf-8?B?w6k=?= =?iso-2022-jp?Q?a=1B$B?=\nX-Spam-Status: Yes, score=5.1 required=5\n"
    b"Content-Type: text/plain; name*0*=utf-8''a%20; name*1=\"b\"\nMessage-ID: <a@b>\nReferences: <c@d>\n"
    b"X-Mailguard: spam; score=0.9990; id=00ff\nX-Spamd-Result: default: False [1.00 / 15.00]\n\nText\n"
)


@target(fields, charsets, subject, other_filters, header, marking, edits, identity, headers, seeds=[HEADER])
def fuzz_fields(data):
    found = fields.split_fields(data)
    for _, value in found:
        fields.parameters(value)
        subject.without_tag(fields.decode_field(value), "[SPAM]")
    headers.header_passages([field for field in found if field[0]], "[SPAM]", b"")
    field_text.field_texts(field_text.header_of(data), b"subject"), media.possible_names(found)
    list(fingerprint.fingerprints(data))
    other_filters.other_verdict(dict(found))
    identity.digest_at_the_door(data, found, "[SPAM]")
    senders.own_message_id(found), senders.answered_message_ids(found)
    marking.edits_for(header.Header(data), Decision("spam", 1.0), "00ff", "[SPAM]").apply()


@target(
    addresses,
    senders,
    seeds=[
        b'"Lee, Ann" (x) <ann+a@xn--bcher-kva.example>, G: =?utf-8?q?B?= <b@[192.0.2.1]>;',
        "SRS0=ab=cd=straße.example=ann@example.org".encode(),
        b"prvs=0123abcdef=ann@example.org",
        b"2001:db8::/32",
    ],
)
def fuzz_addresses(data):
    field = [(b"from", data), (b"to", data)]
    senders.from_mailboxes(field), senders.from_texts(field)
    for address in (text_of(data), *senders.from_addresses(field), *senders.addressees(field)):
        addresses.readable(addresses.canonical_address(address))
        addresses.original_senders(address), addresses.shorter_forms(address, "+-")
    for parse in (addresses.parse_user, addresses.parse_ip, addresses.parse_network):
        with contextlib.suppress(ValueError):
            parse(text_of(data))


RECEIVED = (
    b"Return-Path: <a@example.org>\nReceived: from a (localhost [127.0.0.1]) by mx.example.test (Postfix)\n"
    b"Received: from helo (name [IPv6:2001:db8::1])\n\t(Authenticated sender: ann)\n by mx with ESMTPSA\n"
    b"Received: from [192.0.2.1] (port=25 helo=a) by mx with esmtp (Exim 4.96) (envelope-from <a@b>)\n\n"
)


@target(received, seeds=[RECEIVED])
def fuzz_received(data):
    found = fields.split_fields(data)
    if hop := received.outside_hop(found, ()):
        received.return_path(found, hop)
    received.login_in(found, ())
    received.topmost_login(data, "2001:db8::1")


@target(
    authresults,
    seeds=[
        b'Authentication-Results: mx.example.test 1; spf=pass (a (b)) smtp.mailfrom="a b"@example.org;\n'
        b" dkim=fail header.d=a.example header.i=@a.example; dmarc=fail (p=reject) header.from=example.org\n"
        + RECEIVED
    ],
)
def fuzz_authentication_results(data):
    found = fields.split_fields(data)
    for arrival in ("unchecked", "checked", "stored"):
        authresults.genuine_headers(found, {"mx.example.test"}, arrival)
    values = [value for _, value in found]
    for are_ours in (False, True):
        authresults.vouched_author(["a@example.org"], authresults.results_in(values, are_ours))


PAGE = (
    b'<html><base href="http://a.example/"><body bgcolor="#fff"><font size=1 color=white>a&amp;&#x41;</font>'
    b'<!-- c --><table width="1"><td><a href="https://u@b.example/?u=http%3A//c.example" hidden>x</a></table>'
    b'<a download=a.js href="data:text/html;base64,PGE+">www.a.example</a><meta content="0;url=a">'
    b'<p class="a" style="color:#fff;font-size:0">y<img src=x alt=z><svg><text>t</text></svg><script>s'
)


@target(active_pages, seeds=[PAGE, b"<form action=//a.example><input type=password><script>eval(a)</script>"])
def fuzz_active_pages(data):
    active_pages.examine_page(data, is_posing=False, is_member=False)


@target(bounces, seeds=[b"From: mailer-daemon\n\n550 http://a.example\n\nFrom: a@b\nMessage-ID: <c@d>\n"])
def fuzz_bounces(data):
    bounces.bounce_in(ParsedMessage(data))


@target(html, elements, styles, links, page_links, redirects, seeds=[PAGE])
def fuzz_html(data):
    with no_guard_used():
        return ParsedMessage(b"Content-Type: text/html\n\n" + data).linked_hosts


@target(
    css,
    sheets,
    styles,
    colours,
    offsets,
    seeds=[
        b"@media (max-width:9px){div>p.a:not(#b),[x~=y i]:nth-child(2n+1){display:none!important}}",
        b"color:rgba(1,2,3,.5);background:hsl(1,2%,3%) url(a);font:0/0 a;opacity:0;text-indent:-99em",
        b"margin:0 -1000px;padding-left:100%;direction:rtl;translate:-9em;inset:auto;overflow:hidden;width:0",
        b"position:absolute;left:-999px;clip:rect(0,0,0,0);height:calc(1px);transform:scale(0);margin:-1in",
    ],
)
def fuzz_css(data):
    style = charsets.to_utf8(data)
    html.read_html(b'<style>%b</style><div id=b><p class=a x=y>a<b style="%b">b</b></div>' % (style, style))
    html.read_html(b"<style>.a{%b}</style><p class=a>a<i>b" % style)


@target(tnef, seeds=partial(sample_parts, tnef.TNEF_SIGNATURE))
def fuzz_tnef(data):
    tnef.read_tnef(data)


RTF = rb"{\rtf1\ansi\ansicpg1252\fromhtml1{\fonttbl{\f0\fcharset128 a;}}{\*\htmltag1 <p>}\f0\'82\u-99?}"


@target(rtf, seeds=lambda: [compressed_rtf.compress(RTF, compressed) for compressed in (True, False)])
def fuzz_rtf(data):
    with contextlib.suppress(ProblemError):
        rtf.read_rtf(data, 4096)


@target(smime, seeds=partial(sample_parts, b"\x30"))
def fuzz_smime(data):
    with contextlib.suppress(ProblemError):
        list(smime.signed_content(data))


@target(
    calendars,
    seeds=[
        b'BEGIN:VEVENT\nSUMMARY;LANGUAGE=en:a\\, b\nORGANIZER;CN="A, B",C:mailto:a@b\nX-ALT-DESC:<p>c\n'
        b"ATTACH;ENCODING=BASE64;VALUE=BINARY;X-FILENAME=a.exe:TVo=\nEND:VEVENT\n"
    ],
)
def fuzz_calendar(data):
    calendars.read_calendar(unfolded := charsets.to_utf8(data), 4096)
    with contextlib.suppress(ProblemError):
        list(calendars.files_in(unfolded))


REPORT = (
    b"From: reader@example.test\nTo: spam@example.test\nSubject: Fwd: a\nX-Spam-Flag: YES\n"
    b"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/html\n\n<p>See\n--b\n"
    b"Content-Type: message/rfc822; x-spam-type=original\n\n" + message(newline="\n") + b"--b--\n"
)


@target(user_reports, attached, seeds=[REPORT])
def fuzz_reports(data):
    with no_guard_used():
        attached.attached_messages(data)
        for label in ("spam", "ham", None):
            user_reports.reported_messages(data, label)


@cache
def sample_files():
    members = {"a.exe": files.PROGRAM}
    return [
        files.zipped(members),
        files.word("Text", "https://a.example/"),
        files.archived(members, "7zip"),
        files.archived(members, "ustar"),
        gzip.compress(files.PROGRAM),
        files.rar("a.exe", files.PROGRAM),
        files.compound("\x01Ole10Native", files.PROGRAM),
        files.pdf("Text", "https://a.example/"),
        files.qr_code("https://a.example/"),
        b"MIME-Version: 1.0\n" + files.with_file("a.exe", files.PROGRAM),
        *(file for _, make in test_hiding.FILES.values() if len(file := make()) < 20_000),
    ]


def read_attachment(reader, data):
    """Libraries refuse a damaged file with exceptions of every kind. Our own code must raise none."""
    file_formats.format_of(data, "a")
    try:
        for found in reader.read("a", data):
            if isinstance(found, Member):
                next(iter(found.blocks), None)
            elif isinstance(found, Later):
                list(found.findings)
    except (ProblemError, MemoryError, SystemError):
        # The sandbox caps memory. Python may have too little left even to raise MemoryError.
        pass
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if frame.f_globals["__name__"].startswith("mailguard."):
            raise


def files_for(name):
    return [data for data in sample_files() if file_formats.format_of(data).reader == name] or sample_files()


def read_if_chosen(name, reader, data):
    if file_formats.format_of(data).reader == name:
        read_attachment(reader, data)


for _name in sorted(set(get_args(file_formats.Reader)) - {"", "none"}):
    _reader = import_module(f"mailguard.message.attachments.readers.{_name}")
    TARGETS[f"attached_{_name}"] = Target(
        partial(read_if_chosen, _name, _reader), (_reader, file_formats), partial(files_for, _name)
    )


def dns_reply(record_type, value):
    record = b"\xc0\x0c" + struct.pack("!HHIH", record_type, 1, 60, len(value)) + value
    return b"\0\0\x81\x80\0\1\0\1\0\1\0\0" + dns_wire.encode_question("a.example", record_type) + 2 * record


@target(
    dns_wire,
    seeds=[dns_reply(*record) for record in ((1, bytes(4)), (15, b"\0\1\1m\xc0\x0c"), (16, b"\1a\1b"))],
)
def fuzz_dns(data):
    for record_type in dns_wire.RecordType:
        question = dns_wire.encode_question("a.example", record_type)
        dns_wire.is_reply_to(data, question), dns_wire.needs_tcp(data)
        dns_wire.parse_reply(data, question, "a.example", record_type)


@target(
    spf_record,
    seeds=[
        b"v=spf1 +a/24//64 mx:a.example ?ip4:192.0.2.0/24 ip6:2001:db8::/32 ptr include:b.example -all",
        b"v=spf1 exists:%{ir}.%{L2r+-}.%{v}%%%_.example redirect=%{d2} exp=%{o}.example",
    ],
)
def fuzz_spf(data):
    if spf_record.is_spf(data):
        with contextlib.suppress(spf_record.SpfPermanentError):
            spf_record.parse_record(data)
    values = spf_record.MacroValues(ip_address("2001:db8::1"), "a+é", "a.example", "h", "a.example", "n")
    for word in text_of(data).split():
        if spf_record.has_valid_macros(word, spf_record.EXPLANATION_LETTERS):
            values.expand_name(word)


SIGNATURE = b"a=ed25519-sha256; c=relaxed/simple; d=example.org; s=s; t=1; h=from:to; bh=%b; b=%b" % (
    b"A" * 43 + b"=",
    b"A" * 86 + b"==",
)
KEY = b"v=DKIM1; k=ed25519; t=y:s; h=sha256; s=email; p=11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo="


class OneKey:
    async def txt(self, name):
        return [KEY]


@target(
    dkim, signature, tags, seeds=[b"DKIM-Signature: v=1; i=@a.example.org; l=1; %b\n" % SIGNATURE + message()]
)
def fuzz_dkim(data):
    finished(dkim.verify_dkim(SignedMessage(data), OneKey(), 2))


@target(keys, tags, seeds=[KEY, b"k=rsa; p=MBACCQDBERERERERFQIDAQAB"])
def fuzz_dkim_keys(data):
    with contextlib.suppress(tags.NotVerified):
        keys.read_key(data)


@target(
    dmarc_record, seeds=[b"v=DMARC1; p=reject; sp=none; np=quarantine; adkim=s; pct=5; t=y; psd=n; rua=a:b"]
)
def fuzz_dmarc(data):
    dmarc_record.select_record([data])


@target(
    arc,
    signature,
    seeds=[
        b"ARC-Seal: i=1; cv=none; %b\nARC-Message-Signature: i=1; %b\n"
        % (SIGNATURE.replace(b" h=from:to;", b""), SIGNATURE)
        + b"ARC-Authentication-Results: i=1; a.example; dmarc=pass header.from=example.org\n"
        + message()
    ],
)
def fuzz_arc(data):
    finished(arc.verify_arc(SignedMessage(data), OneKey(), 2))


@target(
    arguments,
    paths,
    seeds=[
        b'FROM:<@a.example:"a b"@example.org> SIZE=10 BODY=8BITMIME AUTH=<> ENVID=a+2B',
        b"TO:<a%b@[192.0.2.1]> NOTIFY=NEVER ORCPT=rfc822;a@b",
        b"NAME=[UNAVAILABLE] ADDR=IPV6:2001:db8::1 HELO=a+20b",
    ],
)
def fuzz_smtp_arguments(data):
    for keyword, trusted in (("FROM:", False), ("FROM:", True), ("TO:", False), ("TO:", True)):
        address = arguments.parse_address(keyword, text_of(data), trusted)
        if not isinstance(address, arguments.Reply):
            arguments.declared_size(address), arguments.ask_for_notices([address])
            arguments.is_local(address, {b"example.org"})
    if attributes := arguments.parse_xforward(text_of(data)):
        arguments.forwarded_ip(attributes.get("ADDR", "")), arguments.forwarded_text(attributes, "HELO")


@target(smtp_data, seeds=[b"\5a\r\n..b\r\n\n.\n\r\n.\r\nQUIT"])
def fuzz_smtp_data(data):
    """The first byte says where the input is cut in two, which must make no difference."""

    def decoded(*blocks):
        decoder = smtp_data.DataDecoder()
        return any(decoder.feed(block) is not None for block in blocks if block) and decoder.message()

    cut, data = sum(data[:1]), data[1:]
    assert decoded(data) == decoded(data[:cut], data[cut:])


@target(
    proxy_header,
    seeds=[
        b"PROXY TCP6 2001:db8::1 ::1 1 25\r\n",
        proxy_header.VERSION_2_SIGNATURE + b"\x21\x11\0\x18" + bytes(12) + b"\x20\0\5\1\0\0\0\0\2\0\1a",
    ],
)
def fuzz_proxy(data):
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(data)
    ours.setblocking(False)
    with ours, contextlib.suppress(proxy_header.BadHeaderError, EOFError):
        finished(proxy_header.read_client(ours))


@target(milter_wire, seeds=[milter_wire.packet(b"O", bytes(12)) + milter_wire.packet(b"L", b"a\0b\0")])
def fuzz_milter(data):
    packets = milter_wire.Packets()
    with contextlib.suppress(milter_wire.ProtocolError):
        list(packets.feed(data[:7])), list(packets.feed(data[7:]))


@target(
    request,
    exim,
    seeds=[
        b"REPORT SPAMC/1.2\r\nUser: exim,192.0.2.1,ann,h,,\r\n\r\n"
        b'From a\nX-Envelope-From: <a@b>\nX-Envelope-To: "c d"@e, f@g\n\nText',
        b"CHECK SPAMC/1.5\r\nCompress: zlib\r\nContent-length: 9\r\n\r\nx\x9cK\x04\0\0b\0b",
    ],
)
def fuzz_spamd(data):
    source, kept = io.BytesIO(data), io.BytesIO()

    async def read(seconds):
        return source.read(100)

    stream, limits = SimpleNamespace(read=read), config().limits
    buffer = SimpleNamespace(add=kept.write, message=kept.getvalue, refusal=None)
    with contextlib.suppress(request.RefusalError):
        if head := finished(request.read_head(stream, limits)):
            exim.split_envelope(head, finished(request.read_message(stream, limits, head, buffer)))


@target(mbox, seeds=[2 * b"From a@b Tue Dec  1 10:00:00 2026\nFrom: a\nContent-Length: 8\n\n>From a\n\n"])
def fuzz_mbox(data):
    if mbox.has_envelope(data):
        for raw in mbox.Splitter(data[:200], partial(io.BytesIO(data[200:]).read, 50), 1000):
            mbox.why_not_mail(raw or b"")


def dovecot_files():
    block = lz4.block.compress(message(), store_size=False)
    compressed = b"Dovecot-LZ4\x0d\x2a\x9b\xc5" + struct.pack(">II", 65536, len(block)) + block
    return [compressed, b"0 $Junk\n1 NonJunk\n", b".Entw&APw-rfe.&-"]


@target(folders, dovecot_lz4, formats, maildirs, seeds=dovecot_files)
def fuzz_dovecot(data):
    maildirs.decoded_name(text_of(data))
    file = scratch(folders.KEYWORDS_FILE, data)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, folder := os.open(file.parent, os.O_RDONLY))
        folders.keyword_letters(folder)
        with contextlib.suppress(formats.UnreadableError):
            content = formats.unpacked(stack.enter_context(file.open("rb")))
            formats.refuse_other_formats(formats.read_block(content, 65536))


SETTINGS = b"""
filter: {spam_above: 0.9, subject_tag: "[SPAM]"}
server: {listen: "[::1]:25", trusted_networks: [192.0.2.0/24], local_domains: [example.org]}
people: {allow: [a@example.org, .example], deny: [192.0.2.1]}
protect: {names: {Ann Lee: [ann@example.org]}}
checks: {client_lists: ["list.example=127.0.0.[2..4;9]"]}
rules:
- {name: a, action: reject, subject: [/a+/, "b*"], attachment: "*.exe", size_above: 1 MB, client: "::1"}
- {name: b, lean: -1, any: [{link: a.example}, {header: {List-Id: a}}], check: {spf: fail}}
"""


@target(yamlfile, convert, schema, server, rules, patterns, seeds=[SETTINGS])
def fuzz_config(data):
    with contextlib.suppress(MailguardError):
        load_config(scratch("fuzzed.yaml", data))


@target(search, seeds=['From: ann+a@bücher.example "a b" <c@d> 4F2A1B3C5D 192.0.2.1 é* OR -x'.encode()])
def fuzz_search(data):
    _history().search(Query(data.decode(errors="replace")))


@cache
def _history():
    return _left_open.enter_context(open_history(config(), create=True))


_left_open = contextlib.ExitStack()
