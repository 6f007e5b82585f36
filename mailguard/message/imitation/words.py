"""The words that imitators put around a name, in a domain or in a display name."""

from collections.abc import Iterator
from typing import NamedTuple


def words_in(text: str) -> frozenset[str]:
    return frozenset(text.split())


# No firm is named for these.
SIGNING_IN = words_in("""
    login logon signin signon sso auth mfa verify verification verified validate validation secure unlock
    password reset recovery confirm suspended redelivery reschedule refund refunds webmail owa id
""")
HELPDESK = words_in("""
    it ict helpdesk servicedesk admin administrator administration sysadmin postmaster webmaster
    webmail mailbox server tech technical
""")
ACCOUNT_ROLES = SIGNING_IN | words_in("support help security account billing alert alerts update updates")
"""A namesake may be Norton Finance or Zoom Delivery, but is seldom one of these."""
ROLES = (ACCOUNT_ROLES | HELPDESK) | words_in("""
    desk accounts accounting bill invoice invoices pay payment payments payroll payable payables receivable
    finance hr human resources benefits ceo cfo director management notice portal access protection fraud
    safety resolution renewal subscription delivery parcel package shipment shipping tracking track customs
    tax wallet rewards docs document documents files share sign voicemail sicherheit konto kundenservice
    kundendienst paket securite compte colis livraison seguridad cuenta soporte sicurezza suporte
    klantenservice サポート セキュリティ カスタマー アカウント 客服 安全 管理员
""")
FIRMS = words_in("""
    inc ltd limited llc llp plc corp corporation co company group holding holdings gmbh ag sa bv pty intl
    international global hq office bank banking card cards express uk us usa eu de fr jp cn ca au com net org
    株式会社 カード 銀行 会社 集团
""")
MAILING = words_in("""
    mail email emails mailer mailing e news newsletter info notification notifications notify message
    messages communication communications noreply
""")
_OTHERS = words_in("""
    no reply service services customer customers client care team staff dept department center centre online
    web www app apps my the and of official cloud system systems member members membership order orders store
    サービス センター お知らせ からのお知らせ 事務局 会員 公式 通知 中心 官方 团队 邮箱
""")
_ALL = ROLES | FIRMS | MAILING | _OTHERS
_LENGTHS = range(max(map(len, _ALL)), 1, -1)
_STARTS, _ENDS = {word[:2] for word in _ALL}, {word[-2:] for word in _ALL}
_MAX_WORDS, _MAX_JOINED = 12, 3
_MIN_BESIDE_TWO_LETTERS = 5


class Core(NamedTuple):
    """A stretch that may be somebody's name, and what stands around it."""

    text: str
    added: frozenset[str]
    has_other_words: bool
    """Words of its own, as in harbourline-dental."""


def is_added_word(word: str) -> bool:
    return word in _ALL or word.isdigit()


def cores_of(words: list[str], needs_role: bool = True) -> Iterator[Core]:
    """With `needs_role`, a name among other words counts only beside a role, such as `support`."""
    pieces = pieces_of(words)
    own = [at for at, piece in enumerate(pieces) if not is_added_word(piece)]
    for start in range(len(pieces)):
        for end in range(len(pieces), start, -1):
            has_other_words = bool(own) and (own[0] < start or own[-1] >= end)
            added = frozenset(pieces[:start] + pieces[end:])
            if not (has_other_words and needs_role) or not added.isdisjoint(ROLES):
                yield Core("".join(pieces[start:end]), added, has_other_words)


def pieces_of(words: list[str]) -> list[str]:
    return [piece for word in words[:_MAX_WORDS] for piece in _parted(word)]


def _parted(word: str) -> list[str]:
    """securepaypallogin is secure, pay, pal and login."""
    before: list[str] = []
    after: list[str] = []
    if (stem := word.rstrip("0123456789")) and stem != word:
        word, after = stem, [word[len(stem) :]]
    while word[-2:] in _ENDS and len(after) < _MAX_JOINED and (size := _joined(word, at_end=True)):
        word, after = word[:-size], [word[-size:], *after]
    while word[:2] in _STARTS and len(before) < _MAX_JOINED and (size := _joined(word, at_end=False)):
        word, before = word[size:], [*before, word[:size]]
    return [*before, word, *after]


def _joined(word: str, at_end: bool) -> int:
    """The length of the added word at one end. Two letters are there by chance too often in short words."""
    for size in _LENGTHS if word not in _ALL else ():
        if size < len(word) and (word[-size:] if at_end else word[:size]) in _ALL:
            return (
                size if size > 2 or len(word) - size >= _MIN_BESIDE_TWO_LETTERS or not word.isascii() else 0
            )
    return 0
