"""Our headers on a message's bytes, without a pipeline."""

from mailguard.message.headers.authresults import UNEDITED
from mailguard.message.headers.header import Header
from mailguard.message.headers.marking import edits_for


def mark(raw, decision, mail_id, subject_tag="", trace=b"", results=UNEDITED):
    return edits_for(Header(raw), decision, mail_id, subject_tag, results).apply(trace)


def verdict_fields(raw, decision, mail_id):
    return edits_for(Header(raw), decision, mail_id).added
