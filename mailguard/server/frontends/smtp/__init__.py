"""The SMTP and LMTP proxy."""

from mailguard.filter.gateway import Gateway
from mailguard.server.frontends.client import Client
from mailguard.server.frontends.smtp.dialogue import LmtpDialogue, SmtpDialogue

BUSY = b"421 4.7.0 Too many connections, try again later\r\n"
UNTRUSTED = b"421 4.7.1 Your address is not in this server's trusted networks\r\n"


async def serve_smtp(gateway: Gateway, client: Client) -> None:
    await SmtpDialogue(gateway, client).run()


async def serve_lmtp(gateway: Gateway, client: Client) -> None:
    await LmtpDialogue(gateway, client).run()
