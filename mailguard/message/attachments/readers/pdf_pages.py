"""The text, links and QR codes of a PDF."""

import ctypes
from collections.abc import Iterator
from typing import Any

import pypdfium2
from pypdfium2 import raw

from mailguard.message.attachments.readers import Finding, Link
from mailguard.message.attachments.readers.images import codes_in
from mailguard.message.mime.unread import ProblemError

MAX_PAGES, MAX_DRAWN_PAGES = 20, 2
_DRAWN_SIDE = 1600


def read(data: bytes) -> Iterator[Finding]:
    try:
        document = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        raise ProblemError("encrypted" if error.err_code == raw.FPDF_ERR_PASSWORD else "unreadable") from None
    pages = [document[number] for number in range(min(len(document), MAX_PAGES))]
    for page in pages:
        yield from _links(document, page)
    yield "\n".join(page.get_textpage().get_text_bounded() for page in pages)
    # A code may be drawn with lines or put together from pieces, so the page is looked at as a whole.
    for page in pages[:MAX_DRAWN_PAGES]:
        yield from codes_in(page.render(scale=_DRAWN_SIDE / max(page.get_size()), grayscale=True).to_pil())


def _links(document: Any, page: Any) -> Iterator[Link]:
    position, link = ctypes.c_int(0), raw.FPDF_LINK()
    while raw.FPDFLink_Enumerate(page, ctypes.byref(position), ctypes.byref(link)):
        if action := raw.FPDFLink_GetAction(link):
            size = raw.FPDFAction_GetURIPath(document, action, None, 0)
            target = ctypes.create_string_buffer(size)
            raw.FPDFAction_GetURIPath(document, action, target, size)
            yield Link(target.value.decode(errors="replace"))
