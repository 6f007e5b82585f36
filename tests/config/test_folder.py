import pytest

from mailguard.config import load_config, loader
from mailguard.core.errors import MailguardError
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.smtp import send


@pytest.fixture
def split(tmp_path):
    def split(main, files):
        (tmp_path / "mailguard.d").mkdir(exist_ok=True)
        (tmp_path / "mailguard.yaml").write_text(main)
        for name, text in files.items():
            (tmp_path / "mailguard.d" / name).write_text(text)
        return tmp_path / "mailguard.yaml"

    return split


def rule(name):
    return f"rules:\n- {{name: {name}, subject: {name}, action: spam}}\n"


def test_sections_merge_lists_join_in_order_and_options_win(split):
    files = {
        "20.yml": rule("third") + "server:\n",
        "10.yaml": rule("second") + "filter: {min_lessons: 7}\nserver: {workers: 3}",
        "30.yaml": "# Nothing yet.",
    }
    main = split(rule("first") + "server:\nfilter: {spam_above: 0.95}", files)
    config = load_config(main)
    assert [rule.name for rule in config.rules] == ["first", "second", "third"]
    assert (config.filter.spam_above, config.filter.min_lessons, config.server.workers) == (0.95, 7, 3)
    assert load_config(main, {"server.workers": 5}).server.workers == 5


def test_leftovers_and_another_configs_folder_are_ignored(split, tmp_path):
    endings = ("~", ".bak", ".orig", ".dpkg-old", ".dpkg-dist", ".ucf-new", ".rpmnew", ".rpmsave")
    names = [".a.yaml.swp", ".#a.yaml", "#a.yaml#", "README", *(f"a.yaml{ending}" for ending in endings)]
    main = split("", dict.fromkeys(names, "{broken") | {"a.yaml": rule("only")})
    assert len(load_config(main).rules) == 1
    (other := tmp_path / "other.yaml").touch()
    assert not load_config(other).rules


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (
            "\nfilter: {spam_above: 0.97}",
            r"a.yaml, line 2: filter.spam_above: already set in .*d.yaml, line 1",
        ),
        ("filter:\n  spam_above:", r"a.yaml, line 2: filter.spam_above: already set"),
        ("filter:\n  colour: red", r"a.yaml, line 2: filter.colour: unknown key"),
        ("filter:\n  min_lessons: few", r"a.yaml, line 2: filter.min_lessons: expected"),
        ("filter:\n  reject_above: 0.5", r"a.yaml, line 2"),
        ("\n" + rule("first"), r"a.yaml, line 3"),
        ("\n- item", r"a.yaml, line 2: expected keys"),
        ("\nfilter: a: b", r"a.yaml, line 2: not valid YAML"),
    ],
)
def test_errors_name_the_file_and_line(split, text, error):
    with pytest.raises(MailguardError, match=error):
        load_config(split("filter: {spam_above: 0.95}\n" + rule("first"), {"a.yaml": text}))


def test_a_folder_without_its_main_file_is_not_passed_over(split, monkeypatch):
    (main := split("", {"a.yaml": rule("only")})).unlink()
    monkeypatch.delenv("MAILGUARD_CONFIG", raising=False)
    monkeypatch.setattr(loader, "SYSTEM_FILE", main)
    with pytest.raises(MailguardError, match=r"mailguard\.yaml: cannot read"):
        load_config()


def test_check_and_reload_see_a_new_file(split, tmp_path):
    with Daemon(tmp_path) as daemon:
        main = split("", {"a.yaml": "rules: [{name: all, subject: '.', action: reject}]"})
        said = mailguard("config", "check", main).stdout.decode()
        assert said == f"{main} is valid.\n{tmp_path}/mailguard.d/a.yaml is valid.\n"
        assert send(daemon.port, message("Hello")).startswith("250")
        daemon.reload({})
        assert send(daemon.port, message("Hello")).startswith("550")
