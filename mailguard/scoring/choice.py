"""The scorers by name."""

from mailguard.config.filter import FilterSettings
from mailguard.scoring import corrected
from mailguard.scoring.scores import Scorer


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
