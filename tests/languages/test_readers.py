"""Whose language and zone count, and that neither a translation nor a value becomes markup.

version-7-choices.tar.xz is a store in which a release saved Ann's choices. Never remake it.
"""

import subprocess
import sys
import tarfile
from datetime import UTC, datetime
from pathlib import Path

import pytest
from jinja2 import Environment
from markupsafe import Markup

from mailguard.core.errors import MailguardError
from mailguard.languages.checking import check_languages
from mailguard.languages.reader import Reader, language_names, reader_for
from mailguard.languages.templates import add_languages
from mailguard.services.choices import BadChoiceError, choose, preference_of, reader_of
from mailguard.store.preferences import Preference, reader_of_notice
from tests.support.actors import admin
from tests.support.command import mailguard
from tests.support.daemon import Daemon
from tests.support.mail import message
from tests.support.sink import Sink
from tests.support.site import Site

ANN = "ann@example.test"
NOON = datetime(2027, 7, 1, 12, tzinfo=UTC)
VIRUS, BLOCKED = "It contains a virus.", "Its sender is blocked."
MORE = "and %(num)s more"
LAYERED = {
    "self_service": {"language": "de", "time_zone": "Europe/Berlin"},
    "tenants": {"acme": {"domains": ["acme.example", "acme.test"], "language": "fr"}},
    "people": {
        "aliases": {"boss@acme.test": "bo@acme.example"},
        "recipients": {
            "acme.example": {"language": "es", "time_zone": "America/Lima"},
            "bo@acme.example": {"language": "it"},
        },
    },
}


def with_file(tmp_path, name, text, **settings):
    (tmp_path / "po").mkdir(exist_ok=True)
    (tmp_path / "po" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Site(tmp_path, self_service={"translations": str(tmp_path / "po"), **settings})


@pytest.mark.parametrize(
    ("person", "chosen", "browser", "language", "zone"),
    [
        (ANN, ("", ""), [], "de", "Europe/Berlin"),
        ("cy@acme.test", ("", ""), [], "fr", "Europe/Berlin"),
        ("cy@acme.example", ("", ""), [], "es", "America/Lima"),
        ("bo@acme.example", ("", ""), ["*", "sv", "../de"], "it", "America/Lima"),
        ("bo@acme.example", ("", ""), ["sv", "PT_br", "en"], "pt-BR", "America/Lima"),
        ("bo@acme.example", ("", ""), ["en-GB", "de"], "en-GB", "America/Lima"),
        ("bo@acme.example", ("ja", "Asia/Tokyo"), ["nl"], "ja", "Asia/Tokyo"),
        ("bo@acme.example", ("sv", "Mars/Olympus"), [], "it", "America/Lima"),
    ],
)
def test_the_choice_then_the_browser_then_the_nearest_setting(
    tmp_path, person, chosen, browser, language, zone
):
    reader = reader_for(Site(tmp_path, **LAYERED).config, person, *chosen, browser)
    assert (reader.language, str(reader.zone)) == (language, zone)


@pytest.mark.parametrize(
    ("language", "zone", "shown"),
    [
        ("de", "Europe/Berlin", "01.07.2027 14:00 CEST"),
        ("ja", "Asia/Tokyo", "2027/07/01 21:00 JST"),
        ("en", "America/Sao_Paulo", "Jul 1, 2027 9:00 AM UTC-03"),
        ("de-ZZ", "Pacific/Auckland", "02.07.2027 00:00 NZST"),
    ],
)
def test_a_time_is_in_the_readers_zone_and_names_it(tmp_path, language, zone, shown):
    reader = reader_for(Site(tmp_path).config, ANN, language, zone)
    assert reader.datetime(NOON) == reader.datetime(NOON.timestamp()) == shown


def test_a_choice_is_stored_checked_and_withdrawn(new_site, tmp_path):
    config = new_site(tmp_path, **LAYERED).config
    choose(admin(config), "bo@acme.example", language="PL", time_zone="Europe/Warsaw")
    choose(admin(config), "bo@acme.example", "laxer")
    for wrong in ({"language": "sv"}, {"language": "de\n"}, {"time_zone": "../x"}, {"time_zone": "Europe"}):
        with pytest.raises(BadChoiceError):
            choose(admin(config), "bo@acme.example", **wrong)
    reader = reader_of_notice(config, "Boss+x@acme.test")
    assert (reader.language, str(reader.zone)) == ("pl", "Europe/Warsaw")
    choose(admin(config), "bo@acme.example", language="")
    assert reader_of(admin(config), "bo@acme.example").language == "it"


def test_a_releases_choices_are_kept(tmp_path):
    site = Site(tmp_path)
    with tarfile.open(Path(__file__).with_name("version-7-choices.tar.xz")) as tar:
        tar.extraction_filter = getattr(tarfile, "data_filter", None)
        tar.extractall(site.state)
    assert preference_of(admin(site.config), ANN) == Preference("laxer", False)
    mailguard("users", "set", ANN, "--language", "nl", "--time-zone", "UTC", "--config", site.file)
    listed = mailguard("users", "list", "--config", site.file).stdout.decode()
    assert listed == f"{ANN}  filtering: laxer  digest: no  language: nl  time zone: UTC\n"


def test_a_damaged_store_leaves_a_notice_to_the_settings(tmp_path):
    site = Site(tmp_path, **LAYERED)
    site.state.mkdir(exist_ok=True)
    (site.state / "store.sqlite").write_bytes(b"damaged" * 1000)
    assert reader_of_notice(site.config, ANN).language == reader_of_notice(site.config, "").language == "de"


def test_neither_a_translation_nor_a_value_is_markup(tmp_path):
    text = 'msgid "See %(it)s"\nmsgstr "<b>\\"{{ 1 }} %(it)s"\n\n'
    text += 'msgid "%(num)s by %(it)s"\nmsgid_plural "%(num)s by %(it)s"\n'
    text += 'msgstr[0] "<i>%(it)s"\nmsgstr[1] "<u>%(num)s%(it)s"\n'
    reader = reader_for(with_file(tmp_path, "de.po", text).config, language="de")
    source = '{{ _("See %(it)s", it=it) }}|{% trans %}See {{ it }}{% endtrans %}|'
    source += '{{ ngettext("%(num)s by %(it)s", "%(num)s by %(it)s", 2, it=it) }}'

    def rendered(value, autoescape=True):
        add_languages(environment := Environment(autoescape=autoescape), lambda: reader)
        return environment.from_string(source).render(it=value).split("|")

    start = "&lt;b&gt;&#34;{{ 1 }} "
    assert rendered("<a>%(it)s") == [*[f"{start}&lt;a&gt;%(it)s"] * 2, "&lt;u&gt;2&lt;a&gt;%(it)s"]
    assert rendered(Markup("<bdi>"))[0] == f"{start}<bdi>"
    assert rendered("<a>", autoescape=False)[2] == "<u>2<a>"


def test_a_site_adds_a_language_from_the_template_and_rewords_others(tmp_path):
    def filled(language, translation):
        template = mailguard("users", "template", language).stdout.decode()
        return template.replace(f'"{VIRUS}"\nmsgstr ""', f'"{VIRUS}"\nmsgstr "{translation}"')

    with_file(tmp_path, "de.po", filled("de", "Vorsicht, Virus!"))
    with_file(tmp_path, "en.po", f'msgid "{VIRUS}"\nmsgstr "Call IT."\n')
    site = with_file(tmp_path, "sv.po", filled("sv", "Det innehåller ett virus."), language="sv")
    mailguard("config", "check", site.file)
    swedish, german, english = (reader_for(site.config, browser=[tag]) for tag in ("fi", "de-AT", "en"))
    assert [swedish.gettext(VIRUS), swedish.gettext(BLOCKED)] == ["Det innehåller ett virus.", BLOCKED]
    assert [german.gettext(VIRUS), german.gettext(BLOCKED)] == [
        "Vorsicht, Virus!",
        Reader("de").gettext(BLOCKED),
    ]
    assert german.ngettext(MORE, MORE, 2) == "und 2 weitere" and english.gettext(VIRUS) == "Call IT."
    assert language_names(site.config)["sv"] == "Svenska"


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("de.po", 'msgid "a"\nmsgstr "b"\nnonsense\n', "de.po: line 3 is not"),
        ("de.po", 'msgid "a"\nmsgstr "b\n', "de.po: line 2 is not"),
        ("de.po", '\nmsgid "a %(id)s"\nmsgstr "b"\n', r"line 2: %\(id\)s must be in both"),
        ("de.po", 'msgid "a"\nmsgstr "%(id)s"\n', "must be in both"),
        ("de.po", 'msgid "a"\nmsgstr "100% sicher"\n', "percent sign"),
        ("pl.po", 'msgid "a"\nmsgid_plural "as"\nmsgstr[0] "b"\nmsgstr[1] "c"\n', "3 plural forms"),
        ("de.po", 'msgid ""\nmsgstr "Plural-Forms: nplurals=2; plural=open(n);\\n"\n', "de.po: "),
        ("de.po", 'msgid ""\nmsgstr "Plural-Forms: nplurals=2; plural=n;\\n"\n', "Plural-Forms"),
        ("de.po", 'msgid ""\nmsgstr "Plural-Forms: nplurals=2; plural=1/n;\\n"\n', "de.po: "),
        ("de.po", b'msgid "a"\nmsgstr "\xfc"\n', "de.po: .*utf-8"),
        ("german.po", "", "a language's code"),
    ],
)
def test_a_broken_file_is_named_and_costs_no_notice(tmp_path, name, text, problem):
    config = with_file(tmp_path, name, text, language="de").config
    with pytest.raises(MailguardError, match=problem):
        check_languages(config)
    assert reader_for(config).gettext(VIRUS) == "Die Nachricht enthält einen Virus."


def test_settings_that_name_nothing_are_refused(tmp_path):
    site = Site(tmp_path, people={"recipients": {"example.test": {"language": "sv"}}})
    assert (
        b"example.test.language: expected one of de, en"
        in mailguard("config", "check", site.file, succeed=False).stderr
    )
    with pytest.raises(MailguardError, match=r"translations: .*No such file"):
        check_languages(Site(tmp_path, self_service={"translations": "nowhere"}).config)
    with pytest.raises(MailguardError, match="expected a time zone"):
        Site(tmp_path, self_service={"time_zone": "Berlin"})


def test_a_reload_with_a_broken_file_is_refused(tmp_path):
    (tmp_path / "de.po").write_text("nonsense\n")
    with Sink() as sink, Daemon(tmp_path, relay=sink.port) as daemon:
        daemon.reload({"self_service": {"translations": str(tmp_path)}})
        assert "de.po: line 1 is not" in daemon.log


def test_plain_mail_does_not_import_babel(tmp_path):
    site = Site(tmp_path, checks={"authentication": False}, **LAYERED)
    command = [sys.executable, "-X", "importtime", "-m", "mailguard", "filter", "--config", site.file]
    done = subprocess.run(command, input=message(), capture_output=True, check=True)
    assert b"X-Mailguard" in done.stdout and b"babel" not in done.stderr
    modules = "mailguard.server.daemon.supervisor, mailguard.server.daemon.worker, mailguard.filter.replacing"
    subprocess.run(
        [sys.executable, "-c", f"import sys, {modules}; sys.exit('babel' in sys.modules)"], check=True
    )
