"""Which personal layers to refit. Their steps were fitted on top of the site, which keeps changing."""

import time
from collections.abc import Mapping

from mailguard.store.lessons import AGREED, SITE, USER_PREFIX
from mailguard.store.words import LayerRow

# How far the site may grow or shrink under a personal layer before its steps no longer suit.
_DRIFT = 0.25
# Layers that are only a little behind take turns, about this many lessons at a time.
_LESSONS_IN_A_TURN = 1000
_NONE = LayerRow(0, 0, "", "")


def fit_mark(layer: str, own: LayerRow, site: LayerRow, agreed: LayerRow, is_final: bool = True) -> str:
    """The stamps that a refit depends on and, for a person, the site's size and the time."""
    if layer == SITE:
        return f"{own.stamp} {own.stamp}"
    size = site.spam + site.ham + agreed.spam + agreed.ham
    beneath = f"{site.stamp}+{agreed.stamp}" if is_final else "-"
    return f"{own.stamp} {beneath} {size} {time.time_ns()}"


def due_for_refit(layers: Mapping[str, LayerRow], all_urgent: bool) -> list[str]:
    """One turn's worth, urgent ones first: those that changed, or whose site has drifted.

    With `all_urgent`, those come on top of the turn.
    """
    site, agreed = layers.get(SITE, _NONE), layers.get(AGREED, _NONE)
    urgent, behind = [], []
    for name, row in layers.items():
        if not name.startswith(USER_PREFIX):
            continue
        own, beneath, size, _ = fit_mark(name, row, site, agreed).split(" ")
        then = row.fitted.split(" ")
        if len(then) != 4 or then[0] != own or abs(int(size) - int(then[2])) > _DRIFT * int(then[2]):
            urgent.append(name)
        elif then[1] != beneath:
            behind.append((int(then[3]), name))
    due = sorted(urgent) if all_urgent else []
    room = _LESSONS_IN_A_TURN
    for name in (*([] if all_urgent else sorted(urgent)), *(name for _, name in sorted(behind))):
        if room <= 0:
            break
        due.append(name)
        room -= layers[name].spam + layers[name].ham
    return due
