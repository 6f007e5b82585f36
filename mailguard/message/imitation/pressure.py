"""Whether a message presses its reader to act, as nearly all imitations do.

Honest mail does so too, so this counts only beside a look-alike domain or a borrowed name.
"""

import re
from enum import IntEnum

from mailguard.message.headers.fields import decode_field
from mailguard.message.parsed import ParsedMessage

_READ_BYTES = 2500

_ASSET = (
    r"\b(?:account|mailbox|password|e-?mails?|inbox|storage|messages?|card|payment|subscription|membership"
    r"|wallet|access|parcel|package|shipment|delivery|apple id|domain|licen[cs]e|konto|passwort|zahlung|paket"
    r"|sendung|compte|colis|paiement|abonnement|cuenta|paquete|pago|conta|conto|pacco|rekening|pakket)"
)
_LOSS = (
    r"\b(?:suspen[ds]|(?:b?lock|limit|restrict|disabl|deactivat|terminat|delet|clos|compromis|declin)ed"
    r"|de-?activation|termination|expir|on hold|held|pending|undeliver|fail|unsuccessful|(?:is|almost) full"
    r"|quota|exceeded|could ?n.t be|could not be|gesperrt|eingeschränkt|abgelaufen|fehlgeschlagen|bloqu"
    r"|en attente|retenid|sospes|blocca|geblokkeerd)"
)
_PAYMENT_FRAUD = (
    r"\b(?:new|updated?|changed?|different)\b.{0,30}\b(?:bank(?:ing)? (?:details|account|information)"
    r"|account details|payment details|iban|direct deposit)|\bbank(?:ing)?(?: details| account)? ha(?:ve"
    r"|s) changed"
    r"|\bchanged (?:our )?banks?\b|\bgift ?cards?\b.{0,200}\bcodes?\b|\b(?:buy|purchase|get"
    r"|need)\b.{0,40}\bgift ?cards"
    r"|\burgent(?:ly)?\b.{0,60}\b(?:wire|transfer|payment)\b|\b(?:wire|transfer)\b.{0,60}\b(?:urgent|today"
    r"|asap)"
    r"|neue bankverbindung|nouveau rib"
)
_OF_MONEY = ("bank", " details", "iban", "deposit", "gift", "urgent", "wire", "transfer", " rib")
"""Only for speed: each way to match `_PAYMENT_FRAUD` has one of these."""
_THREAT = (
    rf"{_ASSET}[^.!?]{{0,50}}{_LOSS}|\b(?:pending|held|undelivered|blocked|failed|expired"
    r"|missed) (?:\w+ )?{_ASSET}"
    rf"|{_PAYMENT_FRAUD}"
    r"|\b(?:verify|(?:re-?)?validate|re-?activate|unlock|restore|update|confirm|keep) (?:your|the same"
    r"|my) (?:\w+ )?"
    r"(?:account|mailbox|identity|password|payment|billing|card|wallet|details|information|credentials)"
    r"|\b(?:unusual|suspicious|unauthori[sz]ed) (?:\w+ )?(?:activity|sign|log|access|transaction)"
    r"|\b(?:customs|redelivery|shipping) (?:fee|charge|dut)|\btax (?:refund|rebate)|\b(?:recovery"
    r"|seed) phrase"
    r"|\b(?:unable to|could not|couldn.t) (?:deliver|process|verify)"
    r"|(?:アカウント|カード|利用|支払|情報).{0,25}(?:停止|制限|ロック|更新|確認)|不正|異常|本人確認|再配達"
    r"|(?:账户|帐户|账号|帐号|邮箱|密码).{0,15}(?:异常|冻结|过期|停用|升级|验证|已满)"
)
_REQUEST = (
    r"\b(?:sign[ -]?in|log[ -]?(?:in|on)|password|verif|confirm|action required|urgent|immediately"
    r"|click (?:here|below|the)"
    r"|within \d+ hours|invoice|payment|refund|overdue|remittance|payroll|payslip|charged|renew|claim"
    r"|you(?:.ve| have) won"
    r"|winner|prize|shared|document|signature|voice ?(?:mail|message)|shipment|parcel|package"
    r"|are you (?:available|at your desk)"
    r"|rechnung|bestätig|anmeld|facture|factura|fattura|fatura|vérifi|rembours|reembolso)"
    r"|ログイン|確認|重要|緊急|登录|验证|发票"
)


class Pressure(IntEnum):
    """Each value is its points."""

    NONE = 0
    REQUEST = 1
    """To sign in, pay, or open something."""
    THREAT = 2
    """Something will be lost, or money is to go somewhere new."""


def pressure_in(message: ParsedMessage) -> Pressure:
    text = _opening(message)
    if re.search(_THREAT, text):
        return Pressure.THREAT
    return Pressure.REQUEST if re.search(_REQUEST, text) else Pressure.NONE


def diverts_money(message: ParsedMessage) -> bool:
    text = _opening(message)
    return any(word in text for word in _OF_MONEY) and bool(re.search(_PAYMENT_FRAUD, text))


def _opening(message: ParsedMessage) -> str:
    subject = decode_field(message.named.get(b"subject", b"")[:1000])
    texts = [b" ".join(text[: 8 * _READ_BYTES].split())[:_READ_BYTES] for text in message.texts[:2]]
    return b". ".join([subject, *texts]).decode(errors="replace").lower()
