"""The domains at which anybody can have a mailbox."""

import re

# These have a domain in most countries.
_IN_MANY_COUNTRIES = re.compile(
    r"(?:outlook|hotmail|live|yahoo|aol|gmx|yandex)\.(?:com|net|(?:com?\.)?[a-z]{2})"
)
_LISTED = """
gmail.com googlemail.com msn.com ymail.com rocketmail.com aim.com icloud.com me.com mac.com proton.me pm.me
protonmail.com protonmail.ch zoho.com zohomail.com zohomail.eu fastmail.com fastmail.fm tuta.com tuta.io
tutanota.com tutanota.de mail.com email.com usa.com post.com consultant.com accountant.com europe.com
financier.com dr.com myself.com comcast.net verizon.net att.net btinternet.com web.de t-online.de freenet.de
mail.de posteo.de bluewin.ch orange.fr wanadoo.fr free.fr laposte.net sfr.fr libero.it virgilio.it email.it
seznam.cz email.cz centrum.cz wp.pl o2.pl onet.pl interia.pl mail.ee inbox.lv mail.ru inbox.ru bk.ru list.ru
rambler.ru ya.ru ukr.net abv.bg uol.com.br bol.com.br rediffmail.com qq.com foxmail.com 163.com 126.com
yeah.net sina.com sina.cn sohu.com aliyun.com naver.com daum.net hanmail.net
"""
_OTHERS = frozenset(_LISTED.split())


def is_free_mail(domain: str) -> bool:
    return domain in _OTHERS or bool(_IN_MANY_COUNTRIES.fullmatch(domain))
