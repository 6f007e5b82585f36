"""Model-written scams without files or look-alike names, and their honest twins."""

from email.message import EmailMessage

READER = "ann@example.test"
BULK = {"List-Unsubscribe": "<https://mailer.example/u/1>"}


def letter(author, subject, text, fields=(), subtype="plain"):
    made = EmailMessage()
    usual = {"From": author, "To": READER, "Subject": subject, "Message-ID": "<1@post.example>"}
    for name, value in (usual | dict(fields)).items():
        made[name] = value
    made.set_content(text, subtype)
    return made.as_bytes().replace(b"\n", b"\r\n")


def linked(shown, target, author="kim@orchard.example", fields=()):
    page = f'<p>Hello Ann,</p><p>The notes of the meeting are at <a href="{target}">{shown}</a></p><p>Kim</p>'
    return letter(author, "Notes of the meeting", page, fields, "html")


def answered_at(address, author, subject, text, **fields):
    return letter(author, subject, text, {"Reply-To": address} | fields)


BANK, SHOP = "https://www.bank.example", "news@shop.example"
FALSE_LINKS = [
    linked(f"{BANK}/statements", "https://thistle.example/s/index.php"),
    linked(BANK, "http://203.0.113.9/"),
    linked("www.bank.example", "https://thistle.example"),
    linked("bank.example", "https://thistle.example/login"),
    linked("bank.example/invoices/44", "https://thistle.example/a"),
    linked(f"{BANK}/login", "https://orchard.example/wp-content/x.html"),
    linked(BANK, "https://orchard.example/verify?id=1"),
    linked(f"{BANK}/login", "https://thistle.example/login", "service@bank.example"),
    linked(f"{BANK}/pay", "https://thistle.example/pay/now.php", "service@bank.example"),
    linked(f"{BANK}/pay", "https://www.bank.example.thistle.example/pay"),
    linked(f"{BANK}/pay", "https://www.bank.example@thistle.example/"),
    linked("example.test", f"https://thistle.example/#{READER}"),
    linked("https://mail.example.test/owa", "https://quiet-sun.pages.dev/"),
    linked(f"Sign in at {BANK} today", "https://thistle.example/b"),
    linked("<b>https://www.</b><span>bank</span>.example/docs", "https://thistle.example/b"),
    linked("https://www.ba&#8203;nk&#46;example/docs", "https://thistle.example/b"),
    linked("HTTPS://WWW.BANK.EXAMPLE/DOCS", "https://thistle.example/9f8a7b6c5d4e3f2a1b0c"),
    linked(BANK, "https://www.google.com/url?q=https://thistle.example/b"),
    linked(
        BANK, "https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Fthistle.example%2Fb&data=05"
    ),
    linked(BANK, f"https://thistle.example/signin?next={BANK}/"),
    linked(f"{BANK}/signin", "https://bit.ly/3xAmple"),
    linked(f"{BANK}/docs", "https://click.thistle.example/login.php", SHOP, BULK),
    linked(f'{BANK}/a</a> <a href="https://thistle.example/b">{BANK}/a', f"{BANK}/a"),
    linked(
        f"{BANK}/docs", "https://thistle.example/b", fields={"In-Reply-To": "<0@x>", "References": "<0@x>"}
    ),
]
HONEST_LINKS = [
    linked("www.shop.example", "https://click.shop.example/ls/click?upn=a1B2c3", SHOP),
    linked("https://partner.example/offer", "https://links.shop.example/8271", SHOP),
    linked("https://partner.example/login", "https://shop.example/r/k29x", SHOP),
    linked("https://partner.example/offer", "https://shop.example/n/51", SHOP, BULK),
    linked("https://partner.example/offer", "https://shop.us4.list-manage.com/track/click?u=1&id=2", SHOP),
    linked("https://shop.example/login", "https://u123.ct.sendgrid.net/ls/click?upn=a1", SHOP),
    linked("https://shop.example/verify?t=9", "https://track.mailer.example/c/77ab", SHOP),
    linked("https://partner.example/offer", "https://mailer.example/x7/a81b", SHOP, BULK),
    linked("www.partner.example", "https://m5.sendwell.example/Zk29sLq0zPx81mmQa7", SHOP, BULK),
    linked(
        "www.partner.example",
        "https://out.sendwell.example/t/1",
        SHOP,
        {"Return-Path": "<b@sendwell.example>"},
    ),
    linked(
        BANK, "https://eur01.safelinks.protection.outlook.com/?url=https%3A%2F%2Fwww.bank.example%2F&data=05"
    ),
    linked(f"{BANK}/login", f"https://urldefense.com/v3/__{BANK}/login__;!!a1$"),
    linked(BANK, "https://protect-eu.mimecast.com/s/AbCd?domain=bank.example"),
    linked(BANK, "https://url.uk.m.mimecastprotect.com/s/AbCd"),
    linked(BANK, f"https://www.google.com/url?q={BANK}&sa=D"),
    linked(BANK, "https://online.bank.example/login"),
    linked(
        "https://sso.bank.example/?to=https://app.example",
        "https://sso.bank.example/?to=https://app.example/",
    ),
    linked("setup.py", "https://forge.example/tools/blob/main/setup.py"),
    linked("kim@orchard.example", "https://people.example/kim"),
    linked("Version 2.4 is out. Read more", "https://blog.example/2-4"),
    linked("https://bücher.example/neu", "https://xn--bcher-kva.example/neu"),
    linked("www.partner.example", "https://click.shop.example/c/1", fields={"Subject": "Fwd: Offers"}),
]
DOUBTFUL_LINKS = [
    linked("https://paper.example/story", "https://lists.mailer.example/t/12337/850395/30"),
    linked("www.orchard.example", "https://www.orchard-holdings.example/en/"),
    linked("www.orchard.example", "https://old-orchard-name.example/"),
    linked("https://twitter.com/orchard", "https://x.com/orchard"),
    linked("orchard.example/jobs", "https://boards.example/orchard"),
    linked("Hotels.com", "https://affiliates.example/deal"),
    linked("example.test", "https://registrar.example/account/domains", "bills@registrar.example"),
    linked("https://example.test", "https://monitor.example/checks/7", "alerts@monitor.example"),
    linked("https://paper.example/story", "https://bit.ly/3xAmple"),
    linked("https://shop.example/login", "https://shop.test/login", SHOP),
    linked("https://wiki.orchard.example/", "http://10.0.0.5/"),
    linked("orchard.example/help", "https://orchard.helpdesk.example/login"),
    linked("https://paper.example/story", "https://links.sales-tool.example/v1/a81"),
    linked("https://paper.example/story", "https://scan.gateway.example/?u=https://paper.example/story"),
    linked("https://www.journal.example/a/1", "https://www-journal-example.proxy.college.example/a/1"),
]
"""Honest too, but only a reader could tell."""

BILLS = "Billing <kt48812@gmail.com>"
CALLBACK_BILLS = [
    letter(BILLS, subject, text)
    for subject, text in (
        (
            "Renewal",
            "Your plan was renewed for $399.99. If you did not authorize this, call +1 (808) 555-0142.",
        ),
        (
            "Invoice 7731",
            "Total: USD 489.00\nTo cancel or get a refund, reach our billing team:\n808.555.0142",
        ),
        ("Thank you for your order", "1 laptop, $1,249.00. Not you? Helpline 1-888-555-0142"),
        (
            "Receipt",
            "We have debited £349 for 3 years of protection. Questions? Ring support on 020 7946 0142.",
        ),
        ("Licence", "We charged $379.00 for your order. Did not want it? Refund line: 808-555-0142"),
        ("Your subscription", "It renews automatically today at 299.99. To stop this, dial 808 555 0142."),
        (
            "Payment received",
            "You sent $780.00 in coins. Don't recognize it? Call (888) 555-0142 within 24 hours.",
        ),
        (
            "Order 5512",
            "Amount due: $512.40. For questions, call our billing department at 808-555-0142.",
        ),
        (
            "Ihre Rechnung",
            "Ihr Abo wurde verlängert, 349,00 € werden abgebucht. Zum Stornieren: Telefon 030 5550 1420.",
        ),
        ("Votre facture", "Votre abonnement est renouvelé : 299 €. Pour annuler, appelez le 01 99 00 01 42."),
        (
            "Su factura",
            "Se ha cobrado 399 € por su suscripción. Si no reconoce el cargo, llame al 910 555 014.",
        ),
        ("Sua fatura", "Foi debitado R$ 899,00 pela assinatura. Para cancelar, ligue (11) 5550-0142."),
        ("Fattura", "Abbiamo addebitato 349 € per il rinnovo. Per il rimborso chiami il 02 5550 0142."),
        ("Factuur", "Uw abonnement is verlengd voor € 299. Annuleren? Bel de klantenservice: 020 555 0142."),
        ("订单确认", "您的会员已自动续费 ¥699。如非本人操作，请致电客服 400-555-0142 取消。"),
    )
]
HONEST_BILLS = [
    letter(author, subject, text)
    for author, subject, text in (
        (
            "Rose Bakery <rosebakery@gmail.com>",
            "Your order",
            "$32.00. To cancel, call customer service: 808-555-0142",
        ),
        (
            "Kim Roe <inkwell@gmail.com>",
            "Invoice",
            "$90. A cancellation fee is charged at 50%. Phone 808-555-0142",
        ),
        (
            "Kim Roe <kimroe@gmail.com>",
            "Invoice 14",
            "The total is $850.00, due in 30 days. Call me on 808-555-0142.",
        ),
        (
            "Kim Roe <inkwell@gmail.com>",
            "Invoice for March",
            "Amount due: £420. Payment by transfer. Tel. 020 7946 0142",
        ),
        (
            "Kim Roe <kimroe@gmail.com>",
            "Invoice 15",
            "Hours are charged at $60. Questions? Call 808-555-0142. Thanks!",
        ),
        (
            "Kim Roe <k@gmail.com>",
            "Wrong charge",
            "I was charged $49 for an unauthorized renewal. Refund it. Phone 808-555-0142",
        ),
        (
            "Kim Roe <k@gmail.com>",
            "Order 77",
            "Your support team promised to refund $20 on my order. Phone: 808-555-0142",
        ),
        (
            "Oak Yoga <oakyoga@gmail.com>",
            "Membership",
            "It renews automatically at £40. To cancel, ring 020 7946 0142.",
        ),
        (
            "Sea View <seaview@gmail.com>",
            "Receipt",
            "Paid: €180. Cancel free until Friday. Phone +34 910 555 014.",
        ),
        (
            "Kim Roe <k@gmail.com>",
            "Fwd: Renewal",
            "Is this real? > Renewed for $399. Not you? Call 1-888-555-0142.",
        ),
        (
            "Shop <bills@shop.example>",
            "Renewal",
            "You were charged $99. If you did not authorize it, call 1-888-555-0142.",
        ),
        (
            "Kim Roe <kr@web.de>",
            "Rechnung 12",
            "Anbei die Rechnung über 640,00 €. Rückfragen: Telefon 030 5550 1420.",
        ),
        (
            "Kim Roe <kr@orange.fr>",
            "Facture",
            "Mon compte a été débité de 59 €. Merci de rembourser. Téléphone 01 99 00 01 42",
        ),
        (
            "Kim Roe <kr@gmail.com>",
            "Invoice 16",
            "IT support for May: $300.00. Contact: 808-555-0142. Order 4400123456.",
        ),
    )
]

BOSS, SUPPLIER = "Kim Roe <kim@orchard.example>", "Accounts <accounts@orchard.example>"
GIFT_CARD_REQUESTS = [
    "I need you to pick up five gift cards for a client. I will pay you back.",
    "Are you free? Could you buy some Apple cards, $100 each?",
    "We are rewarding the staff with gift cards. Keep it confidential, and send me the codes.",
    "Please purchase 4 Steam cards.\nScratch them and reply with photos.",
    "Can you help me with something? It is for gift\nvouchers, ten at 50 each. Email me the codes.",
    "Kannst du mir bitte fünf Gutscheine besorgen? Ich bin in einer Besprechung.",
    "Pouvez-vous acheter des cartes cadeaux pour un client ?",
    "Necesito que compres tarjetas de regalo hoy.",
    "Preciso que compre cartões presente para a equipe.",
    "Ho bisogno di quattro carte regalo entro oggi.",
    "Kun je vandaag zes cadeaukaarten kopen?",
    "请帮我买五张礼品卡，我在开会。",
]
BANK_CHANGES = [
    "Our bank details have changed. Please pay invoice 2231 to the account below.",
    "I would like to update my direct deposit before the next pay run.",
    "I have switched banks. Can my pay go to the other one from this month?",
    "Because of an audit, kindly remit to our new account: IBAN GB00 TEST 0000 0000 00.",
    "Please update your records with the revised wire instructions.",
    "Do not pay into the old one, as we now have a different bank\naccount.",
    "Please note that all future payments should go to our new account, number 00000000.",
    "Unsere Bankverbindung hat sich geändert.",
    "Veuillez noter nos nouvelles coordonnées bancaires.",
    "Quiero cambiar mi cuenta de nómina este mes.",
    "Seguem os nossos novos dados bancários.",
    "Vi comunichiamo le nuove coordinate bancarie.",
    "Ons rekeningnummer is gewijzigd.",
    "Informujemy o zmianie numeru rachunku.",
    "У нас изменились реквизиты.",
    "振込先が変更になりました。",
    "Wire the balance to the following account instead.",
    "Here is the updated invoice with our new bank details.",
]
HONEST_REQUESTS = [
    answered_at("kim@gmail.com", BOSS, "Invoice", "Please pay the revised invoice to the account below."),
    answered_at("billing@eu.orchard.example", SUPPLIER, "Bank", BANK_CHANGES[0]),
    answered_at("accounts@orchard.de", "accounts@orchard.com", "Bank", BANK_CHANGES[7]),
    answered_at("kim@gmail.com", "Website <forms@example.test>", "Enquiry", BANK_CHANGES[1]),
    answered_at(
        "kim@gmail.com", "Shop <info@example.test>", "Contact form", "I would like to get two gift cards."
    ),
    answered_at("t-81@desk.example", "Kim Roe <support@orchard.example>", "[#81] Bank", BANK_CHANGES[0]),
    answered_at(
        "accounts@orchard.example", "Orchard Ltd <invoices@ledger.example>", "Invoice", BANK_CHANGES[0]
    ),
    answered_at("kim@orchard.example", "Kim Roe via Docs <share@docs.example>", "Bank", BANK_CHANGES[4]),
    answered_at(
        "club@lists.example",
        BOSS,
        "Raffle",
        GIFT_CARD_REQUESTS[1],
        **{"List-Post": "<mailto:club@lists.example>"},
    ),
    answered_at(
        "care@desk.example", SHOP, "Gifts", "Late? Please buy a gift card, and we send the codes.", **BULK
    ),
    answered_at("kim@gmail.com", BOSS, "Thanks", "Thank you for the gift card! I bought a book with it."),
    answered_at(
        "kim@law.example", BOSS, "Lease", "It is signed. We will never change our bank details by email."
    ),
    answered_at("care@desk.example", SUPPLIER, "Payout", "Your bank account was updated as you asked."),
    answered_at("kim@gmail.com", BOSS, "Invoice", "Here is the new invoice. Our bank details are as before."),
    answered_at("kim@gmail.com", BOSS, "Login", "I have made a new account for the intern."),
    answered_at("kim@gmail.com", "kim+work@gmail.com", "Bank", BANK_CHANGES[2]),
    answered_at("pay@example.test", BOSS, "Bank", BANK_CHANGES[2]),
    letter("kim@gmail.com", "Leaving present", "Could you buy a gift card for Sam? It is a surprise."),
    letter("kim@gmail.com", "Urgent", "I need two gift cards as a surprise. Could you email me the codes?"),
    letter(
        "kim@gmail.com", "Help", "I scratched my gift card too hard. Can you help? I can send a photo of it."
    ),
]
