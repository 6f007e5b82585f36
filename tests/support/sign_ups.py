"""What web sites send when a form is filled in, and the mail that is like it. All is model-written."""

from email.message import EmailMessage
from email.policy import SMTP

LINK = "https://site.example/c?t=4f1c9a"
SIGN_UPS = [
    ("Please confirm your subscription", f"Click here to get our letter: {LINK}"),
    ("Welcome to Garden Weekly!", "We are glad to have you."),
    ("One more step", f"Thanks for signing up. Follow this link to finish: {LINK}"),
    ("Verify your email address", f"Open {LINK} to go on."),
    ("We have received your message", "Somebody will answer within two days."),
    ("Bitte bestätigen Sie Ihre Anmeldung", f"Ein Klick genügt: {LINK}"),
    ("Vielen Dank für Ihre Nachricht", "Wir melden uns in Kürze."),
    ("Confirmez votre inscription", f"Cliquez ici : {LINK}"),
    ("Activa tu cuenta", f"Pulsa aquí: {LINK}"),
    ("Grazie per averci contattato", "Risponderemo presto."),
    ("Bevestig je aanmelding", f"Klik hier: {LINK}"),
    ("Potwierdź subskrypcję", f"Kliknij: {LINK}"),
    ("Aramıza hoş geldiniz", "Sizi görmek güzel."),
    ("ПОДТВЕРДИТЕ ПОДПИСКУ", f"Нажмите: {LINK}"),
    ("تأكيد الاشتراك", LINK),
    ("请确认您的订阅", LINK),
    ("お問い合わせありがとうございます", "担当者よりご連絡いたします。"),
    ("회원가입을 환영합니다", LINK),
]
HIDDEN = [
    ("Order confirmation 88231", f"Thank you. See it in your account: {LINK}"),
    ("Confirmation", f"Your account was used to buy a laptop for $1,899.00. {LINK}"),
    ("Welcome to Shopland", "Your order will leave tomorrow."),
    ("Please confirm this transfer", f"It leaves your account today. {LINK}"),
    ("Wire confirmation", f"The details are in your account: {LINK}"),
    ("Your password was changed", f"If this was not you, confirm your account: {LINK}"),
    ("Please verify your account", f"We saw a new sign-in from Lagos. {LINK}"),
    ("Confirm your new email address", LINK),
    ("Your verification code", "Type 551203 to open your account."),
    ("Welcome to your new card", "It is on its way."),
    ("Your event registration", f"Thank you. Here is your ticket: {LINK}"),
    ("Bestellbestätigung", f"Alles Weitere in Ihrem Konto: {LINK}"),
    ("Confirmation de votre commande", f"Voir votre compte : {LINK}"),
    ("Подтверждение: пароль учётной записи изменён", LINK),
    ("ご注文の確認メール", LINK),
]
FROM_CUSTOMERS = [
    ("Subscription for 20 people", "Thanks for the call. Could you confirm the price?"),
    ("Please confirm our registration", "I would like to bring two colleagues."),
    ("Cannot activate account", f"The link {LINK} shows a blank page."),
    ("Account verification", "Hello, I never got the mail."),
    ("Re: Welcome to Acme", "Looks good."),
    ("Welcome pack?", "Is there one for resellers"),
    ("Konto bestätigen", "Ich kann den Link nicht öffnen."),
    ("Trade fair", "Thanks for joining us at the stand on Monday."),
]


def letter(wording, author, to="ann@example.test", **fields):
    message = EmailMessage(SMTP)
    message["From"], message["To"], message["Subject"] = author, to, wording[0]
    message["Message-ID"] = f"<{author}>"
    for name, value in fields.items():
        message[name.replace("_", "-")] = value
    message.set_content(wording[1], cte="base64")
    return bytes(message)


def sign_up(number, to="ann@example.test"):
    """Each number has a domain of its own."""
    return letter(SIGN_UPS[number % len(SIGN_UPS)], f"post@mail.site{number}.example", to)
