"""The grammar of HTML's tags, links and entities, as leniently as a browser reads them."""

import re

from mailguard.message.grammar import ATTRIBUTE_VALUE, captured, either, optional

BLOCKS = frozenset({
    "address", "article", "aside", "blockquote", "body", "br", "button", "caption", "center", "dd", "details",
    "div", "dl", "dt", "fieldset", "figcaption", "figure", "footer", "form", "h1", "h2", "h3", "h4", "h5",
    "h6", "header", "hr", "li", "main", "nav", "ol", "option", "p", "pre", "section", "select",
    "summary", "table", "td", "textarea", "th", "tr", "ul",
})  # fmt: skip
NO_GAP = b"wbr"
"""The name of a tag that does not part the words around it."""

# A tag's name starts with a letter, and runs to a blank, a slash or ">".
_ELEMENT_NAME = rb"[a-zA-Z][^\0-\x20/>]*+"
_COMMENT_START = rb"!--"
# <!doctype>, <?xml?> and </ with no name are "bogus comments", which end at the first ">".
_BOGUS_COMMENT_START = rb"[!?/]"
_NAME = captured(_ELEMENT_NAME, b"/" + _ELEMENT_NAME, _COMMENT_START, _BOGUS_COMMENT_START)

# What follows the name. Each piece first looks back to see that the name is its own.
# A tag that is never closed runs to the end of the page.
_TO_TAG_END = rb"[^>]*+>?"
# <!--> and <!---> are whole comments. Any other ends at --> or --!>.
_COMMENT = rb"(?<=<!--)" + either(rb"-?>", rb"[^-]*+.*?(?:--!?>|\Z)")
# These elements hold no text for the reader, so their content counts as part of the tag.
# A style that is left open ends at the body, and a title that is left open is an ordinary tag.
_STYLE = rb"(?i:(?<=<style))[^<]*+.*?(?i:</style|<body|\Z)"
_SCRIPT = rb"(?i:(?<=<script))[^<]*+.*?(?i:</script|\Z)"
_TITLE = rb"(?i:(?<=<title)[^<]*+</title)"
_BOGUS_COMMENT = rb"(?<=<%b)" % _BOGUS_COMMENT_START
# Only for speed: by its last two letters, nearly every other name (<font>, above all) is none of those.
_MAY_BE_UNSHOWN = rb"(?<=[-!?/eEtT])(?<![nN].)"
_UNSHOWN = _MAY_BE_UNSHOWN + either(_COMMENT, either(_STYLE, _SCRIPT, _TITLE, _BOGUS_COMMENT) + _TO_TAG_END)

# Any other tag ends at the first ">" outside a quoted value. A quote opens a value only after "=".
_QUOTED_OR_BARE = either(rb'"[^"]*+"', rb"'[^']*+'", b"")
_ATTRIBUTES = rb"[^>=]*+(?:=\s*+%b[^>=]*+){0,50000}" % _QUOTED_OR_BARE + _TO_TAG_END
# Only for speed: the same, for the usual tag, in which each quote is a double one straight after "=".
_UNQUOTED = rb"""[^>"']*+"""
_DOUBLE_QUOTED = rb'(?<==)"[^"]*+"'
_USUAL_ATTRIBUTES = _UNQUOTED + either(b">", rb"(?:%b%b){1,99}>" % (_DOUBLE_QUOTED, _UNQUOTED))

TAG = re.compile(b"<" + _NAME + captured(_UNSHOWN, b">", _USUAL_ATTRIBUTES, _ATTRIBUTES), re.DOTALL)
"""Two groups: a tag's name, and all the rest of it."""

_ATTRIBUTE = re.compile(rb"""([^\s/>="']++)(?:\s*+=\s*+%b)?""" % ATTRIBUTE_VALUE)


def attributes_of(tag: bytes) -> dict[bytes, bytes]:
    """From what follows a tag's name. Of two with one name, browsers take the first."""
    found = zip(range(100), _ATTRIBUTE.finditer(tag), strict=False)
    return dict(reversed([(at[1].lower(), b"".join(at.groups(b"")[1:])) for _, at in found]))


# Starting at the "=" and looking back is quicker than looking for the names. The first look is a short cut.
_HREF_OR_SRC = rb"=(?<=[fc ]=)(?<=href=|.src=|ref =|src =)"
_OPENING_QUOTE = rb"""\s*+["']?\s*+"""
_SCHEME = either(rb"[a-z]{1,8}+://", b"")
_TARGET = rb"""[^\0- "'>]{1,300}"""

ADDRESS = re.compile(_HREF_OR_SRC + _OPENING_QUOTE + _SCHEME + captured(_TARGET))
"""In attributes that are in lower case. Its group is the target without the scheme."""

# A number may have any amount of leading zeros, and the semicolon may be missing.
_NUMBER_START = rb"#[xX]?0{0,1000}"

ENTITY = re.compile(b"&" + optional(_NUMBER_START) + rb"\w{1,32};?")

_ALT_OR_VALUE = rb"\s(?:alt|value)\s?=\s?" + ATTRIBUTE_VALUE
# <!--[if mso]>, but not <!--[if !mso]>.
_CONDITIONAL_COMMENT = rb"\[if [^!\]]{1,30}\]>(.{0,500})"

CAPTION = b"(?s)" + either(_ALT_OR_VALUE, _CONDITIONAL_COMMENT)
"""Text shown in place of an image, on a button, or by Outlook alone. Few pages need it compiled."""
