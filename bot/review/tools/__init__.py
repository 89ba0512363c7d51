"""The tools with which the model reads the repository, and the check that a quote is real."""
