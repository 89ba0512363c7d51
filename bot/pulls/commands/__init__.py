"""`/review` commands: how a comment is read, and what each command does."""
