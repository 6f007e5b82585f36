"""Lessons are refreshed only if a change to the tokens comes with a new version of the features."""

import hashlib

from mailguard.learning.training.intake import Material
from mailguard.message.features.tokens import Scan
from mailguard.message.features.version import FEATURES
from tests.support.site import Site

FINGERPRINTS = {2: "3e062a7fb9a0047b", 3: "fc3660e56d3d1378", 4: "c59790abf6912fb4", 5: "22ec836be8bfffe8"}
"""Add one for each new version. Never change one."""

HEAD = """\
X-Mailguard: spam; score=1
Authentication-Results: mx.test; spf=pass smtp.mailfrom=shop.example; dkim=fail header.d=x.example
Received: from localhost (localhost [127.0.0.1]) by mx.test with LMTP; Tue, 1 Dec 2026 10:00:02 +0000
Received: from out.shop.example (out.shop.example [192.0.2.1]) by mx.test; Tue, 1 Dec 2026 10:00:01 +0000
DKIM-Signature: v=1; a=rsa-sha256; d=x.example; s=mail; h=from:subject; bh=AAAA; b=AAAA
From: =?utf-8?q?Zo=C3=AB?= <zoe+news@shop.example>
To: Ann <ann@ours.example>, bob@ours.example
Reply-To: offers@other.example
Date: Tue, 1 Dec 2026 10:00:00 +0000
Message-ID: <1234.abcd@shop.example>
Subject: [SPAM] Re: FREE =?iso-8859-1?q?Gr=FC=DFe?= for $19.99!
List-Id: News <news.shop.example>
List-Help: <mailto:help@shop.example>
X-Mailer: Mailer 5.0
X-Spam-Status: Yes
"""
TEXT = (
    "Dear Ann, it's 50% OFF: v1agra, ＦＲＥＥ, Сasino, 免费发票, สวัสดี, 🎁. Call +1 555 0100.\n> Quoted\n"
    "https://www.xn--mller-kva.example/a%20b?id=a1b2c3d4e5f6a7b8c9d0e1f2a3b4c5d6e7 zoe@shop.example\n"
)
HTML = (
    '<style>.x{display:none}</style><p class="x">hidden</p><b>B</b>uy&nbsp;n&#111;w<!-- note -->'
    '<a href="http://192.0.2.7:8080/go">bank.example</a><img src="http://t.example/p.gif" alt="Offer">'
)
BODIES = [
    f"Content-Type: text/plain; charset=utf-8\n\n{TEXT}",
    f"Content-Type: text/html\n\n{HTML}",
    "\n" + " ".join(f"word{number}" for number in range(9000)),
    "Content-Type: multipart/mixed; boundary=b\n\nPreamble\n"
    "--b\nContent-Type: text/plain; charset=koi8-r\nContent-Transfer-Encoding: base64\n\n8NLJ18XU\n"
    '--b\nContent-Type: application/pdf; name="Invoice 7.pdf.exe"\n\n%PDF-1.4\n'
    "--b\nContent-Type: image/gif\nContent-Transfer-Encoding: base64\n\nR0lGODlhAQABAAAAACw=\n"
    "--b\nContent-Type: message/rfc822\n\nSubject: Inner\n\nForwarded text\n--b--\n",
    "Content-Type: application/rtf\n\n{\\rtf1 Words in a document}",
]


def test_the_version_changes_with_the_tokens(tmp_path):
    settings = {"filter": {"subject_tag": "[SPAM]"}, "people": {"authentication_servers": ["mx.test"]}}
    config = Site(tmp_path, **settings).config
    materials = [Material.of((HEAD + body).encode(), config) for body in BODIES]
    bags = Scan([material.passages for material in materials]).bags()
    fingerprint = hashlib.sha256(repr((bags.keys.tolist(), bags.uses.tolist())).encode()).hexdigest()[:16]
    assert FINGERPRINTS.get(FEATURES) == fingerprint, f"raise FEATURES, and add {fingerprint} for it"
