"""How mail is scored, and what a score leads to."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from mailguard.config.section import Section

ScorerName = Literal["corrected", "graham", "fisher", "multinomial", "binary", "bernoulli"]
Cutoff = Annotated[float, Meta(gt=0, le=1)]
DEFAULT_HAM_BELOW = 0.3
OBSERVING = "filter.mode is observe: verdicts are recorded, and no mail is refused, held or flagged as spam"


class BayesSettings(Section, frozen=True):
    priors: Annotated[
        Literal["observed", "balanced"],
        Meta(description="Whether a class starts with its share of the lessons, or all start level."),
    ] = "observed"
    drop_most_frequent: Annotated[
        int, Meta(ge=0, description="Ignore this many of the most frequent words.")
    ] = 0
    stop_words: Annotated[tuple[str, ...], Meta(description="Words to ignore.")] = ()


class FilterSettings(Section, frozen=True):
    mode: Annotated[
        Literal["act", "observe"],
        Meta(
            description="With `observe`, verdicts are only recorded: no mail is refused, held, tagged or "
            "flagged for one, and another filter's headers stay."
        ),
    ] = "act"
    scorer: Annotated[ScorerName, Meta(description="The classifier. All work on the same store.")] = (
        "corrected"
    )
    starter: Annotated[
        bool,
        Meta(
            description="Whether the default scorer has built-in knowledge of everyday mail and of spam, "
            "beneath your own lessons. On that alone, mail is marked but never held or refused."
        ),
    ] = True
    spam_above: Annotated[
        Cutoff,
        Meta(
            description="Mail that scores this or more is `spam`. The cutoffs must be in order: "
            "`ham_below` ≤ `spam_above` ≤ `quarantine_above` ≤ `reject_above`."
        ),
    ] = 0.9
    ham_below: Annotated[
        Cutoff, Meta(description="Mail that scores less is `ham`; between the cutoffs it is `unsure`.")
    ] = DEFAULT_HAM_BELOW
    quarantine_above: Annotated[
        Cutoff | None,
        Meta(description="Hold mail that scores this or more in the quarantine. Unset, nothing is held."),
    ] = None
    reject_above: Annotated[
        Cutoff | None,
        Meta(description="Refuse mail that scores this or more with 550 5.7.1. Unset, nothing is refused."),
    ] = None
    subject_tag: Annotated[
        str,
        Meta(
            pattern=r"^[ -~]{0,40}\Z",
            description="Up to 40 ASCII characters to put before the subject of spam, such as `[SPAM]`. "
            "A changed subject breaks DKIM signatures.",
        ),
    ] = ""
    min_lessons: Annotated[
        int, Meta(ge=1, description="Your lessons judge mail once this many of each class are learned.")
    ] = 25
    bayes: BayesSettings = BayesSettings()

    @property
    def has_starter(self) -> bool:
        """The classics stay as the textbooks define them."""
        return self.starter and self.scorer == "corrected"

    @property
    def observes(self) -> bool:
        return self.mode == "observe"


class SemanticSettings(Section, frozen=True):
    model: Annotated[
        Path | None,
        Meta(
            description="A folder with a sentence-embedding model, which is asked about doubtful mail. "
            "`semantic fetch` makes one. Needs the `semantic` extra."
        ),
    ] = None
    timeout_seconds: Annotated[
        float,
        Meta(gt=0, le=30, description="How long the daemon waits for the model before the words decide."),
    ] = 1.0
