"""The demo's steps, and what it tells the reader about each."""

import contextlib
import email.policy
import time
from collections import Counter
from collections.abc import Sequence
from email.parser import BytesHeaderParser
from typing import Any

import click

from mailguard.cli.demo import material
from mailguard.cli.demo.material import Unseen
from mailguard.cli.demo.senders import AUTHOR, BANK, Bank
from mailguard.cli.demo.site import HOST, Site, free_port
from mailguard.config.filter import FilterSettings
from mailguard.core.errors import MailguardError
from mailguard.core.safetext import printable
from mailguard.core.verdict import DECEPTION

_COLOURS = {"delivered": "green", "tagged": "yellow", "rejected": "red", "deferred": "magenta"}
_REJECT_CUTOFFS = (0.99, 0.999, 0.9999, 0.99999, 0.999999, 0.95)
_CLUES_SHOWN = 5


def run(site: Site, bank: Bank, spam: Sequence[str], ham: Sequence[str], keep: bool) -> None:
    catch_forgery(site, bank)
    unseen = learn(site, spam, ham)
    cutoff = reject_cutoff([result["score"] for result in site.ask("check", site.folder / "unseen")])
    with site.serving("--workers", "1", "--reject-above", str(cutoff)) as port:
        _heading(f"3. The daemon listens on {HOST}:{port} and delivers to a scratch Maildir")
        click.echo(
            f"   It tags from a score of {FilterSettings().spam_above}. By default it rejects nothing;"
        )
        click.echo(f"   here it has --reject-above {cutoff}, chosen to suit these messages.")
        send(site, port, unseen)
    if keep:
        show_console(site, cutoff, unseen if spam else material.write_sample(site.folder, "console"))


def catch_forgery(site: Site, bank: Bank) -> None:
    _heading("1. Day one: with nothing learned, it can tell who sent the mail, and see through a lie")
    click.echo(f"   A DNS server of the demo's own, on {site.dns_server}, has the records of {BANK}.")
    click.echo("   It would also mark plain spam already, by the general knowledge of its starter.")
    with site.serving("--workers", "1") as port:
        for story, client, raw in bank.letters():
            outcome = site.send(port, raw, AUTHOR, client)
            (path := site.folder / "letter.eml").write_bytes(raw)
            [working] = site.ask("verify", "--client", client, "--sender", AUTHOR, path)
            sentences = [check["sentence"] for check in working["checks"] if check["outcome"] != "none"]
            header = f"Authentication-Results: {outcome.authentication}"
            _show(outcome.fate, f"{story} ({client})", outcome.evidence, header, *sentences)
        story, client, raw = bank.deceptive_letter()
        outcome = site.send(port, raw, AUTHOR, client)
        path.write_bytes(raw)
        [explanation] = site.ask("explain", path)
        sentences = [check["sentence"] for check in explanation["checks"] if check["check"] == DECEPTION]
        _show(outcome.fate, story, outcome.evidence, f"X-Mailguard-Deception: {outcome.signs}", *sentences)


def show_console(site: Site, cutoff: float, mail: list[Unseen]) -> None:
    """Runs until it is interrupted."""
    options = ("--workers", "1", "--quarantine-above", str(cutoff), "--http", f"{HOST}:{free_port()}")
    with site.serving(*options) as port, contextlib.suppress(KeyboardInterrupt):
        _heading("6. The console")
        for _, path in mail:
            site.send(port, path.read_bytes())
        click.echo(
            f"   The daemon now holds spam instead of rejecting it, and was sent {len(mail)} messages."
        )
        link = site.console_link()
        click.echo(f"   It takes more on {HOST}:{port}. Sign in here, and press Ctrl-C when you are done:")
        click.secho(f"\n   {link}", bold=True)
        while True:
            time.sleep(3600)


def learn(site: Site, spam: Sequence[str], ham: Sequence[str]) -> list[Unseen]:
    """Train on the reader's mailboxes, or with none on the sample. Gives the messages held out."""
    if spam:
        _heading("2. Learning from a copy of your mail, with a few messages held out")
        skipped: list[str] = []
        unseen = material.write_own_mail(
            site.folder, {"ham": ham, "spam": spam}, lambda name, why: skipped.append(f"{name}: {why}")
        )
        if skipped:
            click.echo(f"   Skipped {len(skipped)}, such as {printable(skipped[0])}")
    else:
        _heading("2. Learning from a small sample, written for this project and not real mail")
        unseen = material.write_sample(site.folder)
    needed = FilterSettings().min_lessons
    for label in ("spam", "ham"):
        if (count := len(list((site.folder / label).iterdir()))) < needed:
            raise MailguardError(
                f"--{label} leaves {count} messages to learn from, and the filter needs {needed}"
            )
    site.train(site.folder / "spam", site.folder / "ham")
    [stats] = site.ask("stats")
    click.echo(f"   Learned {stats['spam']} spam and {stats['ham']} ham, with {stats['words']:,} words.")
    return unseen


def reject_cutoff(scores: list[float]) -> float:
    """A round cutoff with spam on both sides of it, if there is one, so that both fates are seen."""
    spam = [score for score in scores if score >= FilterSettings().spam_above]
    splitting = (cutoff for cutoff in _REJECT_CUTOFFS if spam and min(spam) < cutoff <= max(spam))
    return next(splitting, _REJECT_CUTOFFS[0])


def send(site: Site, port: int, unseen: list[Unseen]) -> None:
    _heading(f"4. Sending {len(unseen)} messages that it has not seen, over SMTP")
    fates: dict[str, Counter[str]] = {"ham": Counter(), "spam": Counter()}
    for label, path in unseen:
        raw = path.read_bytes()
        outcome = site.send(port, raw)
        fates[label][outcome.fate] += 1
        [explanation] = site.ask("explain", path)
        title = f"{printable(_subject(raw), 70)}  (really {label})"
        _show(outcome.fate, title, outcome.evidence, _reasons(explanation))
    _heading("5. What happened")
    for label, counts in fates.items():
        summary = ", ".join(f"{counts[fate]} {fate}" for fate in _COLOURS if counts[fate])
        click.echo(f"   Of {counts.total()} {label}: {summary}.")


def _show(fate: str, title: str, *lines: str) -> None:
    click.echo(f"\n   {click.style(f'{fate.upper():9}', fg=_COLOURS[fate], bold=True)}  {title}")
    for line in lines:
        click.echo(f"   {'':9}  {printable(line)}")


def _subject(raw: bytes) -> str:
    return str(BytesHeaderParser(policy=email.policy.default).parsebytes(raw)["Subject"] or "(no subject)")


def _reasons(explanation: dict[str, Any]) -> str:
    # "Dear" and "dear" are two clues to the filter, and one to a reader.
    weights: dict[str, float] = {}
    for clue in explanation["clues"]:
        weights.setdefault(clue["word"].lower()[:30], clue["weight"])
    strongest = list(weights)[:_CLUES_SHOWN]
    sides = {
        "spam": [f'"{word}"' for word in strongest if weights[word] > 0],
        "ham": [f'"{word}"' for word in strongest if weights[word] < 0],
    }
    reasons = "; ".join(f"{side} clues: {' '.join(words)}" for side, words in sides.items() if words)
    return reasons or f"decided by: {explanation['rule']}"


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)
