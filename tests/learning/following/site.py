"""A state directory with sources, followed within the test's own process."""

import yaml

from mailguard.config import load_config
from mailguard.learning.following.poll import Poll
from mailguard.learning.training.trainer import Teaching, open_trainer
from mailguard.store.lessons import layer_of
from tests.support.mail import sample


def tagged(verdict, number=0):
    """A message as mailguard would have passed it on. No verdict means that it never saw it."""
    header = f"X-Mailguard: {verdict}; score=0.5; id={number:020x}\r\n" if verdict else ""
    return (header + "X-Spam-Flag: YES\r\n" * (verdict == "spam")).encode() + sample("ham", number)


class Site:
    def __init__(self, folder, *sources, user=""):
        self.config_file, self.state_dir, self.user = folder / "mailguard.yaml", folder / "state", user
        self.sources, self.skips = list(sources), []
        self.configure()

    def configure(self, **following):
        settings = {"state_dir": str(self.state_dir), "sources": self.sources, "following": following}
        self.config_file.write_text(yaml.safe_dump(settings))
        self.config = load_config(self.config_file)

    def poll(self):
        with open_trainer(self.config) as trainer:
            poll = Poll(trainer, lambda name, reason: self.skips.append(reason))
            poll.learn_paths()
            poll.learn_accounts(poll.find_accounts())
            return poll.result

    def follow(self, raw=None):
        """The message's lesson after a poll. A second poll must leave the store untouched."""
        assert self.poll().failures == []
        stamp = self.stamp()
        assert self.poll().failures == []
        assert self.stamp() == stamp
        return raw and self.lesson(raw)

    def stamp(self):
        with open_trainer(self.config) as trainer:
            return trainer.store.stamp

    def lesson(self, raw, user=None):
        layer = layer_of(self.user if user is None else user)
        with open_trainer(self.config) as trainer:
            for _, note in trainer.store.lessons.find(layer, [trainer.material(raw).digest]).values():
                return "presumed " * note.presumed + note.label
        return None

    def correct(self, raw, label, user=None):
        with open_trainer(self.config) as trainer:
            layer = layer_of(self.user if user is None else user)
            trainer.learn([Teaching(trainer.material(raw), label)], layer)

    def lose_bookmarks(self):
        (self.state_dir / "bookmarks.sqlite").unlink()
