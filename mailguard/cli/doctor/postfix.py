"""Wiring of this host's Postfix that leaves mail unfiltered, or makes a DKIM milter sign the wrong mail."""

import re
from collections import ChainMap, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from mailguard.cli.common.programs import output_of
from mailguard.cli.doctor.finding import Finding
from mailguard.config import Config
from mailguard.config.endpoint import Endpoint
from mailguard.delivery.relay import XCLIENT_INVITATION

_SETTINGS = (
    "receive_override_options",
    "smtpd_banner",
    "smtpd_milter_maps",
    "smtpd_milters",
    "smtpd_proxy_filter",
    "smtpd_sasl_auth_enable",
)
# With postscreen, port 25's smtpd is the service of that name.
_DOORS = ("25", "smtp", "smtpd")


def check_milter_is_asked(config: Config) -> Iterator[Finding]:
    server = config.server
    # With another way in, or a milter that other hosts can reach, this Postfix need not be the one that asks.
    if not server.milter or not server.milter.is_local or server.listen or server.lmtp:
        return
    servers = _smtp_servers()
    asking = [name for name, settings in servers.items() if _asks(settings, server.milter)]
    doors = [name for name in servers if name.split(":")[-1] in _DOORS]
    if deaf := [name for name in doors or ([] if asking else servers) if name not in asking]:
        yield Finding(
            "postfix",
            f"smtpd_milters of the service {deaf[0]} does not name {server.milter}, or is turned off there, "
            "so its mail is not filtered",
            "paste what `mailguard setup postfix` prints, and look for overrides in master.cf",
        )
    elif asking:
        yield Finding("postfix", f"it asks the milter about mail on {', '.join(asking)}")


def _asks(settings: Mapping[str, str], milter: Endpoint) -> bool:
    if "no_milters" in settings["receive_override_options"]:
        return False
    # A socket's path may be written from within the chroot, and loopback has several names.
    ending = (
        rf"(unix|local):(\S*/)?{re.escape(Path(milter.path).name)}" if milter.path else rf":{milter.port}"
    )
    return bool(
        settings["smtpd_milter_maps"] or re.search(rf"{ending}(?![^\s,}}])", settings["smtpd_milters"])
    )


def check_way_back(config: Config) -> Iterator[Finding]:
    relay = config.server.relay
    if config.server.maildir or relay.lmtp or relay.path or not relay.is_local:
        return
    servers = _smtp_servers()
    way_back = next(
        (server for name, server in servers.items() if name.split(":")[-1] == str(relay.port)), None
    )
    if not way_back or not way_back["smtpd_milters"] or "no_milters" in way_back["receive_override_options"]:
        return
    if XCLIENT_INVITATION not in way_back["smtpd_banner"]:
        yield Finding(
            "postfix",
            f"the milters on {relay} take all mail for local, so OpenDKIM would sign a stranger's forgery",
            "replace mailguard's lines in main.cf and master.cf with what `mailguard setup postfix` prints",
        )
    elif with_logins := [
        name
        for name, settings in servers.items()
        if settings["smtpd_proxy_filter"] and settings["smtpd_sasl_auth_enable"].lower() == "yes"
    ]:
        yield Finding(
            "postfix",
            f"logins on {', '.join(with_logins)} do not survive the filter, so that mail is not signed",
            "set smtpd_proxy_filter for port 25 alone, and offer logins only on the submission ports",
        )
    else:
        yield Finding("postfix", f"the milters on {relay} are told each message's true client")


def _smtp_servers() -> dict[str, Mapping[str, str]]:
    """The settings of each smtpd in master.cf, by its name there. Empty where there is no Postfix."""
    main = _postconf(*_SETTINGS)
    if not main:
        return {}
    options: dict[str, dict[str, str]] = defaultdict(dict)
    for key, value in _postconf("-P").items():
        service, _, name = key.rpartition("/")
        options[service][name] = value
    return {
        key.rsplit("/", 2)[0]: ChainMap(options[key.removesuffix("/command")], main)
        for key, command in _postconf("-F", "*/*/command").items()
        if command.split()[0] == "smtpd"
    }


def _postconf(*arguments: str) -> dict[str, str]:
    lines = [line.partition(" =") for line in output_of("postconf", "-x", *arguments).splitlines()]
    return {name: value.strip() for name, _, value in lines}
