"""The one way to judge a message: parse, run the local checks, score, decide.

A step that fails costs only its own evidence. It leaves an `error` among the results, and the rest go on.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from mailguard.config import Config
from mailguard.config.cutoffs import Filtering, Policy, policy_for
from mailguard.core.batches import in_batches
from mailguard.core.envelope import Envelope
from mailguard.core.errors import MailguardError
from mailguard.core.faults import together_or_alone
from mailguard.core.verdict import CheckResult, Decision, RuleCode
from mailguard.filter.checks import LOCAL_CHECKS
from mailguard.filter.checks.check import (
    ATTACHMENTS,
    CATEGORY,
    MEANING,
    PARSING,
    RULES,
    SCORE,
    Mail,
    Site,
    failure_of,
)
from mailguard.filter.checks.self_taught import limit_among
from mailguard.filter.copies import apart, for_one_copy, mildest, results_for
from mailguard.filter.decide import decide, score_for_rules
from mailguard.filter.local_checks import Checks, run_local_checks
from mailguard.filter.model import Model
from mailguard.filter.word_score import UNSCORED, WordScore
from mailguard.message.attachments.reading import must_wait
from mailguard.message.features.passages import Passage, passages_of
from mailguard.message.features.tokens import Bags, Scan
from mailguard.message.mime.unread import Unread
from mailguard.message.parsed import ParsedMessage, header_only
from mailguard.scoring.evidence import Evidence
from mailguard.scoring.opinion import Opinion, Term
from mailguard.scoring.scores import log_odds_of
from mailguard.store.lessons import SITE, USER_PREFIX, layer_of
from mailguard.store.personal import site_lessons
from mailguard.store.snapshot import Snapshot

if TYPE_CHECKING:
    from mailguard.filter.rules.rulebook import Findings, Rulebook
    from mailguard.filter.second_opinion import Question, SecondOpinion
    from mailguard.records.history.entry import Excerpt, PackedGrounds

log = logging.getLogger(__name__)


class FilterResult(Struct):
    """The decisions on one message, and what they rest on."""

    overall: Decision
    """The mildest of the recipients' decisions, or `shared` where they cannot be kept apart."""
    by_recipient: dict[str, Decision] = {}
    """Empty unless the front end can keep the recipients apart."""
    checks: list[CheckResult] = []
    passages: list[Passage] = []
    evidence: Evidence | None = None
    """For the overall decision. There is none if its words could not be scored."""
    excerpt: "Excerpt | None" = None
    """What the history keeps in place of the passages and the evidence."""
    question: "Question | None" = None
    """If it is set, give the mail an answer and have it judged again."""
    counts_against_login: bool = False
    """A login sent it, and it is spam whatever its recipients' own tastes."""
    fault: Exception | None = None
    """Why its words could not be scored."""
    shared: Decision | None = None
    """Where the recipients' decisions differ, the one for a copy that they must share."""
    weighed: dict[str, tuple[WordScore | None, tuple[CheckResult, ...]]] = {}
    """What each recipient's decision was given besides the checks: their score, and the rules' results."""
    site_words: WordScore | None = None
    """The score by the site's lessons alone, if there are several recipients."""
    grounds: "PackedGrounds | None" = None
    """What the history keeps so that it can be judged again."""

    def for_recipient(self, recipient: str) -> Decision:
        return self.by_recipient.get(recipient, self.overall)


class Recollection(Struct):
    """What takes the place of the model and the rulebook when past mail is judged again."""

    words: Mapping[str, WordScore | None]
    site_words: WordScore | None
    rules_for: Callable[[str, float | None], tuple[CheckResult, ...]]
    """Given a recipient, and the score that rules see."""


class _Case(Struct):
    """What is known of one message before its words are scored, whoever it is for."""

    mail: Mail
    results: list[CheckResult]
    passages: list[Passage]
    findings: "Findings | None" = None
    fault: Exception | None = None
    """Why its words cannot be scored, for some recipient or for all."""
    recollection: Recollection | None = None
    weighed: dict[str, tuple[WordScore | None, tuple[CheckResult, ...]]] = {}

    def note_failure(self, step: str, error: Exception) -> None:
        if step not in self.mail.results:
            self.mail.results[step] = failure = failure_of(step, self.mail, error)
            self.results += failure

    def note_unscored(self, error: Exception) -> None:
        self.fault = error
        self.note_failure(SCORE, error)


class _Words(Struct):
    """Its tokens, and what the site's lessons make of them."""

    scan: Scan
    bags: Bags
    span: slice
    """Where they lie among those of the batch."""
    of_site: Opinion
    category: str


class Engine:
    """Scores from the snapshot on disk, which it follows by itself. It never opens the store."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self._snapshot = Snapshot(config.state_dir)
        self.site = Site(config, self._snapshot)
        self._checks = Checks(LOCAL_CHECKS, self.site)
        self._model = Model(self._snapshot, config)
        self.second_opinion = _second_opinion(config, self._snapshot)
        self._choices: dict[str, Filtering] = {}
        self._policies = lru_cache(1024)(partial(_layer_and_policy, config, {}))
        self._sites_policies = self._policies
        self._rulebook = _rulebook(config)

    def judge(self, mail: Mail) -> FilterResult:
        """May be called from several threads."""
        [result] = self.judge_together([mail])
        return self.judge_together([mail])[0] if self._answered(mail, result) else result

    def judge_together(self, mails: list[Mail]) -> list[FilterResult]:
        """As `judge` would each, at less cost, but leaving their questions unanswered."""
        fault = self._refresh()
        return self._judge([self._examine(mail, fault) for mail in mails])

    def judge_again(self, mail: Mail, recollection: Recollection) -> FilterResult:
        """Decide from the results that the mail already has. Nothing is parsed, checked or scored."""
        self._refresh()
        return self._judge_case(_Case(mail, mail.all_results(), [], recollection=recollection), None)

    def judge_all(self, mails: Iterable[Mail]) -> Iterator[FilterResult]:
        """For a stream of any length. An unreadable snapshot is raised, and mail may not be left parsed."""
        for batch in in_batches(mails, lambda mail: len(mail.raw)):
            for result in self._judge_batch(batch):
                if isinstance(result.fault, MailguardError | OSError):
                    raise result.fault
                yield result

    def _judge_batch(self, mails: list[Mail]) -> list[FilterResult]:
        fault, cases = self._refresh(), []
        for mail in mails:
            cases.append(self._examine(mail, fault))
            if not self.second_opinion:
                # The next message then reuses its memory, while that is still in the processor's cache.
                mail.parsed = mail.signed = None
        results = self._judge(cases)
        if doubtful := [at for at, mail in enumerate(mails) if self._answered(mail, results[at])]:
            again = self._judge([self._examine(mails[at], fault) for at in doubtful])
            for at, result in zip(doubtful, again, strict=True):
                results[at] = result
        return results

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
        """After `lessons_needed`: whether the store may have them, and only the snapshot is lacking."""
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

    def _apart(self, own: dict[str, Decision], lightest: Decision, envelope: Envelope) -> dict[str, Decision]:
        return apart(own, lightest, lambda address: self._recipient(address, envelope)[1], envelope)

    def _answered(self, mail: Mail, result: FilterResult) -> bool:
        if result.question and self.second_opinion:
            self.second_opinion.answer(result.question).give_to(mail)
        return bool(result.question)

    def _recipient(self, address: str, envelope: Envelope) -> tuple[str, Policy]:
        return self._policies(address, envelope.via, bool(envelope.login))

    def _refresh(self) -> Exception | None:
        """Returns the fault if the snapshot cannot be read. The checks then go by what was last read."""
        try:
            self._snapshot.refresh()
        except Exception as error:
            return error
        choices, config = self._snapshot.manifest.filtering, self.config
        if choices is not self._choices and choices != self._choices:
            by_person = {config.people.person(name): filtering for name, filtering in choices.items()}
            self._policies = lru_cache(1024)(partial(_layer_and_policy, config, by_person))
        self._choices = choices
        return None

    def _examine(self, mail: Mail, snapshot_fault: Exception | None) -> _Case:
        self.parse(mail)
        if mail.meaning is None:
            run_local_checks(self._checks, mail)
        findings = None
        try:
            findings = self._rulebook.examine(mail) if self._rulebook else None
        except Exception as error:
            mail.results[RULES] = failure_of(RULES, mail, error)
        case = _Case(mail, mail.all_results() if mail.results else [], [], findings)
        try:
            case.passages = passages_of(mail.message)
        except Exception as error:
            case.note_failure(PARSING, error)
        for result in case.results:
            case.passages += result.passages
        if snapshot_fault:
            case.note_unscored(snapshot_fault)
        elif PARSING in mail.results:
            case.fault = ValueError("the message could not be parsed")
        return case

    def _judge(self, cases: list[_Case]) -> list[FilterResult]:
        scorable = [case for case in cases if not case.fault]
        scored = together_or_alone(self._score, scorable, _Case.note_unscored) if scorable else []
        words = dict(zip(map(id, scorable), scored, strict=True))
        return [self._judge_case(case, words.get(id(case))) for case in cases]

    def _score(self, cases: list[_Case]) -> list[_Words]:
        scan = Scan([case.passages for case in cases])
        bags = scan.bags()
        opinions = self._model.site_opinions(bags)
        try:
            categories = self._model.categories(bags)
        except Exception as error:
            if len(cases) > 1:
                raise
            cases[0].note_failure(CATEGORY, error)
            categories = [""]
        return list(map(partial(_Words, scan, bags), bags.spans(), opinions, categories))

    def _judge_case(self, case: _Case, words: _Words | None) -> FilterResult:
        """Each recipient's decision, and the one that they share where they cannot be kept apart."""
        mail, envelope = case.mail, case.mail.envelope
        by_recipient: dict[str, Decision] = {}
        by_layer: dict[str, Opinion] = {}
        opinions: dict[Decision, Opinion | None] = {}
        ruled: tuple[CheckResult, ...] = ()
        for address in envelope.recipients or ("",):
            decision, layer_name, opinion, matched = self._judge_for(address, case, words)
            by_recipient[address] = decision
            opinions[decision] = opinion
            if opinion:
                by_layer[layer_name] = opinion
            ruled += matched
        shared = None
        if len(opinions) > 1:
            impersonal = {}
            for address in by_recipient:
                decision, _, opinion, _ = self._judge_for(address, case, words, is_personal=False)
                impersonal[decision] = opinion
            if opinion:
                by_layer[SITE] = opinion
            shared, lightest = for_one_copy(opinions, impersonal), mildest(opinions)
            by_recipient = self._apart(by_recipient, lightest, envelope)
            decision, opinions = lightest if by_recipient else shared, impersonal | opinions
            opinion = opinions[decision]
        elif not (envelope.answers_each or envelope.can_drop_recipients):
            by_recipient = {}
        if opinion and decision.rule == RuleCode.UNFAMILIAR:
            held_back = log_odds_of(decision.score) - log_odds_of(opinion.score)
            opinion = opinion.plus(Term("held back, as unfamiliar", held_back))
        result = FilterResult(decision, by_recipient, case.results, case.passages, shared=shared)
        if words and opinion:
            result.evidence = Evidence(words.scan, words.bags.keys[words.span], opinion)
        result.weighed, case.weighed = case.weighed, {}
        if words and len(result.weighed) > 1 and (of_site := self._opinion(SITE, case, words)):
            result.site_words = WordScore.of(of_site, words.category)
        if envelope.login and decision.verdict == "spam" and not case.recollection:
            result.counts_against_login = self._counts_against_login(decision, case, words)
        # Where a list has decided, the score no longer matters. A site's own rule may depend on it.
        second = self.second_opinion
        if second and mail.meaning is None and (ruled or any(0 < its.score < 1 for its in opinions)):
            try:
                result.question = second.question(case.passages, by_layer)
            except Exception as error:
                case.note_failure(MEANING, error)
        if ruled:
            result.checks = [*case.results, *dict.fromkeys(ruled)]
        result.fault = case.fault
        return result

    def _judge_for(
        self, address: str, case: _Case, words: _Words | None, is_personal: bool = True
    ) -> tuple[Decision, str, Opinion | None, tuple[CheckResult, ...]]:
        """With the name of their layer, what that makes of the words, and the rules that bear on them."""
        envelope = case.mail.envelope
        if is_personal:
            layer_name, policy = self._recipient(address, envelope)
        else:
            layer_name, policy = SITE, self._sites_policies(address, envelope.via, bool(envelope.login))[1]
        opinion = self._opinion(layer_name, case, words) if words else None
        score = WordScore.of(opinion, words.category) if words and opinion else None
        results = case.results and results_for(layer_name.removeprefix(USER_PREFIX), case.results)
        matched: tuple[CheckResult, ...] = ()
        if past := case.recollection:
            score = past.words[address] if is_personal else past.site_words
        if results and (limit := limit_among(results)):
            score = structs.replace(score or UNSCORED, limit=limit)
        if past:
            matched = past.rules_for(address, score_for_rules(score, policy))
        elif self._rulebook and case.findings:
            for_rules = score_for_rules(score, policy) if score else None
            try:
                matched = self._rulebook.results(case.findings, address, for_rules)
            except Exception as error:
                case.note_failure(RULES, error)
        if is_personal:
            case.weighed[address] = score, matched
        return decide([*results, *matched], score, policy, envelope), layer_name, opinion, matched

    def _opinion(self, layer_name: str, case: _Case, words: _Words) -> Opinion | None:
        try:
            opinion = self._model.personal_opinion(layer_name, words.of_site, words.bags, words.span)
        except Exception as error:
            # The site's opinion will not do: it may be the very one that this person has corrected.
            case.note_unscored(error)
            return None
        if second := self.second_opinion:
            try:
                return second.heard(case.mail, layer_name, opinion)
            except Exception as error:
                case.note_failure(MEANING, error)
        return opinion

    def _counts_against_login(self, spam: Decision, case: _Case, words: _Words | None) -> bool:
        if spam.is_by_rule:
            # Whoever tries several times to send a barred file has not had their account stolen.
            return spam.action == "deliver"
        # A recipient's own blocks, lessons or strictness must not get a colleague suspended.
        for_anybody, *_ = self._judge_for("", case, words)
        return for_anybody.verdict == "spam"


def _rulebook(config: Config) -> "Rulebook | None":
    if not config.rules:
        return None
    from mailguard.filter.rules.rulebook import Rulebook

    return Rulebook(config.rules, config.people)


def _second_opinion(config: Config, snapshot: Snapshot) -> "SecondOpinion | None":
    if not config.semantic.model or config.filter.scorer != "corrected":
        return None
    from mailguard.filter.second_opinion import SecondOpinion

    return SecondOpinion(config.semantic.model, snapshot, config)


def _layer_and_policy(
    config: Config, choices: dict[str, Filtering], address: str, via: str, has_login: bool
) -> tuple[str, Policy]:
    person = config.people.person(address)
    policy, filtering = policy_for(person, config), choices.get(person)
    if filtering:
        policy = policy.as_chosen(filtering)
    settings = policy.settings
    if via == "milter" and config.server.milter_quarantine_spam:
        settings = structs.replace(settings, quarantine_above=settings.spam_above)
    if has_login and (via == "spamd" or (via == "milter" and not config.server.milter_score_authenticated)):
        # Here a user's mail is scored to find a stolen account, and is not stopped for its score alone.
        settings = structs.replace(settings, quarantine_above=None, reject_above=None)
    return layer_of(person), policy._replace(settings=settings)
