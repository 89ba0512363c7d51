"""What the config asks of one change's check. `gate.py` draws the conclusions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from bot.review.config.keys import Config


@dataclass(frozen=True)
class Policy:
    config: Config = field(default_factory=Config)
    is_unknown: bool = False  # a config is broken or out of reach, so it may have meant to block
    changed_paths: Sequence[str] | None = None  # None if they are not known

    @property
    def has_gate(self) -> bool:
        """Whether `fail_on` holds for any of the change. If it does, the check passes only after a complete review."""
        config = self.config
        if self.changed_paths:
            return any(map(config.fail_on_at, self.changed_paths))
        return config.fail_on is not None or any(entry.fail_on for entry in config.path_instructions)


UNKNOWN_POLICY = Policy(is_unknown=True)
