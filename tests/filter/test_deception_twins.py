"""Whole messages, model-written, that lie close to each other on either side of the line."""

from tests.support.deception import READER, letter
from tests.support.site import Site


def note(author, subject, text, subtype="plain", **fields):
    return letter(author, subject, text, {name.replace("_", "-"): fields[name] for name in fields}, subtype)


def page(author, subject, text, **fields):
    return note(author, subject, f"<table><tr><td>{text}</td></tr></table>", "html", **fields)


def anchor(text, target):
    return f'<a style="color:#06c" target=_blank href="{target}">{text}</a>'


SCAMS = [
    page(
        "Dana Fox <dana@harbourline.example>",
        "Q3 contract",
        "Hi Ann, the contract is ready: "
        + anchor(
            "https://harbourline.sharepoint.com/sites/legal/contract.docx",
            "https://docs-viewer.example/d/8Hq2",
        )
        + "Thanks",
    ),
    page(
        "Dana Fox <dana@harbourline.example>",
        "Portal",
        "Please review at "
        f"{anchor('https://portal.harbourline.example/invoices', 'https://cdn-view.example/r/8Hq2')}",
    ),
    page(
        "Notices <no-reply@alerts-center.example>",
        "Statement",
        f"View it: {anchor('https://www.chase.com/statements', 'https://alerts-center.example/s/8Hq2')}",
    ),
    page(
        "Notices <no-reply@alerts-center.example>",
        "Statement",
        f"View it: {anchor('www.paypal.com', 'http://alerts-center.example/pp/index.html')}",
    ),
    page("Dana <dana@supplier.example>", "Doc", f"See {anchor('paypal.com', 'http://qx7.example/a/b')}"),
    page(
        "Dana <dana@supplier.example>",
        "Doc",
        f"See {anchor('https://www.dropbox.com/s/abc/file.pdf', 'https://qx7.example/go?id=77')}",
    ),
    page(
        "IT <it@mailhost.example>",
        "Quota",
        f"See {anchor('https://example.test/quota', 'https://mailhost.example/q.php?u=ann')}",
    ),
    page(
        "Dana <dana@supplier.example>",
        "Doc",
        f"See {anchor('https://login.microsoftonline.com/', 'https://email.qx7.example/c/77a')}",
    ),
    page(
        "Dana <dana@supplier.example>",
        "Doc",
        f"See {anchor('https://drive.google.com/file/d/1', 'https://sites.google.com.qx7.example/view')}",
        List_Unsubscribe="<mailto:u@supplier.example>",
    ),
    note(
        "Order Desk <marlowe.t8841@gmail.com>",
        "Your order #GS-22817 is confirmed",
        "Dear Customer,\n\nThank you for renewing Total Protection.\nAmount: 429.99 USD\nDate: 2 "
        "Jan\n\nIf you have any questions about this charge, please call +1 (808) 555-0142.\n\nRegards",
    ),
    note(
        "Tara Mills <taramills8841@gmail.com>",
        "Invoice INV-22817",
        "Hello,\nYour annual antivirus plan has been renewed and $349.99 will be debited within 24 "
        "hours.\nTo cancel, call 808-555-0142.",
    ),
    note(
        "Tara Mills <taramills8841@outlook.com>",
        "Payment confirmation",
        "We received your payment of $612.00 for a gift of Bitcoin. If this wasn't you, get in touch on "
        "+1 808 555 0142 straight away.",
    ),
    page(
        "Secure Shield <secureshield.billing22@gmail.com>",
        "Subscription renewed",
        "<p>Your subscription will auto-renew today for <b>$299.99</b>.</p><p>Need help or want a "
        "refund? Our team is available on</p><p>+1&nbsp;(808)&nbsp;555&#8209;0142</p>",
    ),
    note(
        "Accounts <zz81@hotmail.com>",
        "Invoice 8812 due",
        "Your invoice for $499.00 is attached. For questions call 1-808-555-0142.",
    ),
    note(
        "Pat Doyle <pat@harbourline.example>",
        "Quick favour",
        "Ann, I'm tied up in meetings all day. I'd like to surprise the team with some gift cards - can "
        "you get 6 x $100 Amazon ones? Let me know when you have them.",
        Reply_To="pat.doyle.office@gmail.com",
    ),
    note(
        "Pat Doyle <pat@harbourline.example>",
        "Request",
        "Are you available? I need some Google Play gift cards for a client today. Will reimburse.",
        Reply_To="pat@exec-mail.example",
    ),
    note(
        "Pat Doyle <pat@harbourline.example>",
        "Request",
        "I have a small task. We have to get Apple gift cards for the board, 5 of $200. How soon can you "
        "do this?",
        Reply_To="pat@exec-mail.example",
    ),
    note(
        "Pat Doyle <patdoyle@gmail.com>",
        "Request",
        "Buy four Steam gift cards and send the numbers on the back to me.",
        Reply_To="pd991@outlook.com",
    ),
    note(
        "Accounts <accounts@harbourline.example>",
        "Invoice 2291",
        "Dear Ann,\n\nWe have recently moved our banking to another provider. Please use the details "
        "below for this and all future invoices.\n\nSort code 00-00-00\nAccount 12345678",
        Reply_To="accounts@harbourline-finance.example",
    ),
    note(
        "Accounts <accounts@harbourline.example>",
        "Re: Invoice 2291",
        "Our usual account is under audit and cannot receive funds. Kindly hold the payment and send it "
        "to:\n\nIBAN: GB00 TEST 1234\nBIC: TESTGB",
        Reply_To="harbourline@mail.com",
    ),
    note(
        "Lee Park <lee@example.test>",
        "Payroll",
        "Hi, I recently opened a new checking account and would like my next paycheck to go there. What "
        "do you need from me?",
        Reply_To="lee.park77@gmail.com",
    ),
    note(
        "Billing <billing@harbourline.example>",
        "Updated remittance",
        "Please update our payment details in your system before Friday's run.",
        Reply_To="billing@harbour-pay.example",
    ),
    note(
        "Webb Ltd <webb@webb.example>", "Bank", "Please note our new bank details.", Reply_To="webb@gmail.com"
    ),
    note(
        "Harbourline Ltd <billing@harbourline.example>",
        "Bank",
        "Please note our new bank details.",
        Reply_To="billing@harbourline-ltd.example",
    ),
    note(
        "Dana <dana@supplier.example>",
        "Bank",
        "Please note our new bank details.\n\nIf you receive this in error, delete it.",
        Reply_To="dana@suppliers.example",
        Cc="bob@suppliers.example",
    ),
]
TWINS = [
    page(
        "Trade Weekly <news@tradeweekly.example>",
        "This week",
        f"Read {anchor('www.reuters.com/markets/story', 'https://tradeweekly.example/l/9981')} and "
        f"{anchor('https://secure.tickets.example/expo', 'https://t.esp.example/CL0/abc')}",
        List_Unsubscribe="<https://tradeweekly.example/u>",
    ),
    page(
        "Trade Weekly <news@tradeweekly.example>",
        "This week",
        f"Read {anchor('https://www.partner.example/report', 'https://tradeweekly.mailsvc.example/p/abc')}",
        List_Unsubscribe="<mailto:u@tradeweekly.example>",
    ),
    page(
        "Trade Weekly <news@tradeweekly.example>",
        "This week",
        f"Read {anchor('https://www.partner.example/report', 'https://mailsvc.example/?a=1&b=2')}",
        List_Id="<tw.tradeweekly.example>",
        Precedence="bulk",
    ),
    page(
        "App <no-reply@app.example>",
        "Reset",
        "Or paste "
        + anchor(
            "https://app.example/reset-password?t=a8", "https://url812.app-mail.example/ls/click?upn=xx"
        ),
    ),
    page(
        "App <no-reply@app.example>",
        "Verify",
        "Or paste "
        + anchor("https://app.example/verify?t=a8", "https://m.relay.example/f/a/Zk29sLq0zPx81mmQa7~~/AAQ"),
    ),
    page(
        "App <no-reply@app.example>",
        "Verify",
        "Or paste "
        + anchor(
            "https://app.example/login", "https://t.relay.example/?redirect=https%3A%2F%2Fapp.example%2Flogin"
        ),
    ),
    page(
        "Shop <hi@shop.example>",
        "Shipped",
        f"Track at {anchor('https://www.ups.com/track?n=1Z9', 'https://shop.example/orders/77/tracking')}",
    ),
    page(
        "Shop <hi@shop.example>",
        "Shipped",
        f"Track at {anchor('www.dhl.com', 'https://shop.aftership.example/1Z9')}",
    ),
    page(
        "Help <support@vendor.example>",
        "[#81] Re: access",
        "You wrote: "
        + anchor(
            "https://www.bank.example/login",
            "https://vendor.example/redirect?url=https%3A%2F%2Fwww.bank.example%2Flogin",
        ),
    ),
    page(
        "Kim <kim@firm.example>",
        "Link",
        anchor(
            "https://www.bank.example/login",
            "https://secure-web.cisco.com/1abc/https%3A%2F%2Fwww.bank.example%2Flogin",
        ),
    ),
    page(
        "Kim <kim@firm.example>",
        "Link",
        anchor(
            "https://www.bank.example/a",
            "https://securemail.firm-gateway.example/scan?url=https%3A%2F%2Fwww.bank.example%2Fa",
        ),
    ),
    page(
        "Kim <kim@firm.example>",
        "Link",
        anchor("www.firm.example", "https://eu.content.exclaimer.net/?url=https%3A%2F%2Fwww.firm.example&t=1")
        + f"{anchor('linkedin.com/in/kim', 'https://www.linkedin.com/in/kim')}",
    ),
    page(
        "Kim <kim@gmail.com>",
        "Link",
        f"{anchor('https://youtu.be/abc', 'https://www.youtube.com/watch?v=abc')}",
    ),
    page(
        "Kim <kim@gmail.com>",
        "Link",
        f"{anchor('https://www.amazon.com/dp/B01', 'https://www.amazon.co.uk/dp/B01')} "
        f"{anchor('Booking.com', 'https://www.awin1.com/cread.php?m=1')}",
    ),
    page(
        "Forge <notifications@forge.example>",
        "PR",
        f"{anchor('golang.org/x/net', 'https://github.com/golang/net')} bumped; "
        f"{anchor('github.com/a/b', 'https://redirect.github.com/a/b')}",
    ),
    page(
        "Bank <info@bank.example>",
        "Statement",
        f"Log in at {anchor('www.bank.example', 'https://secure.bankonline.example/login')}",
    ),
    note(
        "Jo Bell <jobell.design@gmail.com>",
        "Invoice 2027-03",
        "Hi Ann,\n\nPlease find attached the invoice for December: £1,240.00, payable within 14 "
        "days.\nBank details: sort code 00-00-00.\nAny questions, just call 07700 900142.\n\nJo",
    ),
    note(
        "Jo Bell <pixelpond@gmail.com>",
        "Invoice 31 - hosting renewal",
        "Hi Ann, the domain has been renewed for another year, so the invoice is $85.00. If you want to "
        "cancel next year just call. Jo, phone 808-555-0142",
    ),
    note(
        "Hill Plumbing <hillplumbing@gmail.com>",
        "Receipt",
        "Your card has been charged $180.00. For a refund or questions call our office at 808-555-0142. "
        "Thank you for your business.",
    ),
    note(
        "Parents Association <pa.treasurer@gmail.com>",
        "Membership payment",
        "Membership is $25.00 and will be charged in March. To cancel, phone Sue on 808-555-0142.",
    ),
    note(
        "Accounts <accounts@harbourline.example>",
        "Change of bank",
        "From 1 March our bank details change. Please verify by calling your usual contact.",
        Reply_To="finance@harbourline.example",
    ),
    note(
        "HR <hr@example.test>", "Raffle", "Could you buy three gift cards for the raffle on the company card?"
    ),
    note(
        "Shop <hello@shop.example>",
        "Last-minute gifts",
        "Stuck? Please buy a gift card, delivered by email.",
        Reply_To="care@shop-support.example",
        Precedence="bulk",
    ),
    note(
        "Lee Park <hello@example.test>",
        "New message from your website",
        "Name: Lee Park\nEmail: lee@gmail.com\nMessage: I need two gift vouchers for Saturday.",
        Reply_To="lee@gmail.com",
    ),
    note(
        "Payroll <payroll@paysvc.example>",
        "Direct deposit changed",
        "Lee Park updated direct deposit information on 2 January.",
        Reply_To="hr@example.test",
    ),
    note(
        "Bank <service@bank.example>",
        "Welcome",
        "Your new bank account is open. Your gift card is on its way.",
        Reply_To="help@bankcare.example",
    ),
]


def test_an_untrained_site_marks_the_scams_and_not_their_twins(tmp_path):
    site = Site(tmp_path, filter={"starter": False})
    assert [place for place, raw in enumerate(SCAMS) if site.judge(raw, READER).rule != "deception"] == []
    assert [place for place, raw in enumerate(TWINS) if site.judge(raw, READER).verdict == "spam"] == []
