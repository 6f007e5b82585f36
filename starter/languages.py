"""Tells the language of public mail, by the words of the model-written mail, whose language is known."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from mailguard.message.features.tokens import Keys

ENGLISH = "en"
_COMMON_SHARE, _LEAST_VOTES = 0.05, 3


class Languages:
    """A word votes for the one language in which it is common, if there is only one."""

    def __init__(self, texts: Iterable[tuple[str, Keys]]) -> None:
        messages: Counter[str] = Counter()
        holding: dict[str, Counter[int]] = defaultdict(Counter)
        for language, keys in texts:
            messages[language] += 1
            holding[language].update(keys.tolist())
        common = defaultdict(list)
        for language, counts in holding.items():
            for key, count in counts.items():
                if count >= _COMMON_SHARE * messages[language]:
                    common[key].append(language)
        self._votes = {key: languages[0] for key, languages in common.items() if len(languages) == 1}

    def of(self, keys: Keys) -> str:
        votes = Counter(filter(None, map(self._votes.get, keys.tolist())))
        language, count = max(votes.items(), key=lambda vote: vote[1], default=(ENGLISH, 0))
        return language if count >= _LEAST_VOTES else ENGLISH
