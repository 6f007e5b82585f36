"""Which readers need the libraries of the `attachments` extra."""

from functools import cache
from importlib.util import find_spec

_LIBRARIES = {
    "pdf_pages": ("pypdfium2", "PIL", "zxingcpp"),
    "images": ("PIL", "zxingcpp"),
    "rars": ("libarchive", "rarfile"),
    "archives": ("libarchive",),
}


@cache
def is_installed(reader: str) -> bool:
    return reader != "none" and all(map(find_spec, _LIBRARIES.get(reader, ())))


def has_extra() -> bool:
    return all(map(is_installed, _LIBRARIES))
