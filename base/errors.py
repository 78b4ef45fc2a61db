"""The base of every error that is meant for the user rather than for a developer."""


class Failure(Exception):  # noqa: N818
    """Something went wrong. The message names the place and the way out, and holds no secret."""
