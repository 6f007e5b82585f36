"""Who asks for a service."""

from mailguard.services.actor import Operator


def admin(config, via="command"):
    return Operator(config, via, "secret", "admin")


def operator(config, role, tenant="", via="console"):
    return Operator(config, via, f"{role}@{tenant or 'site'}.example", role, tenant)
