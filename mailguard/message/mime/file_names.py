"""The names under which a part could be saved. Mail programs differ on a header that breaks the rules."""

import re

from mailguard.message.headers.fields import Field, all_parameters, decode_field

_NAMING_FIELDS = (b"content-type", b"content-disposition", b"")
"""A line that is no field may be a fold that has lost its blank."""
# name=3D"a.exe" has been through quoted-printable, and name='a.exe' has the wrong quotes.
_ODD_QUOTES = re.compile(rb"""(?:3[dD])?"([^"]*).*|'(.*)'""", re.DOTALL)


def possible_names(fields: list[Field]) -> list[bytes]:
    """Every `name` and `filename`, once each and in UTF-8."""
    names: dict[bytes, None] = {}
    for field, value in fields:
        if field in _NAMING_FIELDS and b"name" in value.lower():
            for parameter, name in all_parameters(b";" + value):
                if parameter in (b"name", b"filename"):
                    odd = _ODD_QUOTES.fullmatch(name)
                    names[odd[1] or odd[2] or name if odd else name] = None
    return [decode_field(name) for name in names if name]
