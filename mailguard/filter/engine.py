"""The one way to judge a message: parse, run the local checks, score, decide.

A step that fails costs only its own evidence. It leaves an `error` among the results, and the rest go on.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec import Struct, field, structs

from mailguard.config import Config
from mailguard.config.tenants import owner_of
from mailguard.core.batches import in_batches
from mailguard.core.errors import MailguardError
from mailguard.core.faults import together_or_alone
from mailguard.core.verdict import CheckResult
from mailguard.filter.checks import LOCAL_CHECKS
from mailguard.filter.checks.campaign import CampaignCheck
from mailguard.filter.checks.check import (
    ATTACHMENTS,
    CAMPAIGN,
    CATEGORY,
    MEANING,
    PARSING,
    RULES,
    SCORE,
    Mail,
    Site,
    failure_of,
)
from mailguard.filter.local_checks import Checks, run_local_checks
from mailguard.filter.model import Model
from mailguard.filter.parts import check_for_tenants
from mailguard.filter.recipients import Fates, Policies, Recipients
from mailguard.filter.word_score import WordScore
from mailguard.message.attachments.reading import must_wait
from mailguard.message.evidence import PASSAGES, evidence_of
from mailguard.message.features.passages import Passage
from mailguard.message.features.tokens import Bags, Scan
from mailguard.message.mime.unread import Unread
from mailguard.message.parsed import ParsedMessage, header_only
from mailguard.scoring.evidence import Evidence
from mailguard.scoring.opinion import Opinion
from mailguard.store.lessons import SITE
from mailguard.store.personal import site_lessons
from mailguard.store.snapshot import Snapshot

if TYPE_CHECKING:
    from mailguard.config.rules import Rule
    from mailguard.filter.grounds import Judged
    from mailguard.filter.rules.rulebook import Findings, Rulebook
    from mailguard.filter.second_opinion import Question, SecondOpinion
    from mailguard.records.history.entry import Excerpt

log = logging.getLogger(__name__)


class FilterResult(Fates):
    """The decisions on one message, and what they rest on."""

    checks: list[CheckResult] = field(default_factory=list)
    passages: list[Passage] = field(default_factory=list)
    evidence: Evidence | None = None
    """For the overall decision. There is none if its words could not be scored."""
    for_history: "Judged | Excerpt | None" = None
    """What the history keeps in place of the passages and the evidence."""
    question: "Question | None" = None
    """If it is set, give the mail an answer and have it judged again."""
    counts_against_login: bool = False
    """A login sent it, and it is spam whatever its recipients' own tastes."""
    fault: Exception | None = None
    """Why its words could not be scored."""
    site_words: WordScore | None = None
    """The score by the site's lessons alone, if there are several recipients."""


class Engine:
    """Scores from the snapshot on disk, which it follows by itself. It never opens the store."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._snapshot = Snapshot(config.state_dir, len(config.tenants))
        self.site = Site(config, self._snapshot)
        self._checks = Checks(LOCAL_CHECKS, self.site)
        self._campaigns = CampaignCheck(self.site)
        self.model = Model(self._snapshot, config)
        self.second_opinion = _second_opinion(config, self._snapshot)
        self.policies = Policies(config)
        self.rulebooks = {
            tenant: _rulebook(rules, config)
            for tenant, rules in (
                ("", config.rules),
                *((name, own.rules) for name, own in config.tenants.items()),
            )
            if rules
        }
        """The site's under no name, and each tenant's."""

    def judge(self, mail: Mail) -> FilterResult:
        """May be called from several threads."""
        return self._with_second_opinion(mail, *self.judge_together([mail]))

    def judge_all(self, mails: Iterable[Mail]) -> Iterator[FilterResult]:
        """For a stream of any length. An unreadable snapshot is raised, and mail may not be left parsed."""
        for batch in in_batches(mails, lambda mail: len(mail.raw)):
            results = self.judge_together(batch if self.second_opinion else _each_then_unparsed(batch))
            for mail, result in zip(batch, results, strict=True):
                if isinstance(result.fault, MailguardError | OSError):
                    raise result.fault
                yield self._with_second_opinion(mail, result)

    def judge_together(self, mails: Iterable[Mail]) -> list[FilterResult]:
        """Judge several messages at less cost than one by one. The second opinion is not asked."""
        fault = None
        try:
            self.follow_snapshot()
        except Exception as error:
            # The checks then go by what was last read.
            fault = error
        judgings = [self._examine(mail, fault) for mail in mails]
        scorable = defaultdict(list)
        for judging in judgings:
            if not judging.fault:
                scorable[self._scoring_tenant(judging.mail)].append(judging)
        for tenant, some in scorable.items():
            together_or_alone(partial(self._score, tenant), some, _Judging.note_unscored)
        return [judging.result() for judging in judgings]

    def judge_examined(
        self, mail: Mail, passages: list[Passage], signals: list[str], findings: "dict[str, Findings]"
    ) -> FilterResult:
        """Scores and decides a message on which the checks and the rules have been run."""
        judging = _Judging(self, mail, passages, signals, findings=findings)
        self._score(self._scoring_tenant(mail), [judging])
        if (result := judging.result()).question and self.second_opinion:
            self.second_opinion.answer(result.question).give_to(mail)
            return self.judge_examined(mail, passages, signals, findings)
        return result

    def follow_snapshot(self) -> None:
        self._snapshot.refresh()
        self.policies.follow(self._snapshot.manifest.filtering)

    def parse(self, mail: Mail, with_files: bool = True) -> bool:
        """Returns whether files are left to be read. Reading them may wait for another process."""
        tag = self.config.filter.subject_tag
        try:
            message = mail.parsed = mail.parsed or ParsedMessage(mail.raw, tag)
        except Exception as error:
            mail.results[PARSING] = failure_of(PARSING, mail, error)
            message = mail.parsed = header_only(mail.raw, tag)
        try:
            if (message.content.files or message.content.unread) and ATTACHMENTS not in mail.results:
                if not with_files and must_wait(message):
                    return True
                from mailguard.filter.checks.attachments import attachment_results

                if results := attachment_results(mail):
                    mail.results[ATTACHMENTS] = results
        except Exception as error:
            mail.results[ATTACHMENTS] = failure_of(ATTACHMENTS, mail, error)
            message.content.unread.append(Unread(b"", "unreadable"))
            if message.files:
                # The steps to come would meet the same fault.
                message.files.is_pending = False
        return False

    def awaits_snapshot(self) -> bool:
        """Call after `lessons_needed`: whether the store may have lessons that the snapshot lacks."""
        if self._snapshot.was_read:
            return False
        if self.config.store.url:
            from mailguard.store.health import store_health

            return not store_health(self.config).reachable
        return (self.config.state_dir / "store.sqlite").exists()

    def lessons_needed(self) -> tuple[int, int]:
        """How many more spam and ham messages must be learned before mail is judged by its words."""
        try:
            self._snapshot.refresh()
        except (MailguardError, OSError) as error:
            log.error("%s", error)
        spam, ham = site_lessons(self._snapshot.manifest.layers, self.config.store.agreement)
        least = self.config.filter.min_lessons
        return max(least - spam, 0), max(least - ham, 0)

    def _with_second_opinion(self, mail: Mail, result: FilterResult) -> FilterResult:
        if not (result.question and self.second_opinion):
            return result
        self.second_opinion.answer(result.question).give_to(mail)
        return self.judge_together([mail])[0]

    def _examine(self, mail: Mail, snapshot_fault: Exception | None) -> "_Judging":
        """All that is known of a message before its words are scored, whoever it is for."""
        self.parse(mail)
        faults: dict[str, Exception] = {}
        # With the second opinion's answer, only the rules are matched again.
        if not (content := mail.evidence) or mail.meaning is None:
            content = mail.evidence = evidence_of(mail.message, faults)
            mail.results.update(content.results)
            for name, fault in faults.items():
                if name != PASSAGES:
                    mail.results[name] = failure_of(name, mail, fault)
            if self.config.tenants:
                check_for_tenants(self._checks, mail, self.config)
            else:
                run_local_checks(self._checks, mail)
        judging = _Judging(self, mail, content.passages_with(mail.all_results()), content.signals)
        try:
            judging.long_texts = self._campaigns.prepare(mail, judging.passages)
        except Exception as error:
            judging.note_failure(CAMPAIGN, error)
        try:
            for tenant in (mail.parts or {"", mail.tenant}) if self.rulebooks else ():
                if rulebook := self.rulebooks.get(tenant):
                    judging.findings[tenant] = rulebook.examine(mail)
        except Exception as error:
            judging.note_failure(RULES, error)
        if PASSAGES in faults:
            # Noted only now, as the rules had the whole text.
            judging.note_failure(PARSING, faults[PASSAGES])
        if snapshot_fault:
            judging.note_unscored(snapshot_fault)
        elif PARSING in mail.results:
            judging.fault = ValueError("the message could not be parsed")
        return judging

    def _scoring_tenant(self, mail: Mail) -> str:
        """A tenant without lessons is scored as the site is, and so in the site's batch."""
        return mail.tenant if self.model.has_lessons(mail.tenant) else ""

    def _score(self, tenant: str, judgings: "list[_Judging]") -> "list[_Judging]":
        scan = Scan([judging.passages for judging in judgings])
        bags = scan.bags()
        opinions = self.model.site_opinions(bags, [judging.signals for judging in judgings], tenant)
        try:
            categories = self.model.categories(bags, opinions)
        except Exception as error:
            if len(judgings) > 1:
                raise
            judgings[0].note_failure(CATEGORY, error)
            categories = [""]
        for judging, span, opinion, category, words in zip(
            judgings, bags.spans(), opinions, categories, bags.words, strict=True
        ):
            judging.scored = _Scored(scan, bags, span, opinion, category)
            try:
                if results := self._campaigns.run(judging.mail, judging.passages, words, judging.long_texts):
                    judging.mail.results[CAMPAIGN] = results
            except Exception as error:
                judging.note_failure(CAMPAIGN, error)
        return judgings


class _Scored(Struct):
    """A message's tokens, and what the lessons that count for all its recipients make of them."""

    scan: Scan
    bags: Bags
    span: slice
    """Where its tokens lie among those of the batch."""
    of_site: Opinion
    category: str


class _Judging(Struct):
    """One message being judged. It gives `Recipients` each recipient's score and rules."""

    engine: Engine
    mail: Mail
    passages: list[Passage]
    signals: list[str]
    long_texts: list[bytes] | None = None
    findings: "dict[str, Findings]" = {}
    """By the tenant whose rules they are about."""
    scored: _Scored | None = None
    fault: Exception | None = None
    """Why its words cannot be scored, for some recipient or for all."""
    opinions: dict[str, Opinion] = {}
    """The opinions of the layers that have scored it so far."""
    of_tenants: dict[str, Opinion] = {}
    """For a message that is judged in parts, the same for its tenants."""

    def note_failure(self, step: str, error: Exception) -> None:
        if step not in self.mail.results:
            self.mail.results[step] = failure_of(step, self.mail, error)

    def note_unscored(self, error: Exception) -> None:
        self.note_failure(SCORE, error)
        # Its frames would keep this mail and a damaged table in a cycle, which is seldom collected.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        self.fault = error

    def result(self) -> FilterResult:
        mail, envelope = self.mail, self.mail.envelope
        results = mail.all_results() if mail.results else ()
        recipients = Recipients(self.engine.policies, envelope, results, self._words_for, self._rules_for)
        result = FilterResult(*structs.astuple(recipients.fates()))
        result.passages, result.evidence = self.passages, self._explanation(result)
        matched = [match for weighing in result.weighed.values() for match in weighing.rules]
        # Where a list has decided, the score no longer matters. A site's own rule may depend on it.
        if self.engine.second_opinion and (matched or any(0 < made.score < 1 for made in result.layers)):
            result.question = self._question(self.engine.second_opinion)
        if len(result.weighed) > 1:
            result.site_words = self._words_for("", SITE)
        if envelope.login and result.overall.verdict == "spam":
            result.counts_against_login = _counts_against_login(result, recipients)
        if mail.results or matched:
            result.checks = [*mail.all_results(), *dict.fromkeys(matched)]
        result.fault = self.fault
        return result

    def _words_for(self, address: str, layer: str) -> WordScore | None:
        if not (scored := self.scored):
            return None
        if not (opinion := self.opinions.get(layer)):
            try:
                opinion = self.engine.model.personal_opinion(
                    layer, self._of_tenant(address, scored), scored.bags, scored.span, self.signals
                )
            except Exception as error:
                # The site's opinion will not do: it may be the very one that this person has corrected.
                self.note_unscored(error)
                return None
            if second := self.engine.second_opinion:
                try:
                    opinion = second.heard(self.mail, layer, opinion)
                except Exception as error:
                    self.note_failure(MEANING, error)
            self.opinions[layer] = opinion
        return WordScore.of(opinion, scored.category)

    def _of_tenant(self, address: str, scored: _Scored) -> Opinion:
        model = self.engine.model
        if not (self.mail.parts and model.has_lessons(tenant := self.engine.config.tenancy.of(address))):
            return scored.of_site
        if tenant not in self.of_tenants:
            [self.of_tenants[tenant]] = model.site_opinions(
                scored.bags.only(scored.span), [self.signals], tenant
            )
        return self.of_tenants[tenant]

    def _rules_for(self, address: str, score: float | None) -> tuple[CheckResult, ...]:
        """The site's rules come first, so that a tenant's cannot undo them."""
        if not self.findings:
            return ()
        results: tuple[CheckResult, ...] = ()
        rulebooks, tenant = self.engine.rulebooks, self.engine.config.tenancy.of(address)
        try:
            if "" in self.findings:
                results = rulebooks[""].results(self.findings[""], address, score)
            if tenant and tenant in self.findings:
                own = rulebooks[tenant].results(self.findings[tenant], address, score)
                results += tuple(result._replace(person=owner_of(tenant)) for result in own)
        except Exception as error:
            self.note_failure(RULES, error)
        return results

    def _explanation(self, fates: Fates) -> Evidence | None:
        decision, scored = fates.overall, self.scored
        if not (scored and (opinion := self.opinions.get(fates.layers[decision]))):
            return None
        if self.mail.parts and len(set(map(self.engine.config.tenancy.of, fates.weighed))) > 1:
            # The tenants share one entry in the history, where none may read what another has taught.
            opinion = scored.of_site
        return Evidence(scored.scan, scored.bags.keys[scored.span], opinion)

    def _question(self, second: "SecondOpinion") -> "Question | None":
        try:
            return second.question(self.passages, self.opinions) if self.mail.meaning is None else None
        except Exception as error:
            self.note_failure(MEANING, error)
            return None


def _counts_against_login(spam: Fates, recipients: Recipients) -> bool:
    by_tenants = {result.rule for own in spam.weighed.values() for result in own.rules if result.person}
    if spam.overall.is_by_rule and spam.overall.rule not in by_tenants:
        # Whoever tries several times to send a barred file has not had their account stolen.
        return spam.overall.action == "deliver"
    # A recipient's own blocks, lessons or strictness must not get a colleague suspended.
    # Nor must signs of deception, which a forwarded scam or an attached page has too.
    results = [result for result in recipients.results if result.effect != "sign"]
    return recipients._replace(results=results).weigh("").decision.verdict == "spam"


def _each_then_unparsed(mails: list[Mail]) -> Iterator[Mail]:
    """The next message then reuses the memory of the last, while that is still in the processor's cache."""
    for mail in mails:
        yield mail
        mail.parsed = mail.signed = None


def _rulebook(rules: "Sequence[Rule]", config: Config) -> "Rulebook":
    from mailguard.filter.rules.rulebook import Rulebook

    return Rulebook(rules, config.people, config.tenancy)


def _second_opinion(config: Config, snapshot: Snapshot) -> "SecondOpinion | None":
    if not config.semantic.model or config.filter.scorer != "corrected":
        return None
    from mailguard.filter.second_opinion import SecondOpinion

    return SecondOpinion(config.semantic.model, snapshot, config)
