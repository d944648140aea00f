"""The errors that users are meant to see."""


class Refusal(Exception):
    """The job cannot be done. The message names the thing, the cause and the way out."""

    exit_code = 1


class WrongUsage(Refusal):
    """The options given are incomplete or contradict each other."""

    exit_code = 2
