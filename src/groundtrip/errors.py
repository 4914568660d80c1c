"""The error that users can fix."""


class GroundtripError(Exception):
    """Bad input or an impossible request. The message names the cause and the remedy."""
