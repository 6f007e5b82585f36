import pytest

from mailguard.core.errors import MailguardError
from mailguard.learning.mailboxes.imap import ImapAccount
from tests.learning.following.site import Site, tagged
from tests.support.command import mailguard
from tests.support.imap import Person
from tests.support.network import free_port

pytestmark = pytest.mark.slow

SPAM = tagged("ham")


@pytest.fixture(scope="module")
def source(server):
    """An account with one message that its owner has moved to Junk."""
    with Person(server, next(server.unused)) as person:
        server.deliver(person.address, SPAM)
        person.moves("INBOX", "Junk")
    return server.source("imap", person.address) | {"teaches": "site"}


def test_special_use_gives_roles_and_nothing_on_the_server_changes(server, tmp_path):
    with Person(server, next(server.unused)) as person:
        site = Site(tmp_path, server.source("imap", person.address), user=person.address)
        for number, folder in enumerate(["Rubbish", "Shredder"]):
            server.deliver(person.address, tagged("ham", number))
            person.moves("INBOX", folder)
        person.unselect_folder()
    server.deliver(person.address, tagged("ham", 2))
    maildir = server.maildir(person.address)
    files = sorted(maildir.rglob("*,S=*"))
    site.configure(wait_days=0)
    site.follow()
    assert [site.lesson(tagged("ham", number)) for number in range(3)] == ["spam", None, "presumed ham"]
    assert len(files) == 3
    assert sorted(maildir.rglob("*,S=*")) == files


def test_a_folder_with_the_archive_attribute_is_for_keeping(server, tmp_path):
    with Person(server, next(server.unused)) as person:
        site = Site(tmp_path, server.source("imap", person.address), user=person.address)
        server.deliver(person.address, raw := tagged("spam"))
        site.follow()
        person.moves("Junk", "Attic")
    assert site.follow(raw) == "ham"


def test_folders_with_awkward_names(server, tmp_path):
    names = ["a[1", "b]2", "[c", "007", "NIL", 'say "hi"', "back\\slash", "(d", "{5}", "e[1] f["]
    with Person(server, next(server.unused)) as person:
        site = Site(tmp_path, server.source("imap", person.address), user=person.address)
        for number, name in enumerate(names):
            person.create_folder(name)
            person.append(name, tagged("ham", number))
    site.configure(junk_folders=names)
    site.follow()
    assert [site.lesson(tagged("ham", number)) for number in range(len(names))] == ["spam"] * len(names)


def test_only_new_uids_are_fetched(server, tmp_path, monkeypatch):
    user, asked = next(server.unused), []
    site, read = Site(tmp_path, server.source("imap", user)), ImapAccount.read
    monkeypatch.setattr(ImapAccount, "read", lambda *given: asked.extend(given[2]) or read(*given))
    for number in range(3):
        server.deliver(user, tagged("ham", number))
        site.follow()
    assert [id.partition(":")[2] for id in asked] == ["1", "2", "3"]


@pytest.mark.parametrize("tls", ["starttls", "none"])
def test_other_ways_to_connect(server, source, tmp_path, tls):
    assert (
        Site(tmp_path, source | {"imap": f"127.0.0.1:{server.imap_port}", "tls": tls}).follow(SPAM) == "spam"
    )


@pytest.mark.parametrize("saved", [b"secret", b"\xef\xbb\xbfsecret\r\n", b"secret\n\n"])
def test_a_password_from_a_systemd_credential(source, tmp_path, monkeypatch, saved):
    (tmp_path / "imap").write_bytes(saved)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    site = Site(tmp_path, source | {"password_file": None, "password_credential": "imap"})
    assert site.follow(SPAM) == "spam"


def test_each_failure_is_named_and_the_rest_is_learned(server, source, tmp_path):
    (tmp_path / "wrong").write_text("hunter2")
    tls, plain, down = (f"127.0.0.1:{port}" for port in (server.imaps_port, server.imap_port, free_port()))
    by_name = f"localhost:{server.imaps_port}"
    faults = [
        ({"imap": down}, f"{down}: Connection refused"),
        ({"password_file": "wrong"}, f"{tls}: the login was refused"),
        ({"password_file": "absent"}, "absent: No such file"),
        ({"tls_ca": None}, f"{tls}: the server's certificate is not trusted"),
        ({"tls_ca": None, "imap": plain, "tls": "starttls"}, f"{plain}: the server's certificate is not"),
        ({"imap": by_name}, f"{by_name}: the server's certificate is not trusted: Hostname mismatch"),
    ]
    missing = [{"path": "gone", "label": "ham"}, {"maildir": "nowhere/{user}"}]
    site = Site(tmp_path, *(source | change for change, _ in faults), *missing, source)
    done = mailguard("retrain", "--config", site.config_file, succeed=False)
    for expected in [*(text for _, text in faults), "gone: No such file", "{user}: no directory matches"]:
        assert expected in done.stderr.decode()
    assert b"hunter2" not in done.stderr
    assert f"{site.state_dir}/store.sqlite now has 1 spam" in done.stdout.decode()


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"imap": "a.test:143", "login": "a", "password_file": "p", "tls": "none"}, "in the clear"),
        ({"imap": "a.test:993", "login": "a"}, "either password_file or password_credential"),
        ({"maildir": "/mail/{name}"}, "not {name}"),
        ({"maildir": "/mail/*/Maildir"}, "say whose mail this is"),
        ({"maildir": "/mail/{user}", "label": "ham"}, "label goes with path"),
        ({"path": "/mail"}, "path needs label"),
        ({"label": "ham"}, "exactly one of"),
    ],
)
def test_bad_sources_are_refused(tmp_path, source, complaint):
    with pytest.raises(MailguardError) as refusal:
        Site(tmp_path, source)
    assert complaint in str(refusal.value)
