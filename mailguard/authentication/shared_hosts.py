"""The best known hosts at which anybody can have an account."""

import re

# A head start only: `store/standing.py` tells a shared domain by its lessons.
_SHARED_HOSTS = (
    r"(?:.+\.)?(?:gmail|googlemail|google|outlook|hotmail|live|msn|microsoft|yahoo|ymail|aol|icloud|me|mac|gmx"
    r"|web|mail|proton|protonmail|pm|zoho|yandex|qq|163|126|naver|fastmail|tuta|tutanota|t-online|orange"
    r"|comcast|amazonses|sendgrid|mailgun|mandrillapp|mcsv|mcdlv|rsgsv|sparkpostmail|mailjet|mtasv)"
    r"(?:\.com?)?\.[a-z]+"
)


def is_shared_host(domain: str) -> bool:
    return bool(re.fullmatch(_SHARED_HOSTS, domain))
