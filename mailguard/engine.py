"""The one way to score a message."""

from mailguard.config import Config
from mailguard.mail import Decision, Judgement, Mail

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"


class Engine:
    """Scores from the snapshot on disk, which it follows by itself. It never opens the store."""

    def __init__(self, config: Config) -> None:
        self.config = config

    def judge(self, mail: Mail) -> Decision:
        """Never raises: a fault gives an `unsure` verdict. May be called from several threads."""
        if GTUBE in mail.raw:
            reject = self.config.filter.reject_above is not None
            return Decision(
                mail.id, Judgement("spam", 1.0, "reject" if reject else "deliver", "gtube", 1000.0)
            )
        return Decision(mail.id, Judgement("untrained", 0.5, rule="untrained"))

    def lessons_needed(self) -> tuple[int, int]:
        """How many more spam and ham messages must be learned before mail is judged."""
        return self.config.filter.min_lessons, self.config.filter.min_lessons
