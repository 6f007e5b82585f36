import bz2
import gzip
import io
import lzma
import mailbox
import os
import re
import subprocess
import sys
import tarfile
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailguard.core.errors import MailguardError
from mailguard.learning.mailboxes import read_messages, total_bytes
from mailguard.learning.mailboxes.mbox import Splitter
from tests.support.mail import message
from tests.support.shared import read_index

ENVELOPE = b"From sender@example.org Tue Dec  1 10:00:00 2026\n"
PROSE = (
    "One.\n\nFrom here on it gets harder.\nNote: it does.\n\nFrom Mon Dec 7 10:00 until late\nPlace: here\n\n"
    f"From {'a1' * 20} Mon Sep 17 00:00:00 2001\nFrom: author@example.org\n\nA patch. <b>From me</b>"
)
MAIL = [message(body, newline="\n") for body in ("First.", PROSE, "Last.")]


def read(path, **options):
    skipped = {}
    return list(read_messages(str(path), skipped.__setitem__, **options)), skipped


def raws(path):
    return [found.raw for found in read(path)[0]]


def as_mbox(messages, envelope=ENVELOPE, quote=True):
    return b"".join(
        envelope + (re.sub(rb"(?m)^(>*From )", rb">\1", raw) if quote else raw) + b"\n" for raw in messages
    )


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("quote", [True, False])
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize(
    "envelope",
    [
        ENVELOPE,
        b"From - Tue Dec 01 10:00:00 2026\n",
        b"From \n",
        b"From 1790000000000000000@xxx Tue Dec 01 10:00:00 +0000 2026\n",
        b"From MAILER-DAEMON Tue Dec  1 10:00 CET 2026\n",
        b'From "odd name"@example.org  Tue, 1 Dec 2026 10:00:00 -0500\n',
        b"From  Tue Dec  1 10:00:00 2026\n",
        b"From sender@example.org\n",
    ],
)
def test_mbox_dialects(tmp_path, envelope, newline, quote):
    path = write(tmp_path / "Inbox", as_mbox(MAIL, envelope, quote).replace(b"\n", newline))
    expected = [(f"{path}#{n}", raw.replace(b"\n", newline)) for n, raw in enumerate(MAIL, 1)]
    assert read(path) == (expected, {})


@pytest.mark.parametrize(
    "rest", ["", " Tue Dec 01 2026", " 1796119200", " Di Dez  1 10:00:00 2026", " Tue Dec  1 10:00:00 2026\t"]
)
def test_an_mbox_with_home_made_envelope_lines_is_not_one_message(tmp_path, rest):
    envelope = f"From nobody{rest}\n".encode()
    assert raws(write(tmp_path / "quoted", as_mbox(MAIL, envelope))) == MAIL
    mail = [message("One.\n\nFrom here on it gets harder.\nNote: it does.", newline="\n"), *MAIL[::2]]
    assert raws(write(tmp_path / "plain", as_mbox(mail, envelope, quote=False))) == mail


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_compressed_mbox_whole_and_cut_short(tmp_path, compress):
    packed = compress(as_mbox(MAIL))
    assert raws(write(tmp_path / "whole", packed)) == MAIL
    with pytest.raises(MailguardError, match="cut short"):
        read(write(tmp_path / "cut", packed[:-20]))


def test_content_length_protects_a_pasted_mbox_only_when_it_is_right(tmp_path):
    body = "Look:\n\n" + as_mbox(MAIL[:1]).decode()
    right = message(body, headers=f"Content-Length: {len(body) + 1}\n", newline="\n")
    wrong = [message(headers=f"Content-Length: {size}\n", newline="\n") for size in (2, 90, 10**7)]
    mail = [right, *wrong, right]
    assert raws(write(tmp_path / "mutt", as_mbox(mail, quote=False))) == mail


def test_entries_with_no_blank_line_between_them(tmp_path):
    mail = [b"Subject: no body\n", message("Hi.", headers="Content-Length: 4\n", newline="\n"), MAIL[0]]
    assert raws(write(tmp_path / "tight", b"".join(ENVELOPE + raw for raw in mail))) == mail


@given(
    st.lists(st.lists(st.sampled_from(["From ", ">", "\n", "a: b", "x" * 700])), min_size=1, max_size=5),
    st.integers(1, 3000),
)
def test_any_bodies_survive_any_block_size(bodies, block):
    mail = [message("".join(body), newline="\n") for body in bodies]
    stream = io.BytesIO(as_mbox(mail))
    assert list(Splitter(stream.readline(), lambda: stream.read(block), 10**6)) == mail


@pytest.mark.slow
def test_real_mail_comes_back_from_an_mbox_with_no_quoting(corpus, tmp_path):
    mail = [path.read_bytes().rstrip() + b"\n" for _, path in read_index(corpus("spamassassin"))]
    assert raws(write(tmp_path / "quoted", as_mbox(mail))) == mail
    assert len(raws(write(tmp_path / "plain", as_mbox(mail, quote=False)))) == len(mail)


def test_mbox_is_streamed_and_oversize_entries_are_skipped(tmp_path):
    huge = message("line\n" * 4_000_000, newline="\n")
    path = write(tmp_path / "big", as_mbox([MAIL[0], huge, *[message("x" * 9000)] * 2000], quote=False))
    skipped = {}
    tracemalloc.start()
    count = sum(1 for _ in read_messages(str(path), skipped.__setitem__, max_bytes=500_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, skipped) == (2001, {f"{path}#2": "larger than 500,000 bytes"})
    assert peak < 4_000_000


def test_mail_that_thunderbird_has_deleted_is_skipped(tmp_path):
    mail = [b"X-Account-Key: a\nX-Mozilla-Status: %b\n%b" % (flags, MAIL[0]) for flags in (b"0009", b"0001")]
    found, skipped = read(path := write(tmp_path / "Inbox", as_mbox(mail)))
    assert found == [(f"{path}#2", mail[1])]
    assert list(skipped) == [f"{path}#1"]


@pytest.mark.parametrize("before", [b"", ENVELOPE, b"\xef\xbb\xbf", b"\r\n\r\n"])
@pytest.mark.parametrize("name", ["one.eml", "one"])
@pytest.mark.parametrize("raw", [MAIL[1], message("long\n" * 50_000 + "end")], ids=["small", "large"])
def test_a_message_file_is_named_by_its_path(tmp_path, name, before, raw):
    path = write(tmp_path / name, before + raw)
    assert read(path) == ([(str(path), raw)], {})


def test_maildir(tmp_path):
    pasted = message(as_mbox(MAIL).decode(), newline="\n")
    write(tmp_path / "new/1.host", ENVELOPE + pasted)
    write(tmp_path / "cur/2.host,S=9:2,S", gzip.compress(MAIL[1]))
    write(tmp_path / "cur/3.host:2,ST", MAIL[0])
    for other in ("tmp/4.host", ".Junk/cur/5.host:2,", "dovecot.index.log", "dovecot-uidlist", "maildirsize"):
        write(tmp_path / other, MAIL[2])
    found, skipped = read(tmp_path)
    assert [one.raw for one in found] == [pasted, MAIL[1]]
    assert {os.path.basename(name) for name in skipped} == {".Junk", "3.host:2,ST"}
    assert raws(tmp_path / ".Junk") == [MAIL[2]]
    assert raws(tmp_path / "new") == [pasted]


def test_maildir_message_renamed_during_the_reading_is_found(tmp_path):
    box = mailbox.Maildir(tmp_path / "box")
    for raw in MAIL:
        box.add(raw)
    messages = read_messages(str(tmp_path / "box"), pytest.fail)
    first = next(messages)
    for file in (tmp_path / "box/new").iterdir():
        file.rename(tmp_path / "box/cur" / f"{file.name}:2,S")
    assert sorted([first.raw, *(one.raw for one in messages)]) == sorted(MAIL)


def test_folder_names_what_is_not_mail_and_progress_adds_up(tmp_path):
    write(tmp_path / "a.eml", MAIL[0])
    write(tmp_path / "b.emlx", b"%d    \n%b<?xml?><plist/>" % (len(MAIL[1]), MAIL[1]))
    write(tmp_path / "c.mbox.gz", gzip.compress(as_mbox(MAIL[2:])))
    others = {".DS_Store": b"\0", "a.png": b"\x89PNG\r\n\x1a\n", "a.txt": b"Note: hi\n", "empty.eml": b""}
    for name, content in others.items():
        write(tmp_path / name, content)
    write(tmp_path / "sub/d.eml", MAIL[0])
    os.mkfifo(tmp_path / "pipe")
    steps = []
    found, skipped = read(tmp_path, advance=steps.append)
    assert [one.raw for one in found] == MAIL
    assert {os.path.basename(name) for name in skipped} == {*others, "sub", "pipe"}
    assert sum(steps) == total_bytes(str(tmp_path))


def test_apple_mail_export(tmp_path):
    write(tmp_path / "Junk.mbox/mbox", as_mbox(MAIL))
    write(tmp_path / "Junk.mbox/table_of_contents", b"\0\r\xbb\xa0")
    found, skipped = read(tmp_path / "Junk.mbox")
    assert ([one.raw for one in found], skipped) == (MAIL, {})


@pytest.mark.parametrize(("content", "count"), [(as_mbox(MAIL), 3), (gzip.compress(MAIL[0]), 1), (b"hi", 1)])
@pytest.mark.parametrize("path", ["-", "/dev/stdin"])
def test_pipes(content, count, path):
    script = f"from mailguard.learning.mailboxes import *; print(len(list(read_messages({path!r}, print))))"
    done = subprocess.run([sys.executable, "-c", script], input=content, capture_output=True)
    if (content, path) == (b"hi", "/dev/stdin"):
        assert b"not mail" in done.stderr
    else:
        assert int(done.stdout) == count


def test_each_wrong_path_has_its_cause(tmp_path):
    (tmp_path / "hollow").mkdir()
    write(tmp_path / "parent/Junk/1.eml", MAIL[0])
    for name in ("Inbox", "Inbox.msf", "Junk", "Junk.msf"):
        write(tmp_path / "profile" / name, as_mbox(MAIL))
    with tarfile.open(tmp_path / "mail.tgz", "w:gz") as archive:
        archive.add(tmp_path / "parent", "parent")
    write(tmp_path / "mail.pst", b"!BDN" + bytes(600))
    write(tmp_path / "takeout.zip", b"PK\x03\x04" + bytes(60))
    write(tmp_path / "nothing", b"")
    write(tmp_path / "prose", b"From the start,\nthis was no mail.\n")
    causes = {
        "absent": "No such file",
        "hollow": "no messages",
        "parent": "Junk: a subfolder",
        "profile": r"several Thunderbird mailboxes \(Inbox, Junk\)",
        "mail.tgz": "tar archive",
        "mail.pst": "Outlook",
        "takeout.zip": "zip archive",
        "nothing": "empty",
        "prose": "not mail",
    }
    for name, cause in causes.items():
        with pytest.raises(MailguardError, match=f"{name}: .*{cause}"):
            read(tmp_path / name)
