"""Mail as Dovecot itself stores it: compressed, encrypted, and in its own formats."""

import json
import os
import smtplib
import sqlite3
import subprocess

import pytest

from mailguard.core.errors import MailguardError
from mailguard.learning.mailboxes import formats, maildirs, read_messages
from tests.learning.following.site import Site, tagged
from tests.support.command import mailguard
from tests.support.dovecot import PASSWORD, Dovecot
from tests.support.imap import Person
from tests.support.shared import program

pytestmark = pytest.mark.slow

# Several blocks of LZ4.
RAW = tagged("ham") + b"".join(b"line %d\r\n" % number for number in range(20_000))
ODD_LOGINS = ["Ann Smith", "odd(one)]"]
_CURVE = ["-pkeyopt", "ec_paramgen_curve:prime256v1"]
_CONFIG = """
auth_username_chars =
auth_username_format = %u
mail_plugins = zlib mail_crypt
plugin {
  mail_crypt_save_version = 0
}
"""


@pytest.fixture(scope="module")
def dovecot():
    users = {
        "zstd@example.test": "userdb_zlib_save=zstd",
        "lz4@example.test": "userdb_zlib_save=lz4",
        "mdbox@example.test": "userdb_mail=mdbox:~/box",
        "sdbox@example.test": "userdb_mail=sdbox:~/box",
        "secret@example.test": "userdb_mail_crypt_save_version=2",
        "plain@example.test": "",
    }
    key = subprocess.check_output([program("openssl"), "genpkey", "-algorithm", "EC", *_CURVE])
    public = subprocess.check_output([program("openssl"), "pkey", "-pubout"], input=key)
    server = Dovecot(users | dict.fromkeys(ODD_LOGINS, ""))
    server.config = _CONFIG
    for name, content in (("public", public), ("private", key)):
        (path := server.folder / f"{name}.pem").write_bytes(content)
        server.config += f"plugin {{\n mail_crypt_global_{name}_key = <{path}\n}}\n"
    with server:
        for user in users:
            with smtplib.LMTP("127.0.0.1", server.lmtp_port, "client.example.org") as lmtp:
                lmtp.sendmail("sender@example.org", [user], RAW)
        yield server


def following(dovecot, user, folder):
    site = Site(folder, {"maildir": str(dovecot.maildir(user)), "teaches": "site"})
    site.configure(wait_days=0)
    return site


@pytest.mark.parametrize(("method", "magic"), [("zstd", b"\x28\xb5\x2f\xfd"), ("lz4", b"Dovecot-LZ4")])
def test_a_compressed_maildir_is_read(dovecot, tmp_path, method, magic):
    (packed,) = dovecot.messages(user := f"{method}@example.test")
    assert packed.startswith(magic)
    (message,) = read_messages(str(dovecot.maildir(user)), pytest.fail)
    assert message.raw.replace(b"\r", b"").endswith(RAW.replace(b"\r", b""))
    assert following(dovecot, user, tmp_path).follow(RAW) == "presumed ham"
    (tmp_path / "cut").write_bytes(packed[:-9])
    with pytest.raises(MailguardError, match="cut short"):
        list(read_messages(str(tmp_path / "cut"), pytest.fail))


def test_what_an_earlier_version_could_not_read_is_read_now(dovecot, tmp_path, monkeypatch):
    site = following(dovecot, "zstd@example.test", tmp_path)
    monkeypatch.setattr(maildirs, "_SETTLED_SECONDS", 0)
    with monkeypatch.context() as patch:
        patch.setattr(formats, "_COMPRESSORS", {})
        patch.setitem(formats._OTHER_FORMATS, b"\x28\xb5", "compressed")
        assert site.follow(RAW) is None
    with sqlite3.connect(site.state_dir / "bookmarks.sqlite") as bookmarks:
        for key, text in bookmarks.execute("SELECT key, value FROM bookmarks").fetchall():
            record = json.loads(text.replace('"1 inbox ', '"inbox '))
            record.pop("reader", None)
            bookmarks.execute("UPDATE bookmarks SET value = ? WHERE key = ?", (json.dumps(record), key))
    assert site.follow(RAW) == "presumed ham"


@pytest.mark.parametrize("kind", ["maildir", "path"])
def test_encrypted_mail_is_reported_by_name_on_every_run(dovecot, tmp_path, kind):
    maildir = dovecot.maildir("secret@example.test")
    (name,) = os.listdir(maildir / "new")
    source = {kind: str(maildir), "teaches": "site"} | ({"label": "ham"} if kind == "path" else {})
    site = Site(tmp_path, source)
    for _ in range(2):
        complaints = mailguard("retrain", "--config", site.config_file, succeed=False).stderr.decode()
        assert f"{name}: encrypted" in complaints
        assert f"{maildir}: has mail that is encrypted" in complaints


@pytest.mark.parametrize("user", ["mdbox@example.test", "sdbox@example.test"])
def test_dbox_is_refused_at_every_level(dovecot, tmp_path, user):
    box = dovecot.maildir(user).with_name("box")
    (file,) = box.rglob("[mu].1")
    for path in (file, file.parent, box, box / "mailboxes", box / "mailboxes/INBOX"):
        with pytest.raises(MailguardError, match=r"dbox format.*doveadm backup"):
            list(read_messages(str(path), pytest.fail))
    (failure,) = Site(tmp_path, {"maildir": str(box), "teaches": "site"}).poll().failures
    assert "dbox format" in failure


def test_ham_is_not_learned_from_a_maildirs_mail_with_the_junk_keyword(dovecot, tmp_path):
    with Person(dovecot, "plain@example.test") as person:
        person.gives("INBOX", "$Junk")
        person.append("INBOX", tagged("ham", 1), ["NonJunk"])
    done = mailguard("train", "--state-dir", tmp_path, "--ham", dovecot.maildir(person.address))
    assert b"Learned 1 new" in done.stdout
    assert b"not learned as ham: it has the keyword Junk" in done.stderr


@pytest.mark.parametrize("login", ODD_LOGINS)
def test_a_login_that_needs_quoting(dovecot, tmp_path, login):
    (inbox := dovecot.maildir(login) / "new").mkdir(parents=True)
    (inbox / "one").write_bytes(RAW)
    subprocess.run(["chown", "-R", "nobody:nogroup", inbox.parents[1]], check=True)
    (tmp_path / "password").write_text(PASSWORD)
    source = {"imap": f"127.0.0.1:{dovecot.imap_port}", "tls": "none", "password_file": "password"}
    site = Site(tmp_path, source | {"login": login, "user": "ann@example.test"}, user="ann@example.test")
    site.configure(wait_days=0)
    assert site.follow(RAW) == "presumed ham"
