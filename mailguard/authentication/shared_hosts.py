"""Addresses that name no one sender: hosts where anybody can have an account, and services' robots."""

import re

from mailguard.core.addresses import without_detail
from mailguard.core.free_mail import is_free_mail

# A head start only: `store/standing.py` tells a shared domain by its lessons.
_SERVICES = (
    r"(?:google|microsoft|amazonses|sendgrid|mailgun|mandrillapp|mcsv|mcdlv|rsgsv|sparkpostmail|mailjet|mtasv)"
    r"(?:\.com?)?\.[a-z]+"
)
_ROLE = re.compile(
    r"(notif(?:y|ications?)|(?:no-?)?reply|(?:thread|issue|ticket|comment|message|update|alert)s?)[-_.=]"
)
_WORD = re.compile(r"[a-z0-9]+")
_NUMBERED = re.compile(r"([a-z]+)[0-9]+")
_HEX = re.compile(r"[0-9a-f]{4,}")


def is_shared_host(domain: str) -> bool:
    labels = domain.split(".")
    parents = ".".join(labels[-2:]), ".".join(labels[-3:])
    return any(is_free_mail(parent) or re.fullmatch(_SERVICES, parent) for parent in parents)


def address_pattern(author: str, display_name: str) -> str:
    """The address with # for each number or id, as a service may write each thread from another address.

    A person's address is left whole, or whoever opened a similar account at their host would share it.
    """
    local, _, domain = (address := without_detail(author)).rpartition("@")
    names = re.findall(r"[a-z]{3,}", display_name.casefold())
    if is_shared_host(domain):
        return address
    if role := _ROLE.match(local):
        return f"{role[0]}#@{domain}"
    if any(name in local for name in names):
        return address
    return f"{_WORD.sub(_without_id, local)}@{domain}"


def _without_id(word: re.Match[str]) -> str:
    if word[0].isalpha():
        return word[0]
    numbered = _NUMBERED.fullmatch(word[0])
    return f"{numbered[1]}#" if numbered and not _HEX.fullmatch(word[0]) else "#"
