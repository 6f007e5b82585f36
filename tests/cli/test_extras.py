from pathlib import Path

from mailguard.core.installation import how_to_install

ROOT = Path(__file__).parents[2]


def test_a_package_built_as_advised_keeps_its_usual_extras():
    usual = (ROOT / "packaging/debian/rules").read_text().partition("EXTRAS ?= ")[2].split()[0]
    assert f"`make deb EXTRAS={usual},semantic`" in how_to_install("semantic")
    assert f"`make deb EXTRAS={usual}`" in how_to_install("postgres")


def test_no_other_module_advises_on_installing():
    advising = [
        path.name
        for path in ROOT.glob("mailguard/**/*.py")
        if any(words in path.read_text() for words in ("pip install", "mailguard["))
    ]
    assert advising == ["installation.py"]
