"""The first code to run. It imports next to nothing, so that its guards are up before much can go wrong."""

import os
import signal
import sys


def main() -> None:
    _fill_closed_descriptors()
    words = sys.argv[1:]
    if words[:1] == ["serve"]:
        # It would end the process. The supervisor takes it up once it can reload.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    elif "filter" in words and (words[0] == "filter" or words[0].startswith("-")):
        _defer_on_failure()
    from mailguard import cli

    cli.main()


def _fill_closed_descriptors() -> None:
    """Or the next file to be opened would be taken for one of them. Using input or output still fails."""
    for descriptor, flags in enumerate((os.O_WRONLY, os.O_RDONLY, os.O_WRONLY)):
        name = ("stdin", "stdout", "stderr")[descriptor]
        if getattr(sys, name) is None:
            os.set_inheritable(os.open(os.devnull, flags), True)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))


def _defer_on_failure() -> None:
    """Returns in a child process. Mail servers bounce on most statuses, and a library may exit with any."""
    stops = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    try:
        # Mail servers may pass on an ignored SIGCHLD, which would hide the child's status.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if not (child := os.fork()):
            return
        try:
            for number in stops:
                signal.signal(number, signal.default_int_handler)
            if os.waitpid(child, 0)[1] == 0:
                os._exit(0)
        except KeyboardInterrupt:
            os.kill(child, signal.SIGKILL)
            raise
        # Dovecot's delivery process crashes if a filter leaves some of the message unread.
        os.set_blocking(0, True)
        while not os.isatty(0) and os.read(0, 65536):
            pass
    except (OSError, MemoryError, KeyboardInterrupt):
        pass
    os._exit(os.EX_TEMPFAIL)


if __name__ == "__main__":
    main()
