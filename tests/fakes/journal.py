"""A job's journal in memory. Like the server's, it keeps checkpoints as JSON and outlives a try of its job."""

import json
from dataclasses import replace

from bot.review.journal import Journal


class MemoryJournal(Journal):
    def __init__(self, other_jobs=()):
        """`other_jobs` are the journals of the same pull request."""
        self.other_jobs = list(other_jobs)
        self.checkpoints = {}
        self.attempts = []

    def load(self, key):
        return json.loads(self.checkpoints.get(key, "null"))

    def store(self, key, value):
        self.checkpoints[key] = json.dumps(value)

    def spent(self):
        return sum(attempt.cost_usd for attempt in self.attempts)

    def spent_on_pull(self):
        return sum(journal.spent() for journal in self.other_jobs)

    def past(self, conversation):
        return [replace(attempt) for attempt in self.attempts if attempt.conversation == conversation]

    def close(self, attempt):
        self.attempts.append(replace(attempt))
