"""The manual's links lead somewhere, and its examples work."""

import re
import subprocess
import sys

import click
import pytest

from mailguard.cli import cli
from mailguard.config import load_config
from tests.support.example_check import copy_with_example_check
from tests.support.mail import message
from tests.support.shared import PROJECT

MANUAL = sorted(PROJECT.glob("docs/**/*.md"))
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *MANUAL]
FENCED = re.compile(r"(?ms)^```(\w*)\n(.*?)^```$")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))


def prose(page):
    return FENCED.sub("", page.read_text())


def examples(page, language):
    return [text for named, text in FENCED.findall(page.read_text()) if named == language]


def links(page):
    """(file, anchor) for each link within the project."""
    for target in re.findall(r"\]\((?!\w+:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@each_page
def test_links_and_anchors_resolve(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


def test_the_readme_links_to_every_page():
    assert set(MANUAL) <= {file for file, _ in links(PROJECT / "README.md")}


def test_the_reference_lists_every_command():
    table = prose(PROJECT / "docs/reference/commands.md").partition("\n## ")[0]
    assert set(cli.list_commands(click.Context(cli))) <= set(re.findall(r"`(\w+)", table))


def test_pages_that_the_code_names_exist():
    code = [
        path for folder in ("mailguard", "tests", "benchmarks") for path in PROJECT.glob(f"{folder}/**/*.py")
    ]
    for file in [PROJECT / "Makefile", *PROJECT.glob("config/*"), *PROJECT.glob("systemd/*"), *code]:
        for name in re.findall(r"docs/[\w/-]+\.md", file.read_text()):
            assert (PROJECT / name).exists(), file


@pytest.mark.parametrize(
    "example",
    [pytest.param(text, id=page.stem) for page in PAGES for text in examples(page, "yaml")],
)
def test_yaml_examples_load(example, tmp_path):
    (file := tmp_path / "example.yaml").write_text(example)
    (empty := tmp_path / "empty.yaml").touch()
    assert load_config(file) != load_config(empty)


def test_the_example_check_takes_one_file_and_one_line(tmp_path):
    copy_with_example_check(tmp_path)
    (tmp_path / "site.yaml").write_text("rules: [{name: loud, check: {shouting: found}, action: spam}]")

    def explained(subject):
        options = ["--config", "site.yaml", "--state-dir", "state", "-"]
        command = [sys.executable, "-m", "mailguard", "explain", *options]
        return subprocess.check_output(command, input=message("agenda", subject), cwd=tmp_path).decode()

    loud, quiet = explained("HI"), explained("Hi")
    assert "The subject is all in capitals." in loud and "your rule loud" in loud
    assert "capitals" not in quiet and "loud" not in quiet
