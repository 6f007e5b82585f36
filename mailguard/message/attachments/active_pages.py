"""What an attached page or SVG would do if it were opened. Nothing is run.

Reports and saved pages have scripts and login boxes too, but they have something to read. A page that is sent
to deceive is little but its form or its script.
"""

import re
from html import unescape
from urllib.parse import urlsplit

from mailguard.message.attachments.attachment import Act, Conduct
from mailguard.message.html.markup import attributes_of
from mailguard.message.html.page import read_html, tags_in
from mailguard.message.mime.charsets import to_utf8

_BLANK_BYTES, _ARTICLE_BYTES, _ARTICLE_LINKS = 150, 1000, 5
_END_BYTES = 1024 * 1024
"""So much is read at each end of a larger page, whose middle is a library or its cargo."""
_STYLE_EFFORT, _MAX_TAGS = 100_000, 5000
_LIBRARY_FUNCTIONS, _LOADER_BYTES, _DIAGRAM_LABELS, _SEALED_BYTES = 30, 400, 10, 200

# All of these are for text in lower case.
_MAY_ACT = re.compile(rb"script|<(?:input|iframe|frame|embed|object)\b|refresh|&#|[\s\"'/]on[a-z]{3,30}\s*=")
_NAMESPACE = re.compile(rb"(</?)[\w-]{1,30}:(?=script|input|form|iframe|meta)")
_OF_INTEREST = frozenset((b"script", b"input", b"form", b"meta", b"iframe", b"frame", b"embed", b"object"))
_HANDLER = re.compile(rb"""[\s"'/]on([a-z]{3,30})\s*+=\s*+("[^"]*+|'[^']*+|[^\s>]++)""")
_SCRIPT_URL = re.compile(rb"""=\s*+["']?\s*+javascript:(?!\s*+(?:void|[;"']))([^>]*+)""")
_NOT_CODE = re.compile(rb"json|template|text/(?:plain|html|x-)|math/")
_ABSOLUTE = re.compile(rb"\s*+(?:https?:|[/\\]{2}|data:|javascript:)")
_ASKS_SECRET = re.compile(rb"passw|passcode|\bpwd\b|kennwort|mot de passe|contrase|senha|wachtwoord")
_MADE_PASSWORD = re.compile(rb"""<input[^<>]{0,300}type\s*=\s*\\?["']?password|\.type\s*=\s*["']password""")
_LEAVES = re.compile(
    rb"""(?:(?<!var )(?<!let )(?<!const )\blocation(?:["']\])?(?:\.href|\[["']href["']\])?\s*+=(?!=)"""
    rb"|\blocation\s*+\.\s*+(?:replace|assign)\s*+\(|\bwindow\.open\s*+\()"
    # Not to another file of the same report, or out of a frame.
    rb"""(?!\s*+(?:["'][#?]|["'][\w./-]{1,99}\.html?\b|(?:self|window|document)\.location|location\b))"""
)
_UNCONDITIONAL = re.compile(rb"\A(?!.*\b(?:if|function)\b)", re.DOTALL)
_OBFUSCATED = re.compile(rb"_0x[0-9a-f]{3}|(?:\\x[0-9a-f]{2}){12}|(?:%[0-7][0-9a-f]){30}|!\+\[\]\+!")
_DECODES = re.compile(rb"\batob\b|\bunescape\s*\(|fromcharcode|\bcryptojs\b")
_RUNS_TEXT = re.compile(rb"\beval\s*\(|new function\s*\(|document\.write|innerhtml|\.src\s*=|\bblob\s*\(")
_WRITES_HIDDEN = re.compile(
    rb"(?:\beval|\.write)\s*\(\s*(?:window\.)?(?:atob\b|decodeuri|function\s*\(p,a,c)"
)
_SENDS = re.compile(rb"\bfetch\s*\(|xmlhttprequest|sendbeacon|\$\.(?:ajax|post)|websocket|\.src\s*=")
_SAVES = re.compile(rb"""\.download\s*=|["']download["']|\sdownload\s*=|mssave|\bsaveas\s*\(""")
_CARGO = re.compile(
    rb"""\batob\b|uint8array|data:application/|\w\.(?:exe|zip|iso|img|js|vbs|hta|lnk)["']\s*[;)]"""
)
_DATA_LINK = re.compile(rb"""href\s*=\s*["']?data:application/""")
_DRAWS = re.compile(rb"plot|chart|vega|mermaid|\bd3\.")
_SAVED_FROM = re.compile(rb"saved from url=\(\d+\)(\S{1,300})")


class _Markup:
    """The parts of a page that can act."""

    def __init__(self, source: bytes) -> None:
        self.scripts: list[bytes] = []
        """The code that runs unasked."""
        self.clicks: list[bytes] = []
        self.form_targets: list[bytes] = []
        self.loads_script = self.has_password = self.refreshes = self.has_frame = False
        self.hidden_bytes, tags_left = 0, _MAX_TAGS
        for _, names, rests in tags_in(source):
            others = []
            for name, rest in zip(names, rests, strict=True):
                if name in _OF_INTEREST and (tags_left := tags_left - 1) > 0:
                    self._take(name, rest)
                if name not in (b"script", b"style", b"!--"):
                    others.append(rest)
            self._take_handlers(_plain(b" ".join(others)))

    def _take(self, name: bytes, rest: bytes) -> None:
        tag, _, code = rest.partition(b">") if name == b"script" else (rest, b"", b"")
        given = {key: _plain(value) for key, value in attributes_of(tag).items()}
        address = b"".join([given.get(key, b"") for key in (b"src", b"href", b"xlink:href", b"data")])
        kind = given.get(b"type", b"").strip()
        if name == b"script" and not _NOT_CODE.search(kind):
            self.loads_script |= bool(_ABSOLUTE.match(address))
            if not address and (code := code.removesuffix(b"</script>").strip()):
                self.scripts.append(_plain(code))
        elif name == b"input" and kind == b"hidden":
            self.hidden_bytes += len(given.get(b"value", b""))
        elif name == b"input" and kind in (b"", b"text", b"password"):
            label = b" ".join([given.get(key, b"") for key in (b"type", b"name", b"placeholder")])
            self.has_password |= bool(_ASKS_SECRET.search(label))
        elif name == b"form" and _ABSOLUTE.match(target := given.get(b"action", b"")):
            self.form_targets.append(target)
        elif name == b"meta" and given.get(b"http-equiv", b"").strip() == b"refresh":
            target = given.get(b"content", b"").lstrip(b"0123456789.;, ").removeprefix(b"url")
            self.refreshes |= bool(_ABSOLUTE.match(target.lstrip(b"= '\"")))
        elif name in (b"iframe", b"frame", b"embed", b"object"):
            is_page = _ABSOLUTE.match(address) and not address.startswith(
                (b"data:image", b"data:application/pdf")
            )
            self.has_frame |= bool(is_page) or b"<script" in given.get(b"srcdoc", b"")

    def _take_handlers(self, attributes: bytes) -> None:
        self.clicks += _SCRIPT_URL.findall(attributes)[:_MAX_TAGS]
        for event, code in _HANDLER.findall(attributes)[:_MAX_TAGS]:
            (self.clicks if event in (b"click", b"change") else self.scripts).append(code)


def examine_page(data: bytes, is_posing: bool, is_member: bool) -> Conduct:
    """`is_posing` says that it is named like a document, and `is_member` that it came in an archive."""
    if len(data) > 2 * _END_BYTES:
        data = data[:_END_BYTES] + data[-_END_BYTES:]
    source = to_utf8(data).lower()
    if not _MAY_ACT.search(source):
        return Conduct()
    markup = _Markup(source := _NAMESPACE.sub(rb"\1", source))
    has_code = markup.scripts or markup.clicks or markup.loads_script
    if not (has_code or markup.has_password or markup.refreshes or markup.has_frame):
        return Conduct()
    # A page that poses as something else gets no credit for its text.
    text_bytes = 0 if is_posing else len(b"".join(read_html(source, _STYLE_EFFORT).visible.split()))
    if _asks_password(markup, source, text_bytes, is_member):
        act: Act = "password-page"
    elif is_posing or _runs_script(markup, source, text_bytes):
        act = "script-page"
    else:
        return Conduct("active")
    # Secure mail carries the encrypted message in its form, for one server to open.
    hosts = set(map(_host, markup.form_targets))
    return Conduct(act, hosts.pop() if len(hosts) == 1 and markup.hidden_bytes >= _SEALED_BYTES else "")


def _asks_password(markup: _Markup, source: bytes, text_bytes: int, is_member: bool) -> bool:
    code = b"\n".join(_own(markup.scripts + markup.clicks))
    if not (markup.has_password or _MADE_PASSWORD.search(code)):
        return False
    if text_bytes >= _ARTICLE_BYTES and source.count(b"<a ") >= _ARTICLE_LINKS:
        return False
    saved = _SAVED_FROM.search(source, 0, 1000)
    if saved and text_bytes >= _BLANK_BYTES and not _SENDS.search(code):
        return any(_host(target) != _host(saved[1]) for target in markup.form_targets)
    if markup.form_targets or (_SENDS.search(code) and (b"//" in code or _DECODES.search(code))):
        return True
    # The password goes nowhere: it unlocks the page itself, or the page is a template of some program.
    return not (is_member or b"decrypt" in code or b"{{" in source or b"{%" in source)


def _runs_script(markup: _Markup, source: bytes, text_bytes: int) -> bool:
    unasked = _own(markup.scripts)
    code = b"\n".join(unasked + markup.clicks)
    if (_SAVES.search(code) and _CARGO.search(code)) or (b".click(" in code and _DATA_LINK.search(source)):
        return True
    if _WRITES_HIDDEN.search(code) or any(
        _LEAVES.search(own) and _UNCONDITIONAL.match(own) for own in unasked
    ):
        return True
    if text_bytes >= _ARTICLE_BYTES:
        return markup.refreshes and b"<noscript" not in source
    if markup.refreshes or _OBFUSCATED.search(code) or any(map(_LEAVES.search, unasked)):
        return True
    if _DECODES.search(code) and (_RUNS_TEXT.search(code) or _LEAVES.search(code)):
        return True
    if b"<svg" in source[:2000] and b"<html" not in source[:2000] and b"<body" not in source:
        # Only a diagram, such as a flame graph, has a use for scripts.
        has_code = markup.scripts or markup.clicks or markup.loads_script or markup.has_frame
        return bool(has_code) and source.count(b"<text") < _DIAGRAM_LABELS
    # A chart is blank too until it is drawn, but it brings its data.
    is_blank = text_bytes < _BLANK_BYTES and b"<table" not in source and b"<canvas" not in source
    runs = markup.loads_script or markup.has_frame or (markup.scripts and not markup.has_password)
    return (
        is_blank and bool(runs) and sum(map(len, markup.scripts)) < _LOADER_BYTES and not _DRAWS.search(code)
    )


def _own(scripts: list[bytes]) -> list[bytes]:
    """Without libraries, which reports carry whole, and in which every kind of call occurs."""
    return [
        code
        for code in scripts
        if code.count(b"function") + code.count(b"=>") < _LIBRARY_FUNCTIONS or code.count(b"_0x") > 20
    ]


def _plain(text: bytes) -> bytes:
    return unescape(text.decode(errors="replace")).lower().encode() if b"&" in text else text


def _host(url: bytes) -> str:
    try:
        return urlsplit(url.strip().replace(b"\\", b"/").decode(errors="replace")).hostname or ""
    except ValueError:
        return ""
