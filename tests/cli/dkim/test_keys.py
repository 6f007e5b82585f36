"""Keys from `keygen` to their retirement, with Unbound as the DNS."""

import base64
import contextlib
import json
import os
import shutil
import time

import dns.message
import dns.rrset
import dns.zone
import pytest
from click.testing import CliRunner

from mailguard.authentication.signing.key_forms import UnusableKeyError, record_of
from mailguard.authentication.signing.keyring import FILE_NAME, Keyring, read_keyring
from mailguard.cli import cli
from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.cli.common.store_copy import copy_site
from mailguard.store.dkim_keys.table import known_keys, open_keys, update_keyring
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.dns import DnsServer, EmptyServer, Forwarder, txt
from tests.support.http import WebDaemon
from tests.support.milter import MilterClient, edited
from tests.support.network import free_port, wait_until
from tests.support.site import Site
from tests.support.verifiers import signed_by

DOMAIN, DAY = "example.org", 86400
SIGNING = {"domains": [DOMAIN]}
ZONE = {DOMAIN: ["SOA a.example. admin.example. 1 7200 600 86400 900", "NS a.example.", "NS b.example."]}


def dkim(site, *arguments):
    done = CliRunner().invoke(cli, ["dkim", *arguments, "--config", str(site.file)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def records(site):
    lines = map(json.loads, dkim(site, "records", "--json").stdout.splitlines())
    return {line["name"]: line["value"] for line in lines}


def in_use(site):
    keys = Keyring(site.config).in_use(DOMAIN)
    return {f"{key.selector}._domainkey.{DOMAIN}": record_of(key.private.public_key()) for key in keys}


def unbound(published, **options):
    return DnsServer({name: txt(value) for name, value in published.items()}, **options)


def timers(query):
    """Unbound's one zone is the root, so the domain's own SOA and NS come from here."""
    asked = dns.message.from_wire(query)
    name, kind = asked.question[0].name, dns.rdatatype.to_text(asked.question[0].rdtype)
    texts = [text.split(None, 1)[1] for text in ZONE.get(name.to_text(True), ()) if text.startswith(kind)]
    if texts:
        reply = dns.message.make_response(asked, recursion_available=True)
        reply.answer.append(dns.rrset.from_text_list(name, 300, "IN", kind, texts))
        return [reply.to_wire()]
    return None


def status(site, published, **options):
    """The keys' states, after a look at a DNS with those records."""
    with unbound(published, **options) as server, Forwarder(server) as resolver:
        forward = resolver.replies
        resolver.replies = lambda query: timers(query) or forward(query)
        site.configure(signing=SIGNING, dns={"servers": [resolver.address]})
        lines = map(json.loads, dkim(site, "status", "--json").stdout.splitlines())
    return {line["name"]: line["state"] for line in lines}


@pytest.fixture
def later(monkeypatch):
    def move(seconds):
        now = time.time
        monkeypatch.setattr(time, "time", lambda: now() + seconds)

    return move


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, signing=SIGNING)


def signing(site):
    dkim(site, "keygen", DOMAIN)
    assert set(status(site, records(site)).values()) == {"in-use"}
    return records(site)


def test_what_keygen_prints_is_a_zone_file_and_a_second_run_keeps_the_keys(site):
    text = dkim(site, "keygen", "Example.ORG.").stdout
    zone = dns.zone.from_text(f"$TTL 60\n{text}", DOMAIN, relativize=False, check_origin=False)
    read = {name.to_text(True): b"".join(data.strings).decode() for name, _, data in zone.iterate_rdatas()}
    assert read == records(site)
    assert [value.split("; ")[1] for value in read.values()] == ["k=rsa", "k=ed25519"]
    for name, value in read.items():
        assert f"Name:  {name.removesuffix('.example.org')}\n;   Value: {value}\n" in text
    assert dkim(site, "keygen", DOMAIN).stdout == text
    assert in_use(site) == {}


@pytest.mark.parametrize("domain", ["", "org", "a b.org", "*.example.org", "../x.org", "ann@example.org"])
def test_keygen_wants_a_domain(site, domain):
    done = CliRunner().invoke(cli, ["dkim", "keygen", domain, "--config", str(site.file)])
    assert "expected a domain" in done.stderr
    assert known_keys(site.config) == []


def test_each_key_is_used_once_its_own_record_matches(site):
    dkim(site, "keygen", DOMAIN)
    (rsa, rsa_value), (ed, ed_value) = records(site).items()
    for wrong in (rsa_value[:255], ed_value, "v=DKIM1; p=", "v=spf1 -all", f"h=sha1; {rsa_value[9:]}"):
        assert status(site, {rsa: wrong, ed: ed_value}) == {rsa: "waiting", ed: "in-use"}
    assert in_use(site) == {ed: ed_value}
    status(site, {rsa: rsa_value.replace("k=rsa;", "h=sha256 ;").replace("MIIB", "MI IB")})
    assert in_use(site) == records(site)


def test_neither_an_outage_nor_a_lost_record_stops_a_key(site):
    published = signing(site)
    status(site, published, failing=[DOMAIN])
    status(site, {})
    assert in_use(site) == published


def test_a_rotation_waits_for_secondaries_and_caches_and_says_when_the_old_records_can_go(site, later):
    old = signing(site)
    text = dkim(site, "rotate", DOMAIN).stdout
    assert dkim(site, "rotate", DOMAIN).stdout == text
    both = records(site)
    new = {name: both[name] for name in both.keys() - old.keys()}
    assert len(new) == 2
    assert all(name in text for name in both)

    def states(published, **options):
        found = status(site, published, **options)
        return [" ".join({found.get(name, "gone") for name in names}) for names in (old, new)]

    assert states(old) == ["in-use", "waiting"]
    assert states(both) == ["in-use", "spreading"]
    later(7200)
    assert states(old) == ["in-use", "waiting"], "a server that lags starts the wait again"
    assert states(both) == ["in-use", "spreading"]
    later(7200 + 800)
    assert states(both) == ["in-use", "spreading"]
    later(200)
    assert states(both, failing=[DOMAIN]) == ["in-use", "spreading"]
    assert in_use(site) == old
    assert states(both) == ["retired", "in-use"]
    assert (in_use(site), records(site)) == (new, both)
    later(7 * DAY)
    assert states(both) == ["removable", "in-use"]
    assert records(site) == new
    assert states(new) == ["gone", "in-use"]
    with open_keys(site.config) as table:
        assert table.database.query("SELECT count(*) FROM dkim_keys WHERE length(private) > 0") == [(2,)]


def test_nothing_is_waited_for_when_the_old_records_are_gone(site):
    old = signing(site)
    dkim(site, "rotate", DOMAIN)
    status(site, new := {name: value for name, value in records(site).items() if name not in old})
    assert in_use(site) == new


def test_keys_that_were_published_while_no_daemon_ran_can_be_rotated(site):
    dkim(site, "keygen", DOMAIN)
    with unbound(old := records(site)) as server:
        dkim(site.configure(dns={"servers": [server.address]}), "rotate", DOMAIN)
    assert (in_use(site), len(records(site))) == (old, 4)


def test_after_a_leak_no_key_from_before_it_is_used(site):
    signing(site)
    dkim(site, "rotate", DOMAIN)
    leaked = records(site)
    assert dkim(site, "rotate", DOMAIN, "--now").stdout == dkim(site, "rotate", DOMAIN, "--now").stdout
    status(site, leaked | records(site))
    assert len(in_use(site)) == 2
    assert not in_use(site).keys() & leaked.keys()


def test_keys_come_back_from_a_backup_and_retired_ones_do_not(tmp_path, new_site):
    old = signing(site := new_site(tmp_path / "old", signing=SIGNING))
    back_up(site.config, file := tmp_path / "backup")
    assert file.stat().st_mode & 0o077 == 0
    restore((new := new_site(tmp_path / "new")).config, file, replace=False)
    assert in_use(new) == records(new) == old

    dkim(site, "rotate", DOMAIN, "--now")
    status(site, records(site))
    restore(site.config, file, replace=True)
    assert len(in_use(site).keys() - old.keys()) == 2


def test_an_old_backup_does_not_displace_the_keys_that_outlived_the_database(tmp_path, site):
    old = signing(site)
    back_up(site.config, file := tmp_path / "backup")
    dkim(site, "rotate", DOMAIN)
    status(site, new := {name: value for name, value in records(site).items() if name not in old})
    (site.state / "dkim.sqlite").unlink()
    restore(site.config, file, replace=True)
    assert in_use(site) == new
    status(site, new, failing=[DOMAIN])
    status(site, new)
    assert in_use(site) == new


def test_keys_move_to_postgresql_with_the_store(tmp_path, site, postgres):
    signing(site.trained(2))
    dkim(site, "rotate", DOMAIN)
    published, site.url = records(site), postgres.new_url()
    copy_site(site.configure().config, to_postgres=True, may_discard=False)
    assert records(Site(tmp_path / "other", site.url)) == published


def test_the_database_and_the_keyring_each_make_good_the_loss_of_the_other(site):
    published = signing(site)
    (running := Keyring(site.config)).in_use(DOMAIN)
    (site.state / FILE_NAME).unlink()
    assert len(running.in_use(DOMAIN)) == 2
    with pytest.raises(UnusableKeyError):
        in_use(site)
    update_keyring(site.config)
    (site.state / FILE_NAME).write_text("{")
    with pytest.raises(UnusableKeyError):
        in_use(site)
    update_keyring(site.config)
    (site.state / "dkim.sqlite").unlink()
    dkim(site, "keygen", DOMAIN)
    assert in_use(site) == records(site) == published


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_what_root_writes_is_for_the_service_alone(site):
    site.state.mkdir(mode=0o755, exist_ok=True)
    shutil.chown(site.state, "nobody")
    umask = os.umask(0)
    try:
        signing(site)
    finally:
        os.umask(umask)
    files = list(site.state.glob("dkim*"))
    assert {FILE_NAME, "dkim.sqlite"} <= {file.name for file in files}
    assert {(file.owner(), file.stat().st_mode & 0o077) for file in files} == {("nobody", 0)}


def test_running_daemons_take_up_the_keys_by_themselves_and_never_show_them(tmp_path, new_site):
    with contextlib.ExitStack() as stack:
        resolver = stack.enter_context(Forwarder(stack.enter_context(EmptyServer())))
        site = new_site(tmp_path / "a", signing=SIGNING, dns={"servers": [resolver.address]}).trained(2)
        settings = site.file.read_text()
        daemons = [web := WebDaemon(tmp_path / "a", config=settings)]
        if site.url:
            daemons.append(Daemon(tmp_path / "b", config=settings))
        for daemon in daemons:
            stack.enter_context(daemon)
        shown = [dkim(site, "keygen", DOMAIN).output]
        wait_until(lambda: any("_domainkey" in name for name, _ in resolver.queries))
        assert in_use(site) == {}
        resolver.upstream = stack.enter_context(unbound(records(site)))
        wait_until(lambda: all(len(read_keyring(d.state_dir).get(DOMAIN, ())) == 2 for d in daemons))
        assert in_use(site) == records(site)
        assert read_keyring(daemons[-1].state_dir) == read_keyring(site.state)

        cookie, _ = web.sign_in()
        pages = [web.request(path, Cookie=cookie) for path in ("/", "/report", "/metrics")]
        assert {page.status for page in [*pages, web.api("/stats")]} == {200}
        shown += [page.text for page in [*pages, web.api("/stats")]]
        shown += [dkim(site, command).output for command in ("status", "records")]
        mailguard("export", export := tmp_path / "export", "--config", site.file)
        keys = Keyring(site.config).in_use(DOMAIN)
        shown += [export.read_text(), repr(keys), *(daemon.log for daemon in daemons)]
    assert any("is now in-use" in daemon.log for daemon in daemons)
    everything = "".join("".join(shown).split())
    others = [file for file in site.state.rglob("*") if file.is_file() and not file.name.startswith("dkim")]
    for packed in read_keyring(site.state)[DOMAIN].values():
        forms = [base64.b64encode(packed)[-36:-4], packed[-24:].hex().encode(), packed[-24:]]
        for text in (everything.encode(), *(file.read_bytes() for file in others)):
            assert not any(form in text for form in forms)


def test_mail_verifies_from_keygen_through_a_rotation_without_a_restart(tmp_path):
    milter, raw = free_port(), f"From: ann@{DOMAIN}\r\nSubject: News\r\n\r\nHello\r\n".encode()

    def filtered():
        with MilterClient(milter) as client:
            client.tell(b"C", b"pc\0" + b"4\0\x19192.0.2.8\0")
            return edited(raw, client.send(raw))

    with contextlib.ExitStack() as stack:
        resolver = stack.enter_context(Forwarder(stack.enter_context(EmptyServer())))
        settings = {"signing": SIGNING | {"networks": ["192.0.2.8"]}, "dns": {"servers": [resolver.address]}}
        site = Site(tmp_path, **settings)
        stack.enter_context(Daemon(tmp_path, "--milter", f"127.0.0.1:{milter}", config=site.file.read_text()))
        dkim(site, "keygen", DOMAIN)
        old = records(site)
        assert signed_by(filtered(), {}) == []
        resolver.upstream = stack.enter_context(unbound(old))
        wait_until(lambda: signed_by(filtered(), old) == [DOMAIN] * 2)
        dkim(site, "rotate", DOMAIN)
        assert signed_by(filtered(), old) == [DOMAIN] * 2
        resolver.upstream = stack.enter_context(unbound(both := records(site)))
        wait_until(lambda: not in_use(site).keys() & old.keys())
        assert signed_by(filtered(), {name: both[name] for name in both.keys() - old.keys()}) == [DOMAIN] * 2
