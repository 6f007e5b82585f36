"""The tags that filters put in front of a subject."""

import re

# [SPAM], {Spam?}, *** SPAM *** and the like. Each filter on the way may have added one.
_OPENING = rb"[\[{*]+ ?"
_CLOSING = rb"[\]}* ]*[\]}*]"
_SPAM_TAG = re.compile(rb"(?:\s*%bspam\??%b){1,20}" % (_OPENING, _CLOSING), re.IGNORECASE)


def without_tag(subject: bytes, subject_tag: str) -> bytes:
    """A subject as it was before we, or another filter, marked it as spam."""
    subject = subject.lstrip().removeprefix(subject_tag.strip().encode()).lstrip()
    return subject[tag.end() :].lstrip() if (tag := _SPAM_TAG.match(subject)) else subject
