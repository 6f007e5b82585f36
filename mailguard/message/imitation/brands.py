"""The brands that are often imitated, and their real domains."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from mailguard.core.addresses import readable
from mailguard.core.free_mail import is_free_mail
from mailguard.message.imitation.domains import Likeness, Whose, likeness_of
from mailguard.message.imitation.hosts import Host, host_of
from mailguard.message.imitation.names import Claim, claim_in
from mailguard.message.imitation.spelling import MIN_FOR_A_SLIP, NameIndex, Original, latin_words

Brand = tuple[Sequence[str], Sequence[str]]
"""Its names, and its domains."""
_ORDINARY = "~"
_REMEMBERED = 4096


class Brands:
    """The site's own domains are held as brands too, each named for itself."""

    def __init__(self, brands: Iterable[Brand], whose: Whose = Whose.BRAND) -> None:
        self.whose = whose
        self.titles: dict[str, str] = {}
        """For each real domain, the name of its brand."""
        names: list[Original] = []
        domains: list[Original] = []
        for spellings, real in brands:
            title = spellings[0].lstrip(_ORDINARY)
            is_ordinary = {_letters(name): name.startswith(_ORDINARY) for name in spellings}
            names += [Original(name, real[0], title, flag) for name, flag in is_ordinary.items()]
            self.titles |= dict.fromkeys(real, title)
            # Reversed, so that of a name's domains the first is the one that is shown.
            for name, domain in {_name_in(domain): domain for domain in reversed(real)}.items():
                if name in is_ordinary or domain == real[0] or name.removesuffix("online") in is_ordinary:
                    domains.append(
                        Original(name, domain, title, is_ordinary.get(name, len(name) <= MIN_FOR_A_SLIP))
                    )
        self._names, self._domains = NameIndex(names), NameIndex(domains)
        self.likeness = lru_cache(_REMEMBERED)(self._likeness)
        self.claim = lru_cache(_REMEMBERED)(self._claim)

    def owner_of(self, host: Host) -> str:
        return self.titles.get(host.site, "")

    def has_name(self, word: str) -> bool:
        return bool(self._names.alike(word))

    def _likeness(self, host: Host) -> Likeness | None:
        return (
            None
            if self.owner_of(host) or is_well_known(host)
            else likeness_of(host, self._domains, self.whose)
        )

    def _claim(self, display_name: str) -> Claim | None:
        return claim_in(display_name, self._names)


def _letters(name: str) -> str:
    return "".join(latin_words(name))


def _name_in(domain: str) -> str:
    return _letters(readable(domain.partition(".")[0]))


def is_well_known(host: Host) -> bool:
    """Such a host imitates nobody, however like another it is."""
    return host.site in shipped_brands().titles or is_free_mail(host.domain)


def named_for_themselves(domains: Iterable[str]) -> Iterator[Brand]:
    for site in dict.fromkeys(host_of(domain).site for domain in domains):
        yield [readable(site.partition(".")[0])], [site]


@cache
def shipped_brands() -> Brands:
    lines = Path(__file__).with_name("brands.txt").read_text("utf-8").splitlines()
    entries = [line.partition(": ") for line in lines if line and not line.startswith("#")]
    return Brands((names.split(", "), domains.split()) for names, _, domains in entries)
