"""Whether a message presses its reader to act, as nearly all imitations do.

Honest mail does so too, so this counts only beside a look-alike domain or a borrowed name.
"""

import re
from enum import IntEnum

from mailguard.message.checks import fraud
from mailguard.message.headers.fields import decode_field
from mailguard.message.parsed import ParsedMessage

_READ_BYTES = 2500

# In these verbose patterns, \s is the one space between words.
_ASSET = r"""\b(?:
    account|mailbox|password|e-?mails?|inbox|storage|messages?|card|payment|subscription|membership|wallet
    |access|parcel|package|shipment|delivery|apple\sid|domain|licen[cs]e|konto|passwort|zahlung|paket|sendung
    |compte|colis|paiement|abonnement|cuenta|paquete|pago|conta|conto|pacco|rekening|pakket)\b"""
_LOSS = r"""\b(?:
    suspen[ds]|(?:b?lock|limit|restrict|disabl|deactivat|terminat|delet|clos|compromis|declin)ed
    |de-?activation|termination|expir|on\shold|held|pending|undeliver|fail|unsuccessful|(?:is|almost)\sfull
    |quota|exceeded|could\s?n.t\sbe|gesperrt|eingeschränkt|abgelaufen|fehlgeschlagen|bloqu|en\sattente
    |retenid|sospes|blocca|geblokkeerd)"""
_HURRIED_PAYMENT = r"""
    \b(?:urgent(?:ly)?|favou?r)\b.{0,60}\b(?:wire|transfer|payment)\b
    |\b(?:wire|bank\stransfer|payment\smade)\b.{0,60}\b(?:urgent|today|asap)
    |\bpay\w*\s(?:\w+\s){0,2}(?:in)?to\s(?:the|this|our)\s(?:new|other|alternat\w+|account\sbelow)"""
_THREAT = rf"""
    {_ASSET}(?:[^.!?]|\.\w){{0,50}}{_LOSS}
    |\b(?:pending|held|undelivered|blocked|failed|expired|missed)\s(?:\w+\s)?{_ASSET}
    |\b(?:verify|(?:re-?)?validate|re-?activate|unlock|restore|update|keep)\s(?:your|my|the\ssame)\s
        (?:\w+\s)?(?:account|mailbox|identity|password|payment|billing|card|wallet|details|information)
    |\bconfirm\syour\s(?:identity|password)
    |\b(?:unusual|suspicious|unauthori[sz]ed)\s(?:\w+\s)?(?:activity|sign|log|access|transaction)
    |\b(?:customs|redelivery)\s(?:fee|charge|dut)|\btax\s(?:refund|rebate)|\b(?:recovery|seed)\sphrase
    |\b(?:unable\sto|could\s?n.t)\s(?:deliver|process|verify)
    |(?:アカウント|カード|利用|支払|情報).{{0,25}}(?:停止|制限|ロック|更新|確認)|不正|異常|本人確認|再配達
    |(?:账户|帐户|账号|帐号|邮箱|密码).{{0,15}}(?:异常|冻结|过期|停用|升级|验证|已满)"""
_REQUEST = r"""\b(?:
    sign[\s-]?in|log[\s-]?(?:in|on)|password|mfa|2fa|verif|confirm|action\srequired|urgent|immediately
    |click\s(?:here|below|the)|within\s\d+\shours|invoice|payment|refund|overdue|remittance|payroll|payslip
    |charged|renew|claim|you(?:.ve|\shave)\swon|winner|prize|shared|document|signature
    |voice\s?(?:mail|message)|shipment|parcel|package|are\syou\s(?:available|at\syour\sdesk)
    |rechnung|bestätig|anmeld|factur[ae]|fatt?ura|salary|bonus|vérifi|rembours|reembolso)|ログイン|確認|重要|緊急|登录|验证|发票"""
_OF_A_MAILBOX = ("mailbox", "password", "mail account", "inbox", "messages", "mails", "quota", "your account")


class Pressure(IntEnum):
    """Each value is its points."""

    NONE = 0
    REQUEST = 1
    """To sign in, pay, or open something."""
    THREAT = 2
    """Something will be lost, or money is to go somewhere new."""


def pressure_in(message: ParsedMessage) -> Pressure:
    text = opening_of(message)
    if re.search(_THREAT, text, re.VERBOSE) or diverts_money(message):
        return Pressure.THREAT
    return Pressure.REQUEST if re.search(_REQUEST, text, re.VERBOSE) else Pressure.NONE


def diverts_money(message: ParsedMessage) -> bool:
    return bool(fraud.check(message) or re.search(_HURRIED_PAYMENT, opening_of(message), re.VERBOSE))


def is_about_a_mailbox(message: ParsedMessage) -> bool:
    text = opening_of(message)
    return any(word in text for word in _OF_A_MAILBOX)


def opening_of(message: ParsedMessage) -> str:
    """The subject and the start of the text, in lower case."""
    subject = decode_field(message.named.get(b"subject", b"")[:1000])
    texts = [b" ".join(text[: 8 * _READ_BYTES].split())[:_READ_BYTES] for text in message.texts[:2]]
    return b". ".join([subject, *texts]).decode(errors="replace").lower()
