"""Has `decide()` decide for each recipient of a message, whether it has just come or is from the history."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from msgspec import Struct, structs

from mailguard.config import Config
from mailguard.config.cutoffs import Filtering, Policy, policy_for
from mailguard.config.tenants import TENANT_PREFIX
from mailguard.core.envelope import Cutoffs, Envelope
from mailguard.core.verdict import CheckResult, Decision
from mailguard.filter.checks.self_taught import limit_among
from mailguard.filter.copies import for_one_copy, for_several_tenants, mildest, separate_decisions
from mailguard.filter.decide import decide, score_for_rules
from mailguard.filter.parts import as_from_outside
from mailguard.filter.word_score import UNSCORED, WordScore
from mailguard.store.lessons import SITE, USER_PREFIX, layer_of


class Policies:
    """The layer and the policy of an address: `own` with its user's choice, and `sites` without."""

    def __init__(self, config: Config) -> None:
        self._config, self._choices = config, dict[str, Filtering]()
        self.tenancy = config.tenancy
        self.own = self.sites = lru_cache(1024)(partial(self._look_up, {}))

    def follow(self, choices: dict[str, Filtering]) -> None:
        """The users' choices, from the snapshot."""
        if choices is not self._choices and choices != self._choices:
            by_person = {self._config.people.person(name): chosen for name, chosen in choices.items()}
            self.own = lru_cache(1024)(partial(self._look_up, by_person))
        self._choices = choices

    def _look_up(self, choices: dict[str, Filtering], address: str, cutoffs: Cutoffs) -> tuple[str, Policy]:
        person = self._config.people.person(address)
        policy = policy_for(person, self._config)
        if person in choices:
            policy = policy.as_chosen(choices[person])
        return layer_of(person), policy.with_cutoffs(cutoffs)


class Weighing(Struct):
    """One recipient's decision, and what it was given besides the checks' results."""

    decision: Decision
    layer: str
    words: WordScore | None
    rules: tuple[CheckResult, ...]


class Fates(Struct):
    overall: Decision
    """The mildest of the recipients' decisions, or `shared` where they cannot be kept apart."""
    by_recipient: dict[str, Decision] = {}
    """Empty if they are all the same, or the front end cannot keep the recipients apart."""
    shared: Decision | None = None
    """Where the recipients' decisions differ, the one for a copy that they must share."""
    weighed: dict[str, Weighing] = {}
    """By recipient."""
    layers: dict[Decision, str] = {}
    """Every decision that was made, with the layer that scored for it."""

    def for_recipient(self, recipient: str) -> Decision:
        return self.by_recipient.get(recipient, self.overall)


class Recipients(NamedTuple):
    """The recipients of one message, with all that it takes to decide for each."""

    policies: Policies
    envelope: Envelope
    results: Sequence[CheckResult]
    words_for: Callable[[str, str], WordScore | None]
    """Given an address and its layer. For the site's own score, the address is empty."""
    rules_for: Callable[[str, float | None], tuple[CheckResult, ...]]
    """Given an address, and the score that rules see."""

    def fates(self) -> Fates:
        envelope, weighed, layers = self.envelope, {}, {}
        for address in envelope.recipients or ("",):
            weighed[address] = weighing = self.weigh(address)
            layers[weighing.decision] = weighing.layer
        if len(layers) == 1:
            return Fates(weighing.decision, {}, None, weighed, layers)
        tenants = {address: self.policies.tenancy.of(address) for address in weighed}
        are_several = len(set(tenants.values())) > 1
        impersonal = {self.weigh(address, False, are_several).decision: SITE for address in weighed}
        shared, lightest = for_one_copy(layers, impersonal), mildest(layers)
        own = {address: weighing.decision for address, weighing in weighed.items()}
        if are_several:
            own = {address: decision._replace(tenant=tenants[address]) for address, decision in own.items()}
            shared = for_several_tenants(shared, lightest, impersonal, self.policies.sites("", "usual")[1])
            impersonal[shared] = SITE
        by_recipient = separate_decisions(
            own, lightest, lambda to: self.policies.own(to, envelope.cutoffs)[1], envelope
        )
        return Fates(lightest if by_recipient else shared, by_recipient, shared, weighed, impersonal | layers)

    def weigh(self, address: str, is_personal: bool = True, as_site: bool = False) -> Weighing:
        """Decide for one recipient. Their own choices and lessons count only if `is_personal`.

        `as_site` leaves out what was found for their tenant too.
        """
        policies, envelope, results, words_for, rules_for = self
        if envelope.login and policies.tenancy.is_neighbour(envelope.login, policies.tenancy.of(address)):
            envelope = as_from_outside(envelope)
        if is_personal:
            layer, policy = policies.own(address, envelope.cutoffs)
        else:
            layer, policy = SITE, policies.sites(address, envelope.cutoffs)[1]
        words = words_for(address if is_personal else "", layer)
        if results:
            results = results_for(layer.removeprefix(USER_PREFIX), results, "" if as_site else policy.tenant)
            if (limit := limit_among(results)) and not (words and words.limit):
                words = structs.replace(words or UNSCORED, limit=limit)
        rules = rules_for(address, score_for_rules(words, policy))
        return Weighing(decide([*results, *rules], words, policy, envelope), layer, words, rules)


def results_for(person: str, results: Sequence[CheckResult], tenant: str = "") -> list[CheckResult]:
    """To its own recipients, a tenant's result is as one for everybody."""
    personal = {result.check for result in results if result.person == person} if person else ()
    part = TENANT_PREFIX + tenant
    return [
        result._replace(person="") if result.person == part else result
        for result in results
        if (result.person == person if result.check in personal else result.person in ("", part))
    ]
