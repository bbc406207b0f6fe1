"""What the command tells the shell."""

from enum import IntEnum


class ExitStatus(IntEnum):
    DONE = 0
    NOT_CERTIFIED = 1
    BAD_INPUT = 2
    INTERRUPTED = 130  # the shell's convention: 128 + SIGINT
