"""A store and an engine in this process, for tests that do not need the command line."""

import yaml

from mailguard.config import load_config
from mailguard.core.verdict import Outcome
from mailguard.filter.checks.check import Mail
from mailguard.filter.engine import Engine
from mailguard.filter.grounds import Judged, pack_grounds
from mailguard.learning.training.backup import verify
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.records.history.recording import HistoryRecord, rows_for, write_rows
from mailguard.store.lessons import SITE, layer_of
from mailguard.store.store import open_store
from tests.support.envelopes import envelope_of
from tests.support.mail import sample

DELIVERED = Outcome("delivered", "250 OK")


def record_of(mail, result, outcomes=(DELIVERED,)):
    excerpt, grounds = Judged.of(mail, result).excerpt(), pack_grounds(mail.envelope, result)
    return HistoryRecord(
        mail.envelope,
        result.overall,
        outcomes[0],
        outcomes,
        result.by_recipient,
        result.checks,
        excerpt,
        grounds=grounds,
        sketch=mail.sketch,
        sender_key=mail.sender_key,
    )


class Site:
    def __init__(self, folder, url=None, **settings):
        self.url = url
        folder.mkdir(parents=True, exist_ok=True)
        self.file, self.state = folder / "mailguard.yaml", folder / "state"
        self.configure(**settings)

    def configure(self, **settings):
        if self.url:
            settings["store"] = {"url": self.url, **settings.get("store", {})}
        self.file.write_text(yaml.safe_dump({"state_dir": str(self.state), **settings}))
        self.config = load_config(self.file)
        self.engine = Engine(self.config)
        return self

    def teach(self, *lessons, user="", **details):
        """Each lesson is (label, raw)."""
        with open_trainer(self.config) as trainer:
            teachings = [Teaching(trainer.material(raw), label, **details) for label, raw in lessons]
            return trainer.learn(teachings, layer_of(user))

    def trained(self, count=40):
        self.teach(*[(label, sample(label, n)) for label in ("spam", "ham") for n in range(count)])
        return self

    def forget(self, *raws, user=""):
        with open_trainer(self.config) as trainer:
            return trainer.forget([trainer.material(raw).digest for raw in raws], layer_of(user))

    def refit(self):
        with open_trainer(self.config) as trainer:
            trainer.refit()

    def judge(self, raw, *recipients, **envelope):
        return self.result(raw, *recipients, **envelope).overall

    def result(self, raw, *recipients, **envelope):
        return self.engine.judge(Mail(envelope_of(recipients=recipients, **envelope), raw))

    def history_rows(self, raw, host="mx", **envelope):
        """As if the proxy had delivered it."""
        result = self.engine.judge(mail := Mail(envelope_of("smtp", **envelope), raw))
        return rows_for(record_of(mail, result), host, self.config.people)

    def record(self, *raws, **envelope):
        """Returns their ids."""
        write_rows(self.config, batch := [self.history_rows(raw, **envelope) for raw in raws])
        return [rows.verdict[0] for rows in batch]

    def scores(self, *recipients):
        unseen = [sample(label, n) for label in ("spam", "ham") for n in range(900, 905)]
        return [self.judge(raw, *recipients).score for raw in unseen]

    def counts(self, layer=SITE):
        """(spam, ham, {key: counts}), after checking that they are the sum of the lessons."""
        with open_store(self.config) as store:
            verify(store)
            row, (keys, counts) = store.words.layer(layer), store.words.everything(layer)
        return row.spam, row.ham, dict(zip(keys.tolist(), map(tuple, counts.tolist()), strict=True))
