"""Four ways to attach mailguard to Postfix."""

import math
import shlex
from pathlib import Path

from mailguard.cli.setup.recipe import Recipe, from_this_host
from mailguard.config import Config
from mailguard.config.endpoint import Endpoint
from mailguard.config.server import AFTER_QUEUE_HELO, ServerSettings
from mailguard.core.errors import MailguardError
from mailguard.delivery.relay import XCLIENT_INVITATION
from mailguard.message.headers.received import THIS_HOST

_MAIN, _MASTER = "/etc/postfix/main.cf", "/etc/postfix/master.cf"
_PORT_25 = f"{_MASTER}, under the smtpd line for port 25 (`smtp inet`, or `smtpd pass` with postscreen)"
_SUBMISSION = f"{_MASTER}, under the smtpd lines for submission (ports 587 and 465)"
_LOOPBACK = "127.0.0.0/8,[::1]/128"
_QUEUE_DIRECTORY = "/var/spool/postfix"
_PUBLIC_PORTS = (25, 465, 587)
_RELOAD = "Then run: postfix reload"
_GREETING = f"The greeting {AFTER_QUEUE_HELO} tells mailguard to tag spam and never to reject it."


def usual_mode(server: ServerSettings) -> str:
    """The mode that the listeners suggest."""
    if server.milter or not (server.listen or server.lmtp):
        return "milter"
    return "before-queue" if server.listen else "lmtp"


def milter(config: Config) -> str:
    recipe = Recipe("Postfix asks mailguard about each message that arrives over SMTP.")
    address = _for_smtpd(recipe.listener(config.server, "milter"), recipe)
    recipe.add(
        "Run as root",
        "# This adds mailguard to smtpd_milters in main.cf, once. It must come last, so that OpenDKIM\n"
        "# and OpenDMARC check a message before it is tagged, and mailguard sees what they found.\n"
        + _append_milter("smtpd_milters", address)
        + _commands_for_signing(config, address),
    )
    _add_release_port(config, recipe)
    recipe.note("If port 25 has its own `-o smtpd_milters` in master.cf, add mailguard at the end of that.")
    recipe.note(_RELOAD)
    return str(recipe)


def _milter_entry(address: str) -> str:
    """For the shell. The braces leave alone what Postfix does while one of its other milters is down."""
    return shlex.quote(f"{{ {address}, default_action=tempfail }}")


def _append_milter(setting: str, address: str) -> str:
    return (
        f"postconf -hx {setting} | grep -qwF {shlex.quote(address)} ||\n"
        f'  postconf -e "{setting} = $(postconf -h {setting}) "{_milter_entry(address)}\n'
    )


def _commands_for_signing(config: Config, milter: str = "") -> str:
    if not config.signing.domains:
        return ""
    commands = (
        "# Converting 8-bit mail on its way out would break its signature.\n"
        "postconf -e disable_mime_output_conversion=yes\n"
    )
    if milter and any(THIS_HOST[0] in network.range for network in config.signing.networks):
        commands += "# signing.networks names this host, so mail from the sendmail command is signed too.\n"
        commands += _append_milter("non_smtpd_milters", milter)
    return commands


def _sign_by_milter(config: Config, recipe: Recipe) -> None:
    """For the modes in which submitted mail does not pass through us."""
    if not config.signing.domains:
        return
    address = _for_smtpd(recipe.listener(config.server, "milter"), recipe)
    recipe.add(
        _SUBMISSION,
        "# The milter signs what is submitted here. If the service sets smtpd_milters, add to that instead.\n"
        + _options(smtpd_milters="$mailguard_milters"),
    )
    recipe.add(
        "Run as root",
        "# The milters of main.cf, and then mailguard. Run it again if you change smtpd_milters.\n"
        f'postconf -e "mailguard_milters = $(postconf -h smtpd_milters) "{_milter_entry(address)}\n'
        + _commands_for_signing(config, address),
    )


def _headers_left_alone(config: Config) -> dict[str, str]:
    """Postfix takes us for a local client, whose addresses it would rewrite after they were signed."""
    return {"local_header_rewrite_clients": ""} if config.signing.domains else {}


def _add_release_port(config: Config, recipe: Recipe) -> None:
    server = config.server
    if not _is_way_back(server) or server.relay.port in _PUBLIC_PORTS:
        recipe.note(
            f"Mail that is released from the quarantine goes to {server.maildir or server.relay}. For\n"
            "Postfix to deliver it, set server.relay to 127.0.0.1:10026, unset server.maildir, and ask again."
        )
        return
    # A milter sees recipients before aliases are expanded, so that is still to be done.
    way_back = _way_back(
        server,
        receive_override_options="no_unknown_recipient_checks,no_header_body_checks,no_milters",
        mynetworks=_LOOPBACK,
        smtpd_authorized_xforward_hosts=_LOOPBACK,
        **_headers_left_alone(config),
    )
    recipe.add(
        _MASTER,
        "# Released mail and mailguard's own notices come in here. Keep it on loopback.\n" + way_back,
    )


def before_queue(config: Config) -> str:
    recipe = Recipe("Mail passes through mailguard while its sender waits, so spam can be rejected.")
    address = recipe.listener(config.server, "listen")
    recipe.add(
        _PORT_25,
        "# Not in main.cf: a login does not survive the filter, so submitted mail would go unsigned.\n"
        + _options(
            smtpd_proxy_filter=_for_smtpd(address, recipe),
            smtpd_proxy_options="speed_adjust",
            smtpd_proxy_timeout=_patience(config),
            smtpd_sasl_authenticated_header="yes",
        ),
    )
    way_back = _way_back(
        config.server,
        receive_override_options="no_unknown_recipient_checks",
        smtpd_banner=f"$myhostname ESMTP {XCLIENT_INVITATION}",
        # After XCLIENT, Postfix matches these against the original client, whom port 25 has checked.
        mynetworks="static:all",
        smtpd_authorized_xclient_hosts="static:all",
        smtpd_authorized_xforward_hosts="",
        # Each rejected spam costs three commands that Postfix counts against us.
        smtpd_junk_command_limit="1000",
        **_headers_left_alone(config),
    )
    if config.signing.domains:
        # Postfix stamps only the headers that it may rewrite, and no other service sees this mail.
        way_back += _options(cleanup_service_name="mailguard-cleanup")
        way_back += _service("mailguard-cleanup unix n - n - 0 cleanup", always_add_missing_headers="yes")
    recipe.add(
        _MASTER,
        "# The milters of main.cf read each message here. The banner has mailguard name the true client,\n"
        "# so that OpenDKIM signs nothing for strangers. This service relays: keep it on loopback.\n"
        + way_back,
    )
    _sign_by_milter(config, recipe)
    recipe.note(_RELOAD)
    return str(recipe)


def after_queue(config: Config) -> str:
    recipe = Recipe(f"Postfix queues mail, passes it through mailguard and queues it again.\n{_GREETING}")
    address = recipe.listener(config.server, "listen")
    if address.path:
        raise MailguardError("Postfix's SMTP client cannot use a Unix socket: set server.listen to host:port")
    recipe.add(
        _MAIN,
        f"content_filter = mailguard:[{address.host}]:{address.port}\n"
        "# Tells mailguard who logged in. Recipients can read the login too, in the Received header.\n"
        "smtpd_sasl_authenticated_header = yes\n",
    )
    client = _service(
        "mailguard unix - - n - 20 smtp",
        smtp_helo_name=AFTER_QUEUE_HELO,
        # Mail past one of our limits then waits in the queue, where it can be rescued.
        soft_bounce="yes",
        smtp_send_xforward_command="yes",
        smtp_data_done_timeout=_patience(config),
        disable_mime_output_conversion="yes",
        # Folding a long line would break the signature before we verify it.
        smtp_line_length_limit="0",
        smtp_generic_maps="",
        smtp_sasl_auth_enable="no",
        smtp_tls_security_level="none",
        smtp_tls_wrappermode="no",
    )
    # Milters have seen the message with its true client. From loopback, OpenDKIM would sign a forgery.
    done_already = "no_unknown_recipient_checks,no_header_body_checks,no_address_mappings,no_milters"
    way_back = _way_back(
        config.server,
        receive_override_options=done_already,
        mynetworks=_LOOPBACK,
        smtpd_authorized_xforward_hosts=_LOOPBACK,
        **_headers_left_alone(config),
    )
    recipe.add(_MASTER, client + way_back)
    if commands := _commands_for_signing(config):
        recipe.add("Run as root", commands)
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
        lmtp_data_done_timeout=_patience(config),
        lmtp_line_length_limit="0",
        disable_mime_output_conversion="yes",
    )
    recipe.add(_MASTER, client)
    _sign_by_milter(config, recipe)
    recipe.note(_RELOAD)
    return str(recipe)


def _patience(config: Config) -> str:
    """Postfix must outwait us, or it sends again what the next hop goes on to accept."""
    return f"{math.ceil(config.limits.relay_final_seconds + config.limits.relay_seconds)}s"


def _is_way_back(server: ServerSettings) -> bool:
    relay = from_this_host(server.relay)
    return relay.is_local and not (server.maildir or server.relay.lmtp or relay.path)


def _way_back(server: ServerSettings, **settings: str) -> str:
    """The SMTP server that takes mail back from us. It skips the filter, so it must be on loopback."""
    relay = from_this_host(server.relay)
    if not _is_way_back(server):
        raise MailguardError(
            "this mode hands mail back to Postfix: set server.relay to a loopback port, such as "
            "127.0.0.1:10026, and leave server.maildir unset"
        )
    if relay.port in _PUBLIC_PORTS:
        raise MailguardError(f"server.relay needs a port of its own, such as 10026, not {relay.port}")
    return _service(
        f"{relay} inet n - n - - smtpd",
        content_filter="",
        smtpd_proxy_filter="",
        **settings,
        **{f"smtpd_{stage}_restrictions": "" for stage in ("client", "helo", "sender", "recipient", "data")},
        smtpd_end_of_data_restrictions="",
        smtpd_relay_restrictions="permit_mynetworks,reject",
        smtpd_tls_security_level="may" if server.relay_tls else "none",
    )


def _service(line: str, **settings: str) -> str:
    return f"{line}\n{_options(**settings)}"


def _options(**settings: str) -> str:
    return "".join(
        f"  -o {{ {name} = {value} }}\n" if " " in value else f"  -o {name}={value}\n"
        for name, value in settings.items()
    )


def _written(address: Endpoint) -> str:
    return f"unix:{Path(address.path).absolute()}" if address.path else f"inet:{address}"


def _for_smtpd(address: Endpoint, recipe: Recipe) -> str:
    """smtpd often runs in a chroot. A path from the queue directory works with one and without."""
    if Path(address.path).is_relative_to(_QUEUE_DIRECTORY):
        return f"unix:{Path(address.path).relative_to(_QUEUE_DIRECTORY)}"
    if address.path:
        recipe.note(f"An smtpd in a chroot, as on Debian, finds only sockets under {_QUEUE_DIRECTORY}.")
    return _written(address)
