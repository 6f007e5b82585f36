"""features-4.tar.xz is a state directory from the release that made tokens of checks. Never remake it.

It was trained on 30 stored samples of each class. Its daemon then passed the signed spam in LATER, which was
taught from the history.
"""

import json
import sqlite3
import tarfile
from pathlib import Path

import pytest

from mailguard.store.lessons import AGREED, SITE, layer_of
from mailguard.store.snapshot import VERSION, read_manifest, snapshot_dir
from tests.support.command import json_lines, mailguard
from tests.support.daemon import Daemon
from tests.support.mail import sample
from tests.support.senders import AUTHOR, KEY
from tests.support.site import Site

pytestmark = pytest.mark.slow

ANN, BOB = "ann@example.test", "bob@example.test"
LATER = {"": (100, 101, 102), ANN: (103, 104, 105), BOB: (106, 107)}
LAYERS = SITE, layer_of(ANN), layer_of(BOB), AGREED
LISTS = {"checks": {"client_lists": [f"{KEY}.bl.example"], "domain_lists": ["dbl.example"]}}


def later(number):
    return sample("spam", number).replace(b"sender@example.org", AUTHOR.encode())


def counts(site):
    return [site.counts(layer) for layer in LAYERS]


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path, **LISTS)
    with tarfile.open(Path(__file__).with_name("features-4.tar.xz")) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(site.state)
    return site


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The counts and corrections of a site that was taught the same mail from files."""
    site = Site(tmp_path_factory.mktemp("sound")).trained(30)
    for user, numbers in LATER.items():
        site.teach(*[("spam", later(number)) for number in numbers], user=user)
    site.refit()
    return counts(site)


@pytest.mark.parametrize("command", [["check", "-"], ["filter"]])
def test_the_first_command_that_scores_mends_every_layer(site, sound, command):
    assert counts(site) != sound
    mailguard(*command, "--config", site.file, stdin=sample("ham", 900))
    assert counts(site) == sound
    assert read_manifest(snapshot_dir(site.state)).is_mended


def test_the_daemon_mends_before_it_is_ready(site, sound):
    with Daemon(site.file.parent / "daemon", state_dir=site.state, config=LISTS):
        assert counts(site) == sound


def test_the_older_snapshot_scores_while_the_store_is_away_and_is_then_replaced(site):
    manifest, store = snapshot_dir(site.state) / "manifest.json", site.state / "store.sqlite"
    away = store.rename(site.state / "away")
    done = mailguard("filter", "--config", site.file, stdin=sample("spam", 900))
    assert done.stdout.startswith(b"X-Mailguard: spam")
    assert json.loads(manifest.read_bytes())["version"] == 1
    away.rename(store)
    mailguard("filter", "--config", site.file, stdin=sample("spam", 900))
    assert json.loads(manifest.read_bytes())["version"] == VERSION


def test_an_old_export_is_mended_as_it_is_imported(site, sound, new_site, tmp_path):
    other = new_site(tmp_path / "other", **LISTS)
    mailguard("import", "--config", other.file, site.state / "export.jsonl")
    assert counts(other) == sound


def test_a_locked_store_is_mended_later_and_holds_up_no_mail(site, sound):
    assert counts(site) != sound
    holder = sqlite3.connect(site.state / "store.sqlite")
    holder.execute("BEGIN IMMEDIATE")
    done = mailguard("filter", "--config", site.file, stdin=sample("ham", 900))
    holder.close()
    assert done.stdout.startswith(b"X-Mailguard: ham") and b"could not be refitted yet" in done.stderr
    mailguard("filter", "--config", site.file, stdin=sample("ham", 900))
    assert counts(site) == sound


def test_mended_lessons_are_forgotten_exactly(site, tmp_path):
    mailguard("check", "-", "--config", site.file, stdin=sample("ham", 900))
    for user, numbers in LATER.items():
        assert site.forget(*map(later, numbers), user=user) == len(numbers)
    site.refit()
    assert counts(site) == counts(Site(tmp_path / "other").trained(30))


def test_the_history_still_shows_what_was_weighed_on_the_day(site):
    entry = json_lines("history", "--config", site.file)[0]
    [shown] = json_lines("history", "--id", entry["id"], "--config", site.file)
    assert shown["clues"]
