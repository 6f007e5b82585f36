"""Reloads whose settings are valid, but would stop the filtering."""

import shutil
import signal
import socket

import pytest

from mailguard.core.errors import MailguardError
from mailguard.learning.training.correspondents import note_correspondents
from mailguard.learning.training.trainer import open_trainer
from mailguard.server.daemon import reload
from tests.support.daemon import Daemon
from tests.support.mail import GTUBE, message, sample
from tests.support.network import free_port
from tests.support.postgres import Postgres
from tests.support.site import Site
from tests.support.smtp import send


def without(daemon, *options):
    for option in options:
        place = daemon.command.index(option)
        del daemon.command[place : place + 2]
    return daemon


def check(old, new):
    reload.check_reload(old, new, lambda: None)


def test_slips_are_refused_and_mail_is_still_filtered(tmp_path):
    site = Site(tmp_path / "site").trained()
    (tmp_path / "empty").mkdir()
    good = {"state_dir": "site/state", "server": {"maildir": "Maildir"}}
    slips = [
        ({"state_dir": "site/stat"}, "state_dir: there is no folder"),
        ({"state_dir": "empty"}, "state_dir: too little is learned"),
        ({"server": {"maildir": "Maildri"}}, "server.maildir: there is no folder"),
        ({"filter": {"min_lessons": 250}}, "filter.min_lessons: 250 is more than has been learned"),
        ({"store": {"url": f"postgresql://me:secret@127.0.0.1:{free_port()}/db"}}, "cannot be reached"),
    ]
    with without(Daemon(tmp_path, config=good), "--state-dir", "--maildir") as daemon:
        for number, (slip, cause) in enumerate(slips):
            daemon.reload(good | slip)
            assert daemon.log.count("not reloaded") == number + 1 and cause in daemon.log
            send(daemon.port, sample("spam", 500 + number))
        assert [b"X-Spam-Flag: YES" in raw for raw in daemon.delivered()] == [True] * len(slips)
        assert not any((tmp_path / name).exists() for name in ("site/stat", "Maildri", "empty/snapshot"))
        assert "secret" not in daemon.log

        shutil.copytree(site.state, tmp_path / "moved")
        daemon.reload(good | {"state_dir": "moved", "filter": {"subject_tag": "[MOVED]"}})
        send(daemon.port, sample("spam", 600))
        assert b"[MOVED]" in daemon.delivered()[-1]


def test_a_config_file_that_goes_missing_is_not_replaced_by_the_defaults(tmp_path):
    env = {"XDG_CONFIG_HOME": str(tmp_path), "MAILGUARD_CONFIG": ""}
    daemon = Daemon(tmp_path / "mailguard", config={"filter": {"reject_above": 0.99}}, env=env)
    with without(daemon, "--config"):
        daemon.config_file.unlink()
        daemon.process.send_signal(signal.SIGHUP)
        daemon.wait_for_log("cannot read the config file")
        assert send(daemon.port, message(GTUBE)).startswith("550")


def test_personal_lessons_and_a_few_lessons_count_too(tmp_path):
    site, empty = Site(tmp_path / "site"), Site(tmp_path / "empty")
    empty.state.mkdir()
    with open_trainer(site.config) as trainer:
        note_correspondents(trainer, [("ann@example.test", "friend@example.org")])
    check(site.config, empty.config)
    site.teach(("spam", sample("spam", 0)), ("ham", sample("ham", 0)), user="ann@example.test")
    with pytest.raises(MailguardError, match="too little is learned"):
        check(site.config, empty.config)
    with pytest.raises(MailguardError, match="min_lessons"):
        check(site.configure(filter={"min_lessons": 1}).config, site.configure().config)


def test_a_store_that_hangs_is_given_up_on_but_only_tried_if_it_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(reload, "_STORE_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        old = Site(tmp_path).config
        new = Site(tmp_path, f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db").config
        with pytest.raises(MailguardError, match="no answer within"):
            check(old, new)
        check(new, new)


@pytest.mark.slow
def test_moving_to_postgresql_needs_the_lessons_there(tmp_path):
    local = Site(tmp_path / "site").trained().config
    with Postgres() as postgres:
        url = postgres.new_url()
        shared = Site(tmp_path / "site", url).config
        with pytest.raises(MailguardError, match="too little is learned in the store postgresql:"):
            check(local, shared)
        Site(tmp_path / "other", url).trained()
        check(local, shared)
