"""The error for a command that was used wrongly."""


class UsageProblem(Exception):
    """One line that says what to mend."""
