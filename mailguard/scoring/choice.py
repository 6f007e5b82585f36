"""The scorers by name."""

from mailguard.config.filter import FilterSettings
from mailguard.scoring import blend, corrected
from mailguard.scoring.opinion import Judge, opinions_of
from mailguard.scoring.scores import Scorer


def judge_for(settings: FilterSettings) -> Judge:
    if settings.scorer == "corrected":
        return blend.shipped_judge(settings.starter, settings.min_lessons)
    scorer = scorer_for(settings)
    return lambda layer, bags, _signals: opinions_of(scorer(layer, bags), layer, bags)


def scorer_for(settings: FilterSettings) -> Scorer:
    # The classics are imported on demand, to keep them out of every command's start-up.
    match settings.scorer:
        case "corrected":
            return corrected.score
        case "graham":
            from mailguard.scoring import graham

            return graham.score
        case "fisher":
            from mailguard.scoring import fisher

            return fisher.score
        case form:
            from mailguard.scoring.bayes import BayesScorer

            return BayesScorer(form, settings.bayes)
