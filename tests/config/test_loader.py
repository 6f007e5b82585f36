import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Meta, field

from mailguard.config import Config, load_config, loader
from mailguard.config.convert import convert
from mailguard.config.reference import plain, reference_page
from mailguard.config.section import Section
from mailguard.config.yamlfile import read_yaml
from mailguard.core.errors import MailguardError

CLEAN = "# Café\nfilter:\n  spam_above: 0.95\n  bayes:\n    stop_words: [a, b]\n"


@pytest.fixture
def load(tmp_path):
    def load(content, overrides=None):
        (tmp_path / "m.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(tmp_path / "m.yaml", overrides)

    return load


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("  ", "\t").replace(": ", ":\t").replace("\n", "\t\n"),
        CLEAN.replace(" ", "\xa0"),
        CLEAN + "sources:\n\t- path: a\n\t\tlabel: ham\n",
        f"---\n{CLEAN}server:\nsources:\n",
        CLEAN.replace("0.95", '"95e-2"'),
    ],
)
def test_files_as_editors_save_them(load, saved):
    settings = load(saved).filter
    assert (settings.spam_above, settings.bayes.stop_words) == (0.95, ("a", "b"))


def test_the_schema_decides_what_a_value_means(load):
    settings = load("filter: {subject_tag: [SPAM], ham_below: 1e-3, bayes: {stop_words: [no, 0660, 1:30]}}")
    assert (settings.filter.subject_tag, settings.filter.ham_below) == ("[SPAM]", 0.001)
    assert settings.filter.bayes.stop_words == ("no", "0660", "1:30")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("filter:\n  spam_abvoe: 1", "2: filter.spam_abvoe: unknown key; did you mean filter.spam_above?"),
        ("filter:\nsubject_tag: x", "2: subject_tag: unknown key; did you mean filter.subject_tag"),
        ("zzz: 1", "1: zzz: unknown key; expected one of state_dir,"),
        ("filter: {}\nserver:\nfilter: {}", "3: filter: already set on line 1"),
        (
            "filter:\n  spam_above: 5",
            "2: filter.spam_above: expected a number, above 0 and at most 1, not '5'",
        ),
        ("filter:\n  spam_above: 0,9", "write decimals with a point"),
        ("filter:\n  spam_above: nan", "expected a number"),
        ("filter:\n  spam_above:", "not nothing"),
        ("filter:\n  spam_above:0.9", "a colon needs a space"),
        ("filter:\n  min_lessons: 025", "leading zero"),
        ("filter:\n  scorer: best", "2: filter.scorer: expected one of "),
        ("filter:\n  subject_tag: ***SPAM***", "2: subject_tag: put the value in quotes"),
        ("filter:\n  subject_tag: !SPAM", "2: filter.subject_tag: put a value that starts with ! in quotes"),
        ('filter:\n  subject_tag: "a\\nb"', "2: filter.subject_tag: cannot be 'a\\nb'"),
        ("filter:\n  bayes:\n    stop_words: a, b", "[one, two]"),
        ("server:\n  listen: [::1]:25", "2: listen: put the value in quotes"),
        ("server:\n  listen: 25", "2: server.listen: expected host:port"),
        ("sources:\n  - path: a\n    label: junk", "3: sources[0].label: expected one of"),
        ("state_dir: $HOME/x", "not expanded"),
        ("state_dir: café".encode("cp1252"), "1: state_dir: not UTF-8"),
        ("limits:\n  message_bytes: 50", "2: limits.message_bytes: expected a whole number, at least 1000"),
        ("limits:\n  hops: 5", "2: limits.hops: expected a whole number, at least 10"),
        ("following:\n  wait_days: inf", "2: following.wait_days: expected a number"),
        ("following:\n  junk_folders: [Junk, Inbox]", "2: following.junk_folders: with INBOX"),
        (
            "filter:\n  min_lessons: 60\nstore:\n  max_lessons: 100",
            "4: store.max_lessons: expected max_lessons",
        ),
        ("sources:\n- {path: a, label: ham}\n- {path: a, label: spam}", "3: sources[1].path: the same mail"),
        ("filter: {reject_above: 0,99}", "write decimals with a point"),
        ("- a", "1: expected a group of `key: value` lines, not a list"),
        ("a: 1\n b: 2", "2: not valid YAML"),
        ("a: &a [*a]", "nested too deeply"),
        (b"\0\1", "control characters"),
    ],
)
def test_refusals_name_the_place_and_the_cause(load, tmp_path, content, expected):
    with pytest.raises(MailguardError) as refusal:
        load(content)
    assert str(refusal.value).startswith(str(tmp_path / "m.yaml"))
    assert expected in str(refusal.value)


def test_any_text_loads_or_is_refused(load):
    pieces = ["filter:", "sources:", "state_dir:", "spam_above:", "\n", "  ", " ", *"-[]{}*&!?~'\"\\1a,|#\t"]

    @given(st.lists(st.sampled_from(pieces)).map("".join))
    def check(text):
        try:
            assert isinstance(load(text), Config)
        except MailguardError as refusal:
            assert "m.yaml" in str(refusal)

    check()


def test_paths_start_from_where_they_were_written(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/reader")
    monkeypatch.chdir("/usr")
    config = load("state_dir: state\nserver: {maildir: ~/Maildir, listen: 'unix:in.sock'}")
    assert (config.state_dir, config.server.maildir) == (tmp_path / "state", Path("/home/reader/Maildir"))
    assert config.server.listen.path == str(tmp_path / "in.sock")
    assert load("state_dir: state", {"state_dir": "other"}).state_dir == Path("/usr/other")


def test_options_beat_the_file_and_answer_for_their_own_faults(load):
    assert load("server: {maildir: /m}", {"server.relay": "localhost:1"}).server.maildir is None
    assert load("server: {relay: 'localhost:1'}", {"server.maildir": "/m"}).server.maildir == Path("/m")
    assert load(CLEAN, {"filter.reject_above": 0.99}).filter.spam_above == 0.95
    with pytest.raises(MailguardError, match="exclude each other"):
        load("", {"server.relay": "localhost:1", "server.maildir": "/m"})
    with pytest.raises(MailguardError, match=r"^command-line option: filter\.reject_above: expected"):
        load(CLEAN, {"filter.reject_above": 15.0})


def test_search_order(tmp_path, monkeypatch):
    user, system = tmp_path / "mailguard/mailguard.yaml", tmp_path / "system.yaml"
    monkeypatch.setattr(loader, "SYSTEM_FILE", system)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.delenv("MAILGUARD_CONFIG")
    assert loader.find_config_file(None) is None
    user.parent.mkdir()
    for file in (system, user):
        file.touch()
        assert loader.find_config_file(None) == file
    monkeypatch.setenv("MAILGUARD_CONFIG", "absent.yaml")
    assert loader.find_config_file(system) == system
    with pytest.raises(MailguardError, match=r"absent\.yaml: cannot read the config file: No such file"):
        load_config()


def test_yaml_is_not_imported_without_a_file():
    script = (
        "import sys; from mailguard.config import loader; loader.find_config_file = lambda named: None;"
        "loader.load_config(None, {'state_dir': 'x'}); sys.exit('yaml' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


class Secret:
    FORM = "a word"

    def __init__(self, text):
        self.text = text

    def __str__(self):
        return "***"


class Account(Section, frozen=True):
    password: Annotated[Secret, Meta(description="Its password.")]
    active: bool = True
    quota: int | str = 0

    def __post_init__(self):
        if self.quota == 13:
            raise ValueError("unlucky")


class Site(Section, frozen=True):
    accounts: dict[str, Account]


def test_any_schema_is_loaded_shown_and_documented(tmp_path):
    def site(text):
        (tmp_path / "m.yaml").write_text(text)
        return convert(read_yaml(tmp_path / "m.yaml"), Site)

    loaded = site("accounts:\n  a: &a {password: 007, active: no}\n  b: {<<: *a, quota: 5}")
    assert loaded.accounts["b"].password.text == "007"
    assert plain(loaded)["accounts"]["b"] == {"password": "***", "active": False, "quota": 5}
    assert "| `password` | a word | required | Its password. |" in reference_page(Site)
    with pytest.raises(MailguardError, match=r"line 2: accounts\.a\.password: missing; expected a word"):
        site("accounts:\n  a:")
    with pytest.raises(MailguardError, match=r"line 2: accounts\.a: unlucky"):
        site("accounts:\n  a: {password: x, quota: 13}")


@dataclass(frozen=True)
class Glob:
    FORM = "a pattern"
    text: str


class Rule(Section, frozen=True):
    action: Literal["ham", "spam"]
    subject: str | tuple[str, ...] = ()
    files: tuple[Glob, ...] = ()
    ports: tuple[Annotated[int, Meta(ge=1)], ...] = ()
    headers: dict[str, Annotated[str, Meta(max_length=5)]] = field(default_factory=dict)


class Rules(Section, frozen=True):
    rules: tuple[Rule, ...]


def test_unions_mappings_and_lists_of_sections(tmp_path):
    def rules(text):
        (tmp_path / "m.yaml").write_text(f"rules:\n- action: ham\n{text}")
        return convert(read_yaml(tmp_path / "m.yaml"), Rules).rules

    first, second = rules("  subject: a, b\n  files: x\n- {action: spam, subject: [1], headers: {A b: no}}")
    assert first == Rule("ham", "a, b", (Glob("x"),))
    assert second == Rule("spam", ("1",), headers={"A b": "no"})
    for text, expected in {
        "- action: hma": r"line 3: rules\[1\].action: expected one of ham, spam, not 'hma'",
        "- subject: a": r"line 3: rules\[1\].action: missing",
        "  ports:\n  - 1\n  - 0": r"line 5: rules\[0\].ports\[1\]: expected a whole number, at least 1",
        "  headers:\n    a: b\n    c: too long": r"line 5: rules\[0\].headers.c: expected text",
        "  headers:\n    a: [b, c]": r"line 4: rules\[0\].headers.a: expected text, not a list",
    }.items():
        with pytest.raises(MailguardError, match=expected):
            rules(text)
