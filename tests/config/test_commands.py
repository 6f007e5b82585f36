import re

from mailguard.config import Config, load_config
from mailguard.config.reference import plain, reference_page
from tests.support.command import mailguard
from tests.support.shared import PROJECT


def test_example_is_valid_as_it_is_and_with_every_setting_switched_on(tmp_path):
    file, example = tmp_path / "m.yaml", mailguard("config", "example").stdout.decode()
    file.write_text(example)
    assert plain(load_config(file)) == plain(Config())
    file.write_text(re.sub(r"(?m)^( *)#(?=\w|  )", r"\1", example))
    assert mailguard("config", "check", "--config", file).stdout.decode() == f"{file} is valid.\n"
    config = load_config(file)
    assert (config.filter.subject_tag, len(config.sources)) == ("[SPAM]", 4)


def test_what_show_prints_loads_as_the_same_settings(tmp_path):
    file, shown = tmp_path / "m.yaml", tmp_path / "shown.yaml"
    file.write_text("server: {listen: '[::1]:25'}\nsources: [{path: junk, label: spam}]")
    shown.write_bytes(mailguard("config", "show", "--config", file, "--state-dir", tmp_path).stdout)
    assert plain(load_config(shown)) == plain(load_config(file, {"state_dir": tmp_path}))


def test_check_fails_on_a_bad_file(tmp_path):
    (file := tmp_path / "m.yaml").write_text("filtre:\n")
    assert b"did you mean filter?" in mailguard("config", "check", "--config", file, succeed=False).stderr


def test_reference_page_is_current():
    page = mailguard("config", "reference").stdout.decode()
    assert (PROJECT / "docs/reference/configuration.md").read_text() == page, "run `make docs`"


def test_every_key_has_a_description():
    assert [row for row in reference_page(Config).splitlines() if row.endswith("|  |")] == []
