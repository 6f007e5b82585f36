"""The records here are as mailguard 0.1.0 wrote them."""

import json

import msgspec

from mailguard.learning.following.account import bookmark_keys
from mailguard.learning.following.state import (
    AccountState,
    AccountSummary,
    DeliveryState,
    FolderCopy,
    FolderState,
)
from mailguard.learning.mailboxes.bookmarks import Bookmark, FileBookmark

DELIVERY = "87a96ab746d4139b5cd257aa0bf96a3d 73af34f3"


def read(text, kind):
    record = msgspec.convert(json.loads(text), kind)
    assert msgspec.json.decode(msgspec.json.encode(record), type=kind) == record
    return record


def test_an_accounts_keys():
    key = "account b0cb6ecc19ece110d2628a1cd2ce6a28"
    assert bookmark_keys("/var/mail/ann", "") == (f"{key} glance", f"{key} ledger")


def test_an_accounts_state():
    text = (
        '{"version": 1, "shelves": {".Junk": {"role": "junk", "copies": '
        f'{{"one": ["{DELIVERY}", "ham", 1798759097.7186987, null, true]}}}}}}, '
        f'"trails": {{"{DELIVERY}": ["spam", true, 0]}}, "filing_since": null}}'
    )
    copy = FolderCopy(DELIVERY, verdict="ham", received=1798759097.7186987, moved=None, seen=True)
    assert read(text, AccountState) == AccountState(
        folders={".Junk": FolderState("junk", {"one": copy})},
        deliveries={DELIVERY: DeliveryState(label="spam", settled=True)},
    )


def test_an_accounts_summary():
    text = '{"version": 1, "store": "bd718726312fbbb9", "stamps": {"": ""}, "oldest_waiting": 1798759097.7}'
    assert read(text, AccountSummary) == AccountSummary(
        store="bd718726312fbbb9", stamps={"": ""}, oldest_waiting=1798759097.7
    )


def test_an_mbox_bookmark():
    text = (
        '{"version": 1, "maildir_names": [], "files": '
        '{"a.mbox": [["ec5e2e7d80c83a27"], 63, 1798759097718898229, "68f4701eaf684882", 1]}}'
    )
    file = FileBookmark(
        ["ec5e2e7d80c83a27"], 63, 1798759097718898229, ends_digest="68f4701eaf684882", mbox_entries=1
    )
    assert read(text, Bookmark) == Bookmark(files={"a.mbox": file})
