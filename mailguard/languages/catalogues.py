"""Reads `.po` files. They are the only source, so nothing is compiled ahead."""

import codecs
import gettext
import io
import logging
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from babel import Locale, UnknownLocaleError
from babel.messages import Catalog, Message
from babel.messages.mofile import write_mo
from babel.messages.pofile import PoFileError, read_po

from mailguard.config.languages import Language, language_files
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable

log = logging.getLogger(__name__)

_LINE = re.compile(rb'|#.*|(?:msg(?:ctxt|id|id_plural|str(?:\[\d\])?)\s+)?"(?:[^"\\]|\\.)*"')
_PLACEHOLDER = re.compile(r"%%|%\(\w+\)s|%")


class CatalogueError(MailguardError):
    """A `.po` file cannot be used."""


def locale_named(tag: str) -> Locale:
    """Raises CatalogueError."""
    try:
        return Locale.parse(Language(tag).tag, sep="-")
    except (ValueError, UnknownLocaleError):
        raise CatalogueError(f"expected {Language.FORM}, not {tag!r}") from None


def read_catalogue(path: Path) -> Catalog:
    """Raises CatalogueError."""
    try:
        source = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        # Babel would take a string that lacks its closing quote, and drop its last letter.
        for number, line in enumerate(source.splitlines(), 1):
            if not _LINE.fullmatch(line.strip()):
                raise ValueError(f"line {number} is not a comment, or a keyword and a quoted string")
        catalogue = read_po(io.BytesIO(source), locale_named(path.stem), abort_invalid=True)
        form_for = gettext.c2py(catalogue.plural_expr)
        if not all(0 <= form_for(count) < catalogue.num_plurals for count in range(200)):
            raise ValueError("Plural-Forms chooses a form that is beyond its nplurals")
    except (CatalogueError, PoFileError, OSError, ValueError, LookupError, ArithmeticError) as error:
        raise CatalogueError(f"{path}: {printable(str(error), 200)}") from None
    for message in catalogue:
        if is_translated(message) and (problem := _mismatch(message, catalogue.num_plurals)):
            raise CatalogueError(f"{path}: line {message.lineno}: {problem}")
    return catalogue


def forms(text: str | Iterable[str] | None) -> list[str]:
    return [text or ""] if text is None or isinstance(text, str) else list(text)


def is_translated(message: Message) -> bool:
    return bool(message.id) and any(forms(message.string)) and not message.fuzzy


def _mismatch(message: Message, plural_forms: int) -> str:
    translated = forms(message.string)
    if not all(translated) or len(translated) != (plural_forms if message.pluralizable else 1):
        return f"expected {plural_forms} plural forms"
    wanted = set(_PLACEHOLDER.findall(forms(message.id)[-1])) - {"%%"}
    # A form that stands for a single number may spell it out.
    optional = {"%%", "%(num)s"} if message.pluralizable else {"%%"}
    for text in translated:
        found = set(_PLACEHOLDER.findall(text))
        if "%" in found:
            return "a percent sign must be doubled, or start a placeholder such as %(name)s"
        if differing := (found ^ wanted) - optional:
            return f"{min(differing)} must be in both the English and the translation, or in neither"
    return ""


def translations(tags: Iterable[str], own_folder: Path | None) -> tuple[gettext.NullTranslations, ...]:
    """In the order in which they are asked. An edited file is read again."""
    files = language_files(own_folder)
    paths = (path for tag in tags for path in files.get(tag, ()) if path.exists())
    return tuple(filter(None, (_compiled(path, path.stat().st_mtime_ns) for path in paths)))


@lru_cache(64)
def _compiled(path: Path, _changed_at: int) -> gettext.NullTranslations | None:
    try:
        catalogue = read_catalogue(path)
    except CatalogueError as error:
        # A file that broke after the start must not keep a notice from its reader.
        log.error("a translation is left out: %s", error)
        return None
    for message in list(catalogue):
        if message.id and not is_translated(message):
            catalogue.delete(message.id, message.context)
    compiled = io.BytesIO()
    write_mo(compiled, catalogue)
    compiled.seek(0)
    found = gettext.GNUTranslations(compiled)
    found.add_fallback(_Untranslated())
    return found


class _Untranslated(gettext.NullTranslations):
    """Answers with nothing, so that the next file is asked."""

    def gettext(self, message: str) -> str:
        return ""

    def ngettext(self, msgid1: str, msgid2: str, n: int) -> str:
        return ""
