"""Learns those presumptions that the caps and the balance admit, and withdraws those whose time is over."""

from collections.abc import Sequence
from typing import NamedTuple

from mailguard.config.tenants import owner_of
from mailguard.core.clock import WatchedClock
from mailguard.core.verdict import Label
from mailguard.learning.training.autolearn.balance import LessonCounts, allowance, room
from mailguard.learning.training.autolearn.ledger import DAY, Ledger, Quota, open_ledger, unforgotten
from mailguard.learning.training.intake import Material
from mailguard.learning.training.trainer import Teaching, Trainer
from mailguard.message.features.tokens import Scan
from mailguard.scoring import corrected
from mailguard.store.db.database import placeholders
from mailguard.store.lessons import LABELS, SITE, USER_PREFIX, agreed_in, chunks, layer_of
from mailguard.store.personal import PersonalLayers, site_lessons
from mailguard.store.presumed import MARK, PRESUMED_DAYS, TEACHERS
from mailguard.store.snapshot import Snapshot

_KEPT_SECONDS = PRESUMED_DAYS * DAY
# In 30 days a sender gets this many days' worth, so that patience gains little.
_DAYS_A_MONTH = 4
_AUTHORS_A_DOMAIN = 4
# The score never gives a label, but it can refuse one: a copy of known ham, or a correspondent's spam.
_NOT_SPAM_BELOW, _NOT_HAM_FROM, _LESSONS_TO_REFUSE = 0.3, 0.9, 5
_IS_PRESUMED = f"presumed = 1 AND teacher IN ({', '.join(map(repr, TEACHERS))})"


class Presumption(NamedTuple):
    material: Material
    label: Label
    teacher: str
    senders: tuple[str, ...]
    """Every name that its sender goes by. Each has a cap, so that varying only some of them gains nothing."""
    shared: tuple[str, ...] = ()
    """Names that several honest senders may share, which have a higher cap."""
    tenant: str = ""


def learn_presumptions(
    trainer: Trainer, presumptions: Sequence[Presumption], upkeep: bool
) -> list[Presumption]:
    """Each is for its tenant, or the site. `upkeep` also withdraws lessons where none are offered."""
    tenants = {"", *(presumption.tenant for presumption in presumptions)}
    if upkeep:
        layers = trainer.store.database.query(f"SELECT DISTINCT layer FROM lessons WHERE {_IS_PRESUMED}")
        tenants |= {trainer.config.tenancy.of_owner(layer.removeprefix(USER_PREFIX)) for (layer,) in layers}
    return [
        learned
        for tenant in sorted(tenants)
        for learned in AutoLearner(trainer, tenant).learn(
            [own for own in presumptions if own.tenant == tenant]
        )
    ]


class AutoLearner:
    """For the site, or for one tenant, whose lessons are counted on top of the site's."""

    def __init__(self, trainer: Trainer, tenant: str = "") -> None:
        self._tenant, self._layer = tenant, layer_of(owner_of(tenant))
        self._trainer, self._store, self._config = trainer, trainer.store, trainer.config
        self._snapshot = Snapshot(self._config.state_dir)

    def learn(self, presumptions: Sequence[Presumption]) -> list[Presumption]:
        """Returns the presumptions that became lessons."""
        admitted: list[Presumption] = []
        if presumptions:
            # Workers take turns here, and a failure to learn gives the quotas back.
            with open_ledger(self._config) as ledger:
                if admitted := self._admit(presumptions, ledger):
                    self._trainer.learn(map(_teaching, admitted), self._layer)
        self._withdraw()
        return admitted

    def _admit(self, presumptions: Sequence[Presumption], ledger: Ledger) -> list[Presumption]:
        counts, admitted = self._count_lessons(), list[Presumption]()
        if self._is_left_to_people(counts):
            return []
        self._snapshot.refresh()
        taught = self._taught([presumption.material.digest for presumption in presumptions])
        for label in ("ham", "spam"):
            day = Quota(label, self._config.learning.daily_limit).of(self._tenant)
            places = min(room(counts, label, self._config), ledger.left(day))
            for presumption in presumptions:
                if not places or presumption.label != label or presumption.material.digest in taught:
                    continue
                quotas = [quota.of(self._tenant) for quota in self._quotas(presumption)]
                # Ham may replace a copy that a stranger was quicker to send, but not the other way round.
                bars = unforgotten(presumption.material.digest), _once(presumption.material.digest, "ham")
                is_open = all(map(ledger.left, [bars[0], *(bar.of(self._tenant) for bar in bars), *quotas]))
                if is_open and not self._is_contradicted(presumption):
                    ledger.use([day, *quotas])
                    admitted.append(presumption)
                    counts.presumed[label] += 1
                    places -= 1
        return admitted

    def _is_left_to_people(self, counts: LessonCounts) -> bool:
        """Where only people's own filters are trained, presumed lessons would weaken those."""
        least = self._config.filter.min_lessons
        if any(counts.presumed.values()) or counts.taught["spam"] >= least:
            return False
        layers = self._store.words.layers().items()
        return any(min(row.spam, row.ham) >= least and self._is_users(name) for name, row in layers)

    def _is_users(self, layer: str) -> bool:
        """Whether it is that of a person here: in this tenant, or for the site in none."""
        if not layer.startswith(USER_PREFIX) or layer == self._layer:
            return False
        return self._config.tenancy.of_owner(layer.removeprefix(USER_PREFIX)) == self._tenant

    def _quotas(self, presumption: Presumption) -> list[Quota]:
        limit = self._config.learning.sender_daily_limit
        limits = dict.fromkeys(presumption.senders, limit) | dict.fromkeys(
            presumption.shared, limit * _AUTHORS_A_DOMAIN
        )
        quotas = [Quota(f"{presumption.label} from {name}", most) for name, most in limits.items()]
        quotas += [Quota(daily.name, daily.limit * _DAYS_A_MONTH, 30 * DAY) for daily in quotas]
        return [*quotas, _once(presumption.material.digest, presumption.label)]

    def _is_contradicted(self, presumption: Presumption) -> bool:
        site = PersonalLayers(self._snapshot, self._config.people).common(self._tenant)
        if min(site.spam, site.ham) < _LESSONS_TO_REFUSE:
            return False
        score = float(corrected.score(site, Scan([presumption.material.passages]).bags()).scores[0])
        return score < _NOT_SPAM_BELOW if presumption.label == "spam" else score >= _NOT_HAM_FROM

    def _taught(self, digests: Sequence[bytes]) -> set[bytes]:
        """The messages that a person has taught, to the site or to their own layer."""
        found: set[bytes] = set()
        for some in chunks(digests):
            sql = (
                f"SELECT digest, layer FROM lessons WHERE digest IN ({placeholders(some)}) "
                f"AND NOT ({_IS_PRESUMED})"
            )
            rows = self._store.database.query(sql, some)
            found.update(
                digest for digest, layer in rows if layer in (SITE, self._layer) or self._is_users(layer)
            )
        return found

    def _count_lessons(self) -> LessonCounts:
        sql = f"SELECT label, count(*) FROM lessons WHERE layer = ? AND {_IS_PRESUMED} GROUP BY label"
        with self._store.database.reading():
            counted: dict[str, int] = dict(self._store.database.query(sql, [self._layer]))
            layers = self._store.words.layers()
        presumed = {label: counted.get(label, 0) for label in LABELS}
        spam, ham = site_lessons(layers, self._config.store.agreement)
        for name in (self._layer, agreed_in(self._tenant)) if self._tenant else ():
            if name in layers:
                spam, ham = spam + layers[name].spam, ham + layers[name].ham
        stored = sum(
            row.spam + row.ham for name, row in layers.items() if name == SITE or name.startswith(USER_PREFIX)
        )
        taught: dict[Label, int] = {"spam": spam - presumed["spam"], "ham": ham - presumed["ham"]}
        return LessonCounts(taught, presumed, stored - sum(presumed.values()))

    def _withdraw(self) -> None:
        query = self._store.database.query
        horizon = WatchedClock(self._config.state_dir).horizon(PRESUMED_DAYS)
        sql = f"SELECT digest, taught_at FROM lessons WHERE layer = ? AND {_IS_PRESUMED} AND taught_at < ?"
        over = [
            digest
            for digest, moment in query(sql, [self._layer, int(horizon.before)])
            if horizon.is_past(moment)
        ]
        # Presumed lessons also go once a user has taught their own layer the opposite.
        sql = (
            "SELECT digest, layer FROM lessons WHERE presumed = 0 AND (digest, label) IN "
            "(SELECT digest, CASE label WHEN 'ham' THEN 'spam' ELSE 'ham' END FROM lessons "
            f"WHERE layer = ? AND {_IS_PRESUMED})"
        )
        opposed = query(sql, [self._layer])
        if over := over + [digest for digest, layer in opposed if not self._tenant or self._is_users(layer)]:
            self._trainer.forget(list(dict.fromkeys(over)), self._layer)
        for label in LABELS:
            counts = self._count_lessons()
            if (excess := counts.presumed[label] - allowance(counts, label, self._config)) > 0:
                sql = (
                    f"SELECT digest FROM lessons WHERE layer = ? AND {_IS_PRESUMED} AND label = ? ORDER BY id"
                )
                oldest = query(f"{sql} LIMIT ?", [self._layer, label, excess])
                self._trainer.forget([row[0] for row in oldest], self._layer)


def _once(digest: bytes, label: Label) -> Quota:
    return Quota(f"{label} {digest.hex()}", 1, _KEPT_SECONDS)


def _teaching(presumption: Presumption) -> Teaching:
    marked = Material(presumption.material.digest, [*presumption.material.passages, MARK])
    return Teaching(
        marked if presumption.label == "spam" else presumption.material,
        presumption.label,
        "",
        presumption.teacher,
        True,
    )
