"""The top level of the config file."""

import os
from functools import cached_property
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from mailguard.config.checks import (
    CheckSettings,
    DnsSettings,
    GreylistSettings,
    OutboundSettings,
    ProtectSettings,
)
from mailguard.config.console import ConsoleSettings, SelfServiceSettings
from mailguard.config.cutoffs import check_cutoff_order
from mailguard.config.dmarc import DmarcSettings
from mailguard.config.filter import FilterSettings, SemanticSettings
from mailguard.config.learning import LearningSettings
from mailguard.config.people import PeopleSettings
from mailguard.config.recall import RecallSettings
from mailguard.config.records import AuditSettings, HistorySettings, QuarantineSettings
from mailguard.config.rules import Rule, Rules, check_names
from mailguard.config.section import ConflictError, KeyPath, Section
from mailguard.config.server import Limits, LogSettings, Network, ServerSettings
from mailguard.config.signing import SigningSettings
from mailguard.config.sources import FollowingSettings, Source, check_labels
from mailguard.config.store import StoreSettings
from mailguard.config.tenants import Protection, Tenancy, TenantSettings

SERVICE_STATE_DIR = Path("/var/lib/mailguard")


def default_state_dir() -> Path:
    if os.geteuid() == 0 or os.access(SERVICE_STATE_DIR, os.W_OK):
        return SERVICE_STATE_DIR
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "mailguard"


class Config(Section, frozen=True, dict=True):
    state_dir: Annotated[
        Path,
        Meta(
            description="Where everything learned is kept. `/var/lib/mailguard` for root and for the "
            "service's user, else `$XDG_STATE_HOME/mailguard`."
        ),
    ] = field(default_factory=default_state_dir)
    server: ServerSettings = ServerSettings()
    limits: Limits = Limits()
    filter: FilterSettings = FilterSettings()
    semantic: SemanticSettings = SemanticSettings()
    people: PeopleSettings = PeopleSettings()
    tenants: Annotated[
        dict[str, TenantSettings],
        Meta(description="Groups of domains that are kept apart, each with its own operators and lessons."),
    ] = field(default_factory=dict)
    dns: DnsSettings = DnsSettings()
    checks: CheckSettings = CheckSettings()
    protect: ProtectSettings = ProtectSettings()
    learning: LearningSettings = LearningSettings()
    rules: Rules = ()
    greylist: GreylistSettings = GreylistSettings()
    outbound: OutboundSettings = OutboundSettings()
    signing: SigningSettings = SigningSettings()
    dmarc: DmarcSettings = DmarcSettings()
    store: StoreSettings = StoreSettings()
    history: HistorySettings = HistorySettings()
    quarantine: QuarantineSettings = QuarantineSettings()
    audit: AuditSettings = AuditSettings()
    recall: RecallSettings = RecallSettings()
    console: ConsoleSettings = ConsoleSettings()
    self_service: SelfServiceSettings = SelfServiceSettings()
    log: LogSettings = LogSettings()
    sources: Annotated[tuple[Source, ...], Meta(description="The mail that `retrain` learns from.")] = ()
    following: FollowingSettings = FollowingSettings()

    def __post_init__(self) -> None:
        _ = self.tenancy  # Making it checks the tenants.
        check_cutoff_order(self)
        kept, needed = self.store.max_lessons, self.filter.min_lessons
        if kept < 2 * needed:
            raise ConflictError(
                f"expected max_lessons ({kept}) to be at least twice min_lessons ({needed}), "
                "or `retrain` would leave the filter untrained",
                ("store", "max_lessons"),
                ("filter", "min_lessons"),
            )
        if self.self_service.digest == "weekly" and self.quarantine.days <= 7:
            raise ConflictError(
                "with a weekly digest, expected days to be over 7, or mail would be deleted untold",
                ("quarantine", "days"),
                ("self_service", "digest"),
            )
        check_labels(self.sources)
        check_names(self._placed_rules(""))
        for name, tenant in self.tenants.items():
            if tenant.rules:
                check_names(self._placed_rules("") | self._placed_rules(name))
        if self.dmarc.send_reports and not self.checks.authenticates:
            problem = "reports tell of mailguard's own checks, so they need checks.authentication"
            raise ConflictError(problem, ("dmarc", "send_reports"), ("checks", "authentication"))
        if not self.checks.authenticates and not self.people.authentication_servers:
            self._refuse_what_needs_authentication()

    @cached_property
    def tenancy(self) -> Tenancy:
        return Tenancy(self.tenants, self.people)

    @cached_property
    def protections(self) -> dict[str, Protection]:
        """By tenant, and under no name for recipients who have none."""
        return self.tenancy.protections(self.protect, self.server.local_domains)

    @property
    def own_networks(self) -> tuple[Network, ...]:
        """The clients whose own mail is the site's."""
        return self.server.trusted_networks + self.signing.networks

    @property
    def judges_outgoing(self) -> bool:
        """Whether anything that is configured bears on mail from a login."""
        return self.outbound.has_limits or bool(self.rules or self.checks.clamav)

    def _placed_rules(self, tenant: str) -> dict[KeyPath, Rule]:
        section, rules = (("tenants", tenant), self.tenants[tenant].rules) if tenant else ((), self.rules)
        return {(*section, "rules", place): rule for place, rule in enumerate(rules)}

    def _refuse_what_needs_authentication(self) -> None:
        rules = (placed for tenant in ("", *self.tenants) for placed in self._placed_rules(tenant).items())
        for place, rule in rules:
            for steps in rule.trusted_senders:
                raise ConflictError(
                    "senders can be forged, so letting mail in by its sender needs checks.authentication or "
                    "people.authentication_servers",
                    (*place, *steps),
                    ("checks", "authentication"),
                )
        in_use: dict[tuple[str, ...], bool] = {
            ("people", "allow"): any(party.names for party in self.people.allow),
            ("protect", "domains"): bool(self.protect.domains),
            ("dmarc", "report_address"): bool(self.dmarc.report_address),
            **{
                ("tenants", name, "protect", "domains"): bool(tenant.protect.domains)
                for name, tenant in self.tenants.items()
            },
        }
        for path in filter(in_use.get, in_use):
            raise ConflictError(
                f"senders can be forged, so {'.'.join(path)} needs checks.authentication or "
                "people.authentication_servers",
                path,
                ("checks", "authentication"),
            )
