"""Which readers need the libraries of the `attachments` extra."""

import shutil
from functools import cache
from importlib.util import find_spec

_LIBRARIES = {
    "pdf_pages": ("pypdfium2", "PIL", "zxingcpp"),
    "images": ("PIL", "zxingcpp"),
    "lettering": ("PIL", "zxingcpp"),
    "rars": ("libarchive", "rarfile"),
    "archives": ("libarchive",),
}


@cache
def is_installed(reader: str) -> bool:
    return reader != "none" and all(map(find_spec, _LIBRARIES.get(reader, ())))


def tesseract() -> str | None:
    """The program that reads text in pictures."""
    return shutil.which("tesseract")


def has_extra() -> bool:
    return all(map(is_installed, _LIBRARIES))
