"""Asks the DNS without holding mail up: one `Resolver` for each worker, one `Lookups` for each message."""

from mailguard.authentication.dns.resolver import DnsError, Lookups, Resolver
from mailguard.authentication.dns.wire import RecordType

__all__ = ["DnsError", "Lookups", "RecordType", "Resolver"]
