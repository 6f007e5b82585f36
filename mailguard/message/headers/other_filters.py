"""What another spam filter made of a message, by the headers that it left."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

Said = Literal["spam", "unsure", "ham"]

_YES_OR_NO: dict[bytes, Said] = {b"yes": "spam", b"true": "spam", b"no": "ham", b"false": "ham"}
# With the meaning of each word that its value may begin with.
_HEADERS: dict[str, dict[bytes, Said]] = {
    # SpamAssassin and amavis, and the many that imitate them.
    "X-Spam-Flag": _YES_OR_NO,
    "X-Spam-Status": _YES_OR_NO,
    # rspamd.
    "X-Spam": _YES_OR_NO,
    "X-Rspamd-Action": {
        b"reject": "spam",
        b"add": "spam",
        b"rewrite": "spam",
        b"greylist": "unsure",
        b"no": "ham",
    },
    "X-Spamd-Result": _YES_OR_NO,
    "X-Bogosity": {**_YES_OR_NO, b"spam": "spam", b"unsure": "unsure", b"ham": "ham"},
    "X-DSPAM-Result": {b"spam": "spam", b"blacklisted": "spam", b"innocent": "ham", b"whitelisted": "ham"},
    "X-CRM114-Status": {b"spam": "spam", b"unsure": "unsure", b"good": "ham"},
}
_FIELDS = [(name.lower().encode(), name, meanings) for name, meanings in _HEADERS.items()]
# X-Spamd-Result starts with the name of a metric.
_FIRST_WORD = re.compile(rb"\s*+(?:default:\s*+)?([a-z]+)")
_HARSHEST_FIRST = ("spam", "unsure", "ham")


class OtherVerdict(NamedTuple):
    verdict: Said
    header: str


def other_verdict(named: Mapping[bytes, bytes]) -> OtherVerdict | None:
    """`named` has the first field of each name. The harshest verdict counts: senders forge mild ones."""
    found = [
        OtherVerdict(meanings[word[1]], name)
        for key, name, meanings in _FIELDS
        if key in named and (word := _FIRST_WORD.match(named[key][:200].lower())) and word[1] in meanings
    ]
    return min(found, key=lambda other: _HARSHEST_FIRST.index(other.verdict), default=None)
