"""The frame that shows an HTML part of a held message, sanitised in a process of its own."""

import contextlib
import json
import subprocess
import sys
import threading
from html import escape

from flask import Response, abort, g, request

from mailguard.languages.reader import Reader
from mailguard.message.html.page import read_html

_SANITISER_SECONDS = 20
_SANITISERS = threading.BoundedSemaphore(2)
_FRAME_POLICY = (
    "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; "
    "base-uri 'none'; frame-ancestors 'self'"
)
_FRAME_START = (
    '<!doctype html><meta charset="utf-8"><style>html{background:#fff;color:#000}'
    "body{margin:12px;font:15px/1.45 system-ui,sans-serif;overflow-wrap:break-word}"
    "a{color:#1d55b8;text-decoration:underline}img,table{max-width:100%}pre{white-space:pre-wrap}"
    # On a phone, the widths that the mail asks for give way, so that none of it is out of sight.
    "@media(max-width:500px){body{overflow-wrap:anywhere}table,td,th{width:auto!important}"
    "body *{box-sizing:border-box;min-width:0!important;max-width:100%!important}"
    "body :not(pre){text-wrap:wrap!important}img{height:auto!important}}</style>"
)


def frame(pages: dict[int, bytes], pictures: dict[str, str]) -> Response:
    """The answer to a request for the HTML part that `?section=` names."""
    page = pages.get(request.args.get("section", -1, int)) or abort(404, "The message has no such part.")
    body = _sanitised(page, pictures)
    if body is None:
        words = escape(read_html(page).visible.decode(errors="replace"))
        reader = g.get("reader") or Reader()
        excuse = escape(reader.gettext("This part is too tangled to lay out, so here is its text."))
        body = f"<p><b>{excuse}</b></p><pre>{words}</pre>"
    headers = {"Content-Security-Policy": _FRAME_POLICY, "Referrer-Policy": "no-referrer"}
    return Response(_FRAME_START + body, headers=headers, mimetype="text/html")


def _sanitised(page: bytes, pictures: dict[str, str]) -> str | None:
    """None if it is past the sanitiser's limits."""
    command = [sys.executable, "-P", "-m", "mailguard.console.web.sanitiser"]
    sent = json.dumps([page.decode(errors="replace"), pictures]).encode()
    with _SANITISERS, contextlib.suppress(subprocess.SubprocessError):
        done = subprocess.run(
            command, input=sent, capture_output=True, check=True, timeout=_SANITISER_SECONDS
        )
        return done.stdout.decode()
    return None
