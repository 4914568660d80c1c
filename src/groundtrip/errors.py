"""The error that users can fix."""


class GroundtripError(Exception):
    """Bad input or an impossible request. The message names the cause and the remedy."""


class CorrectableError(GroundtripError):
    """Something was inferred wrongly or not at all, which the viewer may show and correct."""


class Terminated(KeyboardInterrupt):
    """A signal asked the process to end, and no one may be at the terminal."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.number = number
