"""Operators, their tokens and their links, on both stores."""

import time
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage

import pytest

from mailguard.cli.backup.restoring import restore
from mailguard.cli.backup.writing import back_up
from mailguard.delivery.transaction import Address
from mailguard.records.history.database import NotFoundError
from mailguard.records.quarantine.envelope import HeldEnvelope
from mailguard.records.quarantine.spool import Spool
from mailguard.services import held_mail, operators, sign_in
from mailguard.services.actor import NotAllowedError, Operator, User, at_the_shell
from mailguard.services.operators import BadOperatorError
from mailguard.store.operators import LINK_SECONDS, open_roster
from tests.support.actors import admin, operator
from tests.support.stores import only_sqlite

TENANTS = {name: {"domains": [f"{name}.example"]} for name in ("north", "south")}
ANN, BOB, ROOT = "ann@north.example", "bob@south.example", "root@north.example"


@pytest.fixture
def site(new_site, tmp_path):
    site = new_site(tmp_path / "site", tenants=TENANTS)
    site.admin = admin(site.config)
    for address, role, tenant in ((ANN, "helpdesk", "north"), (BOB, "admin", "south"), (ROOT, "admin", None)):
        operators.add(site.admin, address, role, tenant)
    return site


def link(site, address):
    return operators.new_link(site.admin, address, "").partition("=")[2]


def test_tokens_and_links_are_kept_as_hashes_and_are_not_each_other(site):
    token, unused = operators.new_token(site.admin, ANN).text, link(site, ANN)
    with open_roster(site.config) as roster:
        rows = roster.database.query("SELECT * FROM credentials")
    assert len(rows) == 2 and token[-20:] not in str(rows) and unused[-20:] not in str(rows)
    assert sign_in.by_token(site.config, token).address == sign_in.by_link(site.config, unused).address == ANN
    assert not sign_in.by_token(site.config, unused) and not sign_in.spend_link(site.config, token)


def test_a_link_opens_one_session_however_many_race_for_it(site):
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(sign_in.spend_link, [site.config] * 4, [link(site, ANN)] * 4))
    assert [account.address for account in found if account] == [ANN]


@only_sqlite
@pytest.mark.parametrize(
    ("later", "works"), [(LINK_SECONDS - 60, True), (LINK_SECONDS + 2, False), (-86400, False)]
)
def test_a_link_runs_out(site, monkeypatch, later, works):
    unused, now = link(site, ANN), time.time()
    monkeypatch.setattr(time, "time", lambda: now + later)
    assert bool(sign_in.spend_link(site.config, unused)) == works


def test_somebody_who_is_added_again_has_nothing_from_before(site):
    token, unused = operators.new_token(site.admin, ANN).text, link(site, ANN)
    account = sign_in.by_address(site.config, ANN)
    operators.remove(site.admin, ANN)
    assert operators.add(site.admin, ANN, "helpdesk", "north").tokens == []
    assert not sign_in.by_token(site.config, token)
    assert not sign_in.by_link(site.config, unused)
    assert not sign_in.by_id(site.config, account.id)


@pytest.mark.parametrize("is_removed", [True, False])
def test_an_admin_keeps_no_access_through_what_they_made_for_others(site, is_removed):
    root = Operator(site.config, "console", ROOT, "admin")
    theirs, kept = operators.new_token(root, BOB), operators.new_token(site.admin, BOB)
    unused = operators.new_link(root, BOB, "").partition("=")[2]
    operators.add(site.admin, ROOT, "admin")
    assert sign_in.by_token(site.config, theirs.text)
    if is_removed:
        assert [token.id for token in operators.remove(site.admin, ROOT).made_for_others] == [theirs.id]
    else:
        operators.add(site.admin, ROOT, "viewer")
    assert not sign_in.by_token(site.config, theirs.text) and not sign_in.by_link(site.config, unused)
    assert sign_in.by_token(site.config, kept.text)


@only_sqlite
def test_a_tenants_admin_keeps_to_that_tenant(site):
    north = operator(site.config, "admin", "north")
    assert operators.add(north, "new@north.example", "admin").tenant == "north"
    before = operators.list_operators(site.admin)
    assert [named.address for named in operators.list_operators(north)] == [ANN, "new@north.example"]
    for address, tenant in ((ANN, "south"), (BOB, None), (ROOT, None), ("free@south.example", None)):
        with pytest.raises(NotAllowedError):
            operators.add(north, address, "viewer", tenant)
    for address in (BOB, ROOT, "nobody@south.example"):
        for service, *rest in ((operators.remove,), (operators.new_token,), (operators.new_link, "")):
            with pytest.raises(NotFoundError, match="is not an operator"):
                service(north, address, *rest)
    assert operators.list_operators(site.admin) == before
    token = operators.new_token(site.admin, BOB)
    with pytest.raises(NotFoundError):
        operators.revoke_token(north, token.id)
    assert sign_in.by_token(site.config, token.text)


@only_sqlite
def test_only_admins_manage_operators_and_none_demotes_themselves(site):
    for actor in (operator(site.config, "helpdesk"), operator(site.config, "viewer"), User(site.config, ANN)):
        with pytest.raises(NotAllowedError):
            operators.new_token(actor, ROOT)
    root = Operator(site.config, "console", ROOT, "admin")
    for change in (lambda: operators.add(root, ROOT, "viewer"), lambda: operators.remove(root, ROOT)):
        with pytest.raises(NotAllowedError, match="another admin"):
            change()


@only_sqlite
@pytest.mark.parametrize(
    ("address", "role", "tenant", "cause"),
    [
        (ANN, "admin", None, "remove them first"),
        (ANN, "admin", "south", "remove them first"),
        ("new@north.example", "admin", "", "empty"),
        ("new@north.example", "admin", "west", "no tenant west"),
        ("new@north.example", "boss", None, "admin, helpdesk, viewer"),
        *[
            (bad, "admin", None, "mail address")
            for bad in ("secret", "", "@north.example", "a%b@c.example", "\0@a.b")
        ],
    ],
)
def test_a_slip_gives_nobody_more(site, address, role, tenant, cause):
    before = operators.list_operators(site.admin)
    with pytest.raises(BadOperatorError, match=cause):
        operators.add(site.admin, address, role, tenant)
    assert operators.list_operators(site.admin) == before


@only_sqlite
def test_an_operator_whose_tenant_has_left_is_shut_out(site):
    token, unused = operators.new_token(site.admin, ANN).text, link(site, ANN)
    config = site.configure().config
    assert not (
        sign_in.by_token(config, token)
        or sign_in.spend_link(config, unused)
        or sign_in.by_address(config, ANN)
    )
    assert [named.address for named in operators.list_operators(admin(config)) if not named.is_shut_out] == [
        ROOT
    ]
    assert [operators.remove_all_of(admin(config), tenant) for tenant in ("", "north")] == [0, 1]
    assert [named.address for named in operators.list_operators(admin(config))] == [ROOT, BOB]


@only_sqlite
def test_an_address_is_matched_in_any_case_but_not_by_its_look(site):
    operators.add(site.admin, "kim@north.example", "viewer")
    assert sign_in.by_address(site.config, "KIM@North.Example")
    for other in ("\u212aim@north.example", "kim+x@north.example", "Kim <kim@north.example>", "kim", "\0"):
        assert not sign_in.by_address(site.config, other)


def test_a_backup_has_the_operators_and_brings_back_none_that_were_ended(site, new_site, tmp_path):
    tokens = [operators.new_token(site.admin, address) for address in (ANN, BOB, ROOT)]
    back_up(site.trained(2).config, tmp_path / "backup")

    def holders(config):
        return [(account := sign_in.by_token(config, token.text)) and account.address for token in tokens]

    new = new_site(tmp_path / "new", tenants=TENANTS)
    operators.add(admin(new.config), BOB, "admin")
    restore(new.config, tmp_path / "backup", replace=True)
    assert holders(new.config) == [ANN, None, ROOT]

    other = new_site(tmp_path / "other", tenants=TENANTS).trained(1)
    back_up(other.config, tmp_path / "other.backup")
    operators.remove(site.admin, ANN)
    operators.revoke_token(site.admin, tokens[1].id)
    # After another site's backup, the first one is no longer known as this site's own.
    for name in ("backup", "other.backup", "backup"):
        restore(site.config, tmp_path / name, replace=True)
        assert holders(site.config) == [None, None, ROOT] and not sign_in.by_address(site.config, ANN)


def test_a_command_is_named_for_who_ran_sudo(monkeypatch):
    monkeypatch.setenv("SUDO_USER", "ann")
    assert at_the_shell(None).name == "ann"


@pytest.mark.parametrize("encoding", ["quoted-printable", "base64"])
def test_a_link_in_held_mail_is_dead_before_anybody_reads_it(site, encoding):
    unused, other, mail = link(site, ROOT), link(site, ROOT), EmailMessage()
    mail.set_content(sign_in.link_to("https://filter.example.org", unused), cte=encoding)
    held = HeldEnvelope("6b" + "0" * 18, time.time(), Address(""), [Address(ROOT)], {}, False, "", 1, "", "")
    Spool(site.state).put(held, bytes(mail))
    held_mail.read(operator(site.config, "helpdesk", "north"), held.id)
    assert not sign_in.by_link(site.config, unused) and sign_in.by_link(site.config, other)
