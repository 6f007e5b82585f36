"""Which person an address or a login name stands for."""

from collections.abc import Iterable, Mapping

from mailguard.config.server import Domain
from mailguard.core.addresses import domain_of, parse_user, readable, shorter_forms


def whole_domain(text: str) -> str:
    """The domain in `@domain` or `*@domain`, and empty for other forms. Raises ValueError if it is none."""
    local, at, domain = text.strip().rpartition("@")
    return Domain(domain).name if at and local in ("", "*") else ""


def bare_domain(text: str) -> str:
    """The domain that a name without `@` may be, or else empty. `ann.lee` may also be a login name."""
    try:
        return Domain(text).name if "." in text.strip(".") else ""
    except ValueError:
        return ""


def parse_name(text: str) -> str:
    """A canonical address, login name or `@domain`. Raises ValueError."""
    return "@" + domain if (domain := whole_domain(text)) else parse_user(text)


class Aliases:
    def __init__(self, entries: Mapping[str, str], in_full: Iterable[str], delimiters: str) -> None:
        """`in_full` are further addresses that the config names. Raises ValueError."""
        self._delimiters = delimiters
        self.entries: dict[str, str] = {}
        """Canonical, with `@domain` for a whole domain."""
        for alias, main in entries.items():
            try:
                name, target = parse_name(alias), parse_name(main)
            except ValueError:
                raise ValueError(f"expected an address on each side of {alias}: {main}".rstrip()) from None
            _add(self.entries, name, target)
        self._domains: dict[str, str] = {}
        """To a person, or to `@domain` for the same user there."""
        self._names = {name: name for name in in_full}
        for name, target in self.entries.items():
            self._enter(name, target)
        for name, target in self.entries.items():
            self._refuse_chain(name, target)

    def person(self, address: str) -> str:
        forms = shorter_forms(address, self._delimiters)
        if named := self._first_named(forms):
            return named
        target = self._domains.get(domain_of(address)) if self._domains else None
        if not target:
            return forms[-1]
        if not target.startswith("@"):
            return target
        forms = [form.rpartition("@")[0] + target for form in forms]
        return self._first_named(forms) or forms[-1]

    def has_people_in(self, domain: str) -> bool:
        """False if every address there is an alias of one elsewhere."""
        targets = (self._domains.get(domain, "@" + domain), *self._names.values())
        return any(target.endswith("@" + domain) for target in targets)

    def _first_named(self, forms: list[str]) -> str:
        return next((self._names[form] for form in forms if form in self._names), "")

    def _enter(self, name: str, target: str) -> None:
        domain = whole_domain(name) or bare_domain(name)
        if target.startswith("@") and not domain:
            raise ValueError(f"{readable(name)} is one user, so it cannot lead to all of {readable(target)}")
        if name.startswith("@") and bare_domain(target):
            raise ValueError(f"{readable(name)} must lead to an address, or to a domain written @{target}")
        if domain:
            _add(self._domains, domain, "@" + other if (other := bare_domain(target)) else target)
        if not target.startswith("@"):
            self._names.setdefault(target, target)
            if not name.startswith("@"):
                self._names[name] = target

    def _refuse_chain(self, name: str, target: str) -> None:
        further = self.entries.get(target, target)
        if target.startswith("@"):
            further = self._domains.get(target[1:], target)
        if further != target:
            raise ValueError(f"{readable(name)} leads to {readable(target)}, which is itself an alias")


def _add(table: dict[str, str], name: str, target: str) -> None:
    if (earlier := table.setdefault(name, target)) != target:
        raise ValueError(f"{readable(name)} leads both to {readable(earlier)} and to {readable(target)}")
