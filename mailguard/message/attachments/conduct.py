"""Whether a file is a page that acts, or a program that poses as a document."""

import re

from mailguard.message.attachments.attachment import Conduct, saved_name
from mailguard.message.attachments.formats import Format
from mailguard.message.mime.charsets import to_utf8
from mailguard.message.mime.media import HTML

_DOCUMENT = (
    r"pdf|do[ct][xm]?|xls[xm]?|pp[ts]x?|od[tsp]|rtf|txt|csv"
    r"|jpe?g|png|gif|bmp|tiff?|heic|webp|mp[34g]|m4a|wav|avi|mov"
)
_PROGRAM = (
    r"exe|com|scr|pif|bat|cmd|cpl|msi|msc|hta|jse?|vb[se]|ws[fh]|ps1|jar|lnk|url|scf|reg|chm|xll"
    r"|desktop|command"
)
_PAGE = r"[sxd]?html?|xht|svgz?|hta"
_GAP = r"\s_\u2800\u3164\u200b-\u200f"
_RIGHT_TO_LEFT = "\u202e"

_IS_DOCUMENT, _IS_PROGRAM, _IS_PAGE = (re.compile(kind).fullmatch for kind in (_DOCUMENT, _PROGRAM, _PAGE))
# Libraries are named like jquery.csv.js, and sites like www.pdf.com.
_DOUBLE_ENDING = re.compile(rf"(?<!www)[.\u2024](?!csv\.js\Z)(?:{_DOCUMENT}|zip|rar)[.{_GAP}]*\.\w+\Z")
_PUSHED_OUT_OF_SIGHT = re.compile(rf"[{_GAP}]{{8}}\.\w+[. ]*\Z")
_RENAMED_OPENLY = re.compile(rf"\.(?:{_PROGRAM}|dll)\.txt\Z")
_PROGRAM_FORMATS = frozenset(("exe", "elf", "lnk", "chm", "msi", "jar", "apk"))
_DOCUMENT_TYPES = (b"application/pdf", b"application/msword", b"image/", b"audio/", b"video/")
_MARKUP = re.compile(rb"(?is)\s*+(?=<).*?<(?:html|body|script|svg|form|meta|iframe)\b")
_START_BYTES = 8192


def conduct_of(
    name: str, format: Format, data: bytes, read_as: int, declared: bytes = b"", is_member: bool = False
) -> Conduct:
    """`name` is as its sender wrote it. Of a file that is no page, `data` need not be given."""
    saved, ending = saved_name(name).lower(), _ending(name)
    is_masked = _RIGHT_TO_LEFT in name or bool(_PUSHED_OUT_OF_SIGHT.search(name[-300:]))
    has_two_endings = bool(_DOUBLE_ENDING.search(saved))
    is_program = not _PROGRAM_FORMATS.isdisjoint(format.extensions)
    if _IS_PROGRAM(ending):
        if is_masked or has_two_endings or (is_program and declared.startswith(_DOCUMENT_TYPES)):
            return Conduct("disguised-program")
    elif is_program and _IS_DOCUMENT(ending) and not _RENAMED_OPENLY.search(saved):
        return Conduct("disguised-program")
    if not is_page(name, data, read_as):
        return Conduct()
    from mailguard.message.attachments.active_pages import examine_page

    # Programs that export a table or a text as a page call it .xls or .doc, so only other names are a pose.
    is_posing = is_masked or ".pdf." in saved or ending == "pdf"
    return examine_page(data, is_posing, is_member)


def is_page(name: str, data: bytes, read_as: int) -> bool:
    """Whether a browser may get to open it. Markup in a .txt, a patch or a template is only read."""
    ending = _ending(name)
    if read_as == HTML or _IS_PAGE(ending):
        return True
    may_pose = not ending or (_IS_DOCUMENT(ending) and ending not in ("txt", "csv"))
    return bool(may_pose and b"<" in data[:_START_BYTES] and _MARKUP.match(to_utf8(data[:_START_BYTES])))


def _ending(name: str) -> str:
    _, dot, ending = saved_name(name).lower().rpartition(".")
    return ending if dot else ""
