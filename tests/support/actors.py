"""Who asks for a service."""

from mailguard.services.actor import Administrator


def admin(config, via="command"):
    return Administrator(config, via)
