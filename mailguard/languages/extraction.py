"""Collects the strings that the source and the templates mark for translation."""

import io
import re
from pathlib import Path

from babel.messages import Catalog
from babel.messages.extract import extract
from babel.messages.pofile import write_po

from mailguard.languages.catalogues import locale_named

_PACKAGE = Path(__file__).parent.parent
_METHODS = {".py": "python", ".html": "jinja2.ext:babel_extract", ".txt": "jinja2.ext:babel_extract"}
_JINJA_OPTIONS = {"trimmed": "true", "newstyle_gettext": "true", "silent": "false"}
# Parsing only the files that have a mark saves seconds.
_MARK = re.compile(rb"gettext\(|\bN?_\(|{%-? *trans\b")
_HEADING = """\
# What mailguard's users read. Write each translation as its msgstr, in plain text, and keep each %(name)s.
# One that is left empty stays as it is shipped, or else in English."""


def template(language: str) -> Catalog:
    """Every string, untranslated. Raises CatalogueError for an unknown language."""
    catalogue = Catalog(
        locale_named(language), header_comment=_HEADING, project="mailguard", version="1", fuzzy=False
    )
    for path in sorted(_PACKAGE.rglob("*")):
        if path.suffix in _METHODS and _MARK.search(source := path.read_bytes()):
            found = extract(_METHODS[path.suffix], io.BytesIO(source), options=_JINJA_OPTIONS)
            for _line, message, _comments, _context in found:
                catalogue.add(message)
    return catalogue


def as_po(catalogue: Catalog) -> bytes:
    """Without the header's fields for people's names, which Babel would fill with stand-ins."""
    written = io.BytesIO()
    write_po(written, catalogue, width=0)
    unused = rb'(?m)^"(Report-Msgid-Bugs-To|POT?-\w+-Date|Last-Translator|Language-Team|Generated-By):.*\n'
    return re.sub(unused, b"", written.getvalue())
