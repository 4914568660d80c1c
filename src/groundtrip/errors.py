"""The error that users can fix."""


class GroundtripError(Exception):
    """Bad input or an impossible request. The message names the cause and the remedy."""


class Terminated(KeyboardInterrupt):
    """A signal asked the process to end, and no one may be at the terminal."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
