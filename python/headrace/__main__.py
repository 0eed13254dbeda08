"""The `headrace` command."""

import signal
import sys

from headrace._core import run_command


def main() -> int:
    # Python catches the one and ignores the other. The command expects both to end the process.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return run_command(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
