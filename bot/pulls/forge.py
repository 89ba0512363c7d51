"""All that Checkrein needs from the service that hosts a pull request."""


class ForgeError(Exception):
    """A request to the forge failed. Its text names no host, so it may be posted."""

    def __init__(self, message: str, *, is_transient: bool = False, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.is_transient = is_transient
        self.retry_after = retry_after  # seconds, set for a rate limit
