"""Four ways to attach mailguard to Postfix."""

from pathlib import Path

from mailguard.admin.setup.recipe import Recipe, from_this_host
from mailguard.config import Config
from mailguard.config.endpoint import Endpoint
from mailguard.config.server import AFTER_QUEUE_HELO, ServerSettings
from mailguard.errors import MailguardError

_MAIN, _MASTER = "/etc/postfix/main.cf", "/etc/postfix/master.cf"
_QUEUE_DIRECTORY = "/var/spool/postfix"
_RELOAD = "Then run: postfix reload"
_GREETING = f"The greeting {AFTER_QUEUE_HELO} tells mailguard to tag spam and never to reject it."


def usual_mode(server: ServerSettings) -> str:
    """The mode that the listeners suggest."""
    if server.milter or not (server.listen or server.lmtp):
        return "milter"
    return "before-queue" if server.listen else "lmtp"


def milter(config: Config) -> str:
    recipe = Recipe("Postfix asks mailguard about each message that arrives over SMTP.")
    address = recipe.listener(config.server, "milter")
    recipe.add(
        _MAIN,
        "# If smtpd_milters is set already, add this address at the end of that line instead.\n"
        f"smtpd_milters = {_for_smtpd(address, recipe)}\n"
        "milter_default_action = tempfail\n",
    )
    recipe.note(_RELOAD)
    return str(recipe)


def before_queue(config: Config) -> str:
    recipe = Recipe("Mail passes through mailguard while its sender waits, so spam can be rejected.")
    address = recipe.listener(config.server, "listen")
    recipe.add(
        _MAIN, f"smtpd_proxy_filter = {_for_smtpd(address, recipe)}\nsmtpd_proxy_options = speed_adjust\n"
    )
    recipe.add(_MASTER, _way_back(config.server, "no_unknown_recipient_checks"))
    recipe.note(_RELOAD)
    return str(recipe)


def after_queue(config: Config) -> str:
    recipe = Recipe(f"Postfix queues mail, passes it through mailguard and queues it again.\n{_GREETING}")
    address = recipe.listener(config.server, "listen")
    if address.path:
        raise MailguardError("Postfix's SMTP client cannot use a Unix socket: set server.listen to host:port")
    recipe.add(_MAIN, f"content_filter = mailguard:[{address.host}]:{address.port}\n")
    client = _service(
        "mailguard unix - - n - 20 smtp",
        smtp_helo_name=AFTER_QUEUE_HELO,
        # Mail past one of our limits then waits in the queue, where it can be rescued.
        soft_bounce="yes",
        smtp_send_xforward_command="yes",
        disable_mime_output_conversion="yes",
        smtp_generic_maps="",
        smtp_sasl_auth_enable="no",
        smtp_tls_security_level="none",
        smtp_tls_wrappermode="no",
    )
    done_already = "no_unknown_recipient_checks,no_header_body_checks,no_address_mappings,no_milters"
    recipe.add(_MASTER, client + _way_back(config.server, done_already))
    recipe.note(_RELOAD)
    return str(recipe)


def lmtp(config: Config) -> str:
    server = config.server
    if not server.relay.lmtp or server.maildir:
        raise MailguardError(
            "this mode needs an LMTP next hop: set server.relay to lmtp:ADDR, such as lmtp:127.0.0.1:24"
        )
    recipe = Recipe(f"Postfix delivers through mailguard to the LMTP server at {server.relay}.\n{_GREETING}")
    recipe.add(
        _MAIN,
        "# For system users, set mailbox_transport instead.\n"
        f"virtual_transport = mailguard:{_written(recipe.listener(server, 'lmtp'))}\n",
    )
    client = _service(
        "mailguard unix - - n - 20 lmtp",
        lmtp_lhlo_name=AFTER_QUEUE_HELO,
        lmtp_send_xforward_command="yes",
        disable_mime_output_conversion="yes",
    )
    recipe.add(_MASTER, client)
    recipe.note(_RELOAD)
    return str(recipe)


def _way_back(server: ServerSettings, skipped_checks: str) -> str:
    """The SMTP server that takes mail back from us. It skips the filter, so it must be on loopback."""
    relay = from_this_host(server.relay)
    if server.maildir or server.relay.lmtp or relay.path or not relay.is_local:
        raise MailguardError(
            "this mode hands mail back to Postfix: set server.relay to a loopback port, such as "
            "127.0.0.1:10026, and leave server.maildir unset"
        )
    if relay.port in (25, 465, 587):
        raise MailguardError(f"server.relay needs a port of its own, such as 10026, not {relay.port}")
    loopback = "127.0.0.0/8,[::1]/128"
    return _service(
        f"{relay} inet n - n - - smtpd",
        content_filter="",
        smtpd_proxy_filter="",
        receive_override_options=skipped_checks,
        mynetworks=loopback,
        smtpd_authorized_xforward_hosts=loopback,
        **{f"smtpd_{stage}_restrictions": "" for stage in ("client", "helo", "sender", "recipient", "data")},
        smtpd_end_of_data_restrictions="",
        smtpd_relay_restrictions="permit_mynetworks,reject",
        smtpd_tls_security_level="may" if server.relay_tls else "none",
    )


def _service(line: str, **settings: str) -> str:
    return line + "\n" + "".join(f"  -o {name}={value}\n" for name, value in settings.items())


def _written(address: Endpoint) -> str:
    return f"unix:{Path(address.path).absolute()}" if address.path else f"inet:{address}"


def _for_smtpd(address: Endpoint, recipe: Recipe) -> str:
    """smtpd often runs in a chroot. A path from the queue directory works with one and without."""
    if Path(address.path).is_relative_to(_QUEUE_DIRECTORY):
        return f"unix:{Path(address.path).relative_to(_QUEUE_DIRECTORY)}"
    if address.path:
        recipe.note(f"An smtpd in a chroot, as on Debian, finds only sockets under {_QUEUE_DIRECTORY}.")
    return _written(address)
