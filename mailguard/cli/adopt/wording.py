"""The plan and the trial, in lines for a person to read."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date

from mailguard.cli.adopt.learning import Trial
from mailguard.cli.adopt.plan import Plan
from mailguard.cli.adopt.reading import Specimen
from mailguard.config import Config
from mailguard.core.safetext import printable
from mailguard.learning.mailboxes.maildirs import decoded_name
from mailguard.store.lessons import LABELS

_MOST_FOLDERS = 40
_Z_95 = 1.96
_WHY = {
    "inbox": "the inbox: ham, once read or some days old",
    "kept": "for keeping: ham",
    "junk": "Junk: spam",
    "unknown": "role unknown: only what is answered, flagged or marked",
    "ignored": "not read: deleted, sent, shared or ambiguous mail",
}


def plan_lines(plan: Plan) -> Iterator[str]:
    """Folders of one name are counted together, across the accounts."""
    to_learn, held_back, disputed = plan.sample
    accounts, sizes, taught = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[object]()
    for survey in plan.surveys.values():
        accounts.update(("ignored", _shown(name)) for name in survey.passed_over)
        for name, (role, messages) in survey.folders.items():
            accounts[role, _shown(name)] += 1
            sizes[role, _shown(name)] += messages
    for specimen in to_learn:
        taught[
            plan.surveys[specimen.account].folders[specimen.folder].role,
            _shown(specimen.folder),
            specimen.label,
        ] += 1
    rows = sorted(accounts, key=lambda row: (list(_WHY).index(row[0]), -sizes[row], row))
    yield f"{'Folder':24} {'Accounts':>8} {'Messages':>9} {'Spam':>6} {'Ham':>6}  Why"
    for kind, why in _WHY.items():
        its_rows = [row for row in rows if row[0] == kind]
        for row in its_rows[:_MOST_FOLDERS]:
            size, spam, ham = (
                "-" if kind == "ignored" else sizes[row],
                *(taught[*row, label] for label in LABELS),
            )
            yield f"{row[1]:24} {accounts[row]:8} {size:>9} {spam:6} {ham:6}  {why}"
        if rest := its_rows[_MOST_FOLDERS:]:
            yield f"... and {len(rest)} smaller folders of this kind"
    yield ""
    if any(kind == "unknown" for kind, _ in rows):
        yield "To learn from a folder of unknown role, list it in following.ham_folders or junk_folders."
    for label in LABELS:
        yield _class_line(
            label, [specimen for specimen in to_learn if specimen.label == label], len(plan.surveys)
        )
    if disputed:
        yield f"Left out: {disputed} that one account has as spam and another as ham."
    held = Counter(specimen.label for specimen in held_back)
    yield f"Held back, to measure with: {held['spam']} later spam and {held['ham']} later ham."


def trial_lines(trial: Trial, tried: Sequence[Specimen]) -> Iterator[str]:
    if not trial:
        yield "No error rate was measured: there was too little mail to hold any back."
        return
    yield "On the later mail that was held back, of which no copy was learned:"
    for label, title, errors in (
        ("ham", "Good mail called spam", trial["ham", "spam"]),
        ("spam", "Spam missed", trial["spam", "ham"] + trial["spam", "unsure"]),
    ):
        if not (total := sum(count for (actual, _), count in trial.items() if actual == label)):
            yield f"  {title}: not measured, as none was held back"
            continue
        bound = upper_bound(errors, total)
        yield f"  {title}: {errors} of {total} ({errors / total:.1%}). The true rate may reach {bound:.1%}."
    yield f"  Passed as unsure: {trial['ham', 'unsure']} ham and {trial['spam', 'unsure']} spam."
    yield "A small sample shows little. The limits are of 95% intervals, and hold only for mail like this."
    if presumed := sum(specimen.presumed for specimen in tried):
        yield f"Nobody judged {presumed} of the {len(tried)}, so an error may be the old filter's."


def next_steps(config: Config, is_trained: bool) -> Iterator[str]:
    yield "Next:"
    if not is_trained:
        yield "- Name more accounts or folders, raise --days, or use `mailguard train` on sorted mail."
    if not config.filter.observes:
        yield "- Set `filter: {mode: observe}` to run beside the old filter without changing any mail's fate."
    yield "- Connect your mail server with `mailguard setup`, and check it with `mailguard doctor`."
    yield "- Judge the disagreements in `mailguard console`. When you are content, remove filter.mode."
    if not config.sources:
        yield "- List the accounts under `sources`, so that `retrain` goes on learning from them."


def upper_bound(errors: int, total: int) -> float:
    """The top of Wilson's score interval, which is sound for few errors or none."""
    spread = _Z_95 * math.sqrt(errors * (total - errors) / total + _Z_95**2 / 4)
    return (errors + _Z_95**2 / 2 + spread) / (total + _Z_95**2)


def _class_line(label: str, specimens: list[Specimen], accounts: int) -> str:
    if not specimens:
        return f"To learn as {label}: nothing."
    shares, times = (
        Counter(specimen.account for specimen in specimens),
        [specimen.received for specimen in specimens],
    )
    judged = sum(not specimen.presumed for specimen in specimens)
    line = (
        f"To learn as {label}: {len(specimens)}, of {date.fromtimestamp(min(times))} to "
        f"{date.fromtimestamp(max(times))}. People sorted {judged}; the rest are presumed."
    )
    if accounts == 1:
        return line
    ((name, most),) = shares.most_common(1)
    return f"{line}\n  From {len(shares)} of {accounts} accounts. At most {most} from one: {printable(name)}"


def _shown(folder: str) -> str:
    return printable(decoded_name(folder).lstrip(".") or "INBOX", 60)
