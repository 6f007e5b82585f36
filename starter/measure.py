"""The starter's figures. Each is of one source's mail, by a starter and a blend built without it."""

import random
from collections import defaultdict
from collections.abc import Sequence

from mailguard.cli.evaluation.metrics import Ranking
from mailguard.core.signs import show_deception
from mailguard.core.verdict import RuleCode
from mailguard.scoring.blend import BlendedJudge
from mailguard.scoring.layer import Layer
from mailguard.scoring.learner import Learner, examples_in
from mailguard.scoring.opinion import Opinion
from mailguard.scoring.starter import category
from starter.build import build
from starter.sites import SITES, as_received, by_class, scarce, split, taught
from starter.sources import STREAMS, Sample, padded

_MIN_LESSONS, _CUTOFF = 25, 0.9
_HARSHER_CUTOFFS = 0.99, 0.999, 0.9999


def measure(mail: dict[str, list[Sample]], sources: Sequence[str]) -> None:
    for source in sources:
        words, blend = build({name: stream for name, stream in mail.items() if stream[0].source != source})
        judge = BlendedJudge(blend, words, _MIN_LESSONS)
        print(f"\nWithout {source}", flush=True)
        for name in (name for name, its in STREAMS.items() if its == source):
            _untaught(judge, mail[name])
            if unfamiliar := [it for it in by_class(mail[name])[1] if it.kind or name in ("turkish", "usrp")]:
                _on_other_sites(judge, unfamiliar, mail)
            if name in SITES:
                _as_a_site(judge, mail[name])


def _untaught(judge: BlendedJudge, stream: list[Sample]) -> None:
    groups = defaultdict(list)
    for sample in stream:
        groups["spam" if sample.is_spam else sample.kind or "ham"].append(sample)
    for kind, samples in groups.items():
        print(f"  untrained, {stream[0].stream}'s {len(samples)} {kind}: {_marked(judge, Layer(), samples)}")
    for kind, samples in groups.items():
        named = [
            category(judge.words.lookup(sample.bag.keys).sum(axis=0).tolist())
            for sample in samples
            if not sample.is_spam
        ]
        if named:
            shares = (
                f"{name} {100 * named.count(name) / len(named):.0f}%" for name in ("newsletter", "notice")
            )
            print(f"  categories of its {kind}: {', '.join(shares)}")


def _on_other_sites(judge: BlendedJudge, everyday: list[Sample], mail: dict[str, list[Sample]]) -> None:
    for name in (name for name in SITES if STREAMS[name] != everyday[0].source):
        earlier, later = split(mail[name])
        chance, local = random.Random(0), by_class(later)[0]
        received = [as_received(sample, chance.choice(local)) for sample in everyday]
        kind = everyday[0].kind or "ham"
        shares = [_marked(judge, layer, some) for layer in _layers(earlier) for some in (everyday, received)]
        print(f"  its {kind} on {name}, as it is and readdressed; with scarce spam: {shares}")


def _as_a_site(judge: BlendedJudge, stream: list[Sample]) -> None:
    name, (earlier, later) = stream[0].stream, split(stream)
    spam, ham = by_class(later)
    in_front = list(padded(spam, ham or by_class(earlier)[1], random.Random(0), in_front=1))
    for layer, how in zip(_layers(earlier), ("trained", "with scarce spam"), strict=True):
        shares = [_marked(judge, layer, some) for some in (ham, spam, in_front)]
        print(f"  {name} {how}: later ham, later spam, and that with its ham in front: {shares}")
    _replayed(judge, stream)


def _replayed(judge: BlendedJudge, stream: list[Sample]) -> None:
    learner, seen, opinions = Learner(), set(), []
    for sample in stream:
        opinions += judge(learner.layer(), sample.bag, [sample.signals])
        if sample.digest not in seen:
            seen.add(sample.digest)
            learner.learn(examples_in(sample.bag, [sample.is_spam]))
    labels = [sample.is_spam for sample in stream]
    ranking = Ranking(labels, [opinion.score for opinion in opinions])
    print(f"  replayed: (1-ROCA)% {ranking.error():.3f}, missed {ranking.spam_missed(0.1):.1f}%")
    for cutoff in (_CUTOFF, *_HARSHER_CUTOFFS):
        ham, spam = (
            [
                _passes(opinion, cutoff)
                for opinion, is_spam in zip(opinions, labels, strict=True)
                if is_spam == label
            ]
            for label in (False, True)
        )
        print(
            f"    from {cutoff}: {sum(ham)} of {len(ham)} ham, {100 * sum(spam) / len(spam):.1f}% of spam",
            flush=True,
        )


def _passes(opinion: Opinion, cutoff: float) -> bool:
    """As `decide()` has it: the starter only marks, and lessons count once there are enough."""
    if opinion.rule == RuleCode.STARTER:
        return opinion.score >= cutoff == _CUTOFF
    return opinion.score >= cutoff and min(opinion.layer.spam, opinion.layer.ham) >= _MIN_LESSONS


def _layers(lessons: list[Sample]) -> tuple[Layer, Layer]:
    spam, ham = by_class(lessons)
    return taught(lessons), taught([*scarce(spam, ham), *ham])


def _marked(judge: BlendedJudge, layer: Layer, samples: Sequence[Sample]) -> str:
    marked = sum(
        show_deception(sample.signals) or _passes(judge(layer, sample.bag, [sample.signals])[0], _CUTOFF)
        for sample in samples
    )
    return f"{100 * marked / max(len(samples), 1):.1f}%"
