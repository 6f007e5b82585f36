"""One message in, and the same message out with our headers."""

import logging
import shutil
from typing import BinaryIO

from mailguard.checks.check import Mail
from mailguard.config import Config
from mailguard.envelope import Envelope
from mailguard.frontends.preamble import split_preamble
from mailguard.message.marking import header_end, mark
from mailguard.pipeline.engine import Engine
from mailguard.store.follower import catch_up

log = logging.getLogger(__name__)

# However low the size limit is, the headers must be in hand to be edited.
_LEAST_READ_BYTES = 1024 * 1024


def filter_message(config: Config, user: str, source: BinaryIO, output: BinaryIO) -> None:
    """A message over the size limit is scored on its start. If this raises, the output may be incomplete."""
    wanted = max(config.limits.message_bytes, _LEAST_READ_BYTES)
    preamble, raw = split_preamble(source.read(wanted))
    try:
        catch_up(config)
    except Exception as error:
        log.warning("%s", error)
    envelope = Envelope("pipe", recipients=(user,) if user else (), can_reject=False, can_hold=False)
    mail = Mail(envelope, raw)
    decision = Engine(config).judge(mail).overall
    if len(preamble) + len(raw) == wanted and header_end(raw) == len(raw):
        log.warning("passed on unchanged: the headers alone are over limits.message_bytes")
        output.writelines((preamble, raw))
    else:
        marked = mark(raw, decision, envelope.id, config.filter.subject_tag, results=mail.results_edit)
        output.writelines((preamble, *marked))
    shutil.copyfileobj(source, output)
