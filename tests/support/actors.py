"""Who asks for a service."""

from mailguard.services import audit
from mailguard.services.actor import Operator


def admin(config, via="command"):
    return Operator(config, via, "secret", "admin")


def operator(config, role, tenant="", via="console"):
    return Operator(config, via, f"{role}@{tenant or 'site'}.example", role, tenant)


def audited(config, **query):
    """The audit log, oldest first."""
    found = audit.search(admin(config), audit.AuditQuery(**query))
    return [(entry.action, entry.via, entry.users) for entry in reversed(found)]
