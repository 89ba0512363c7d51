"""What the config asks of one change's check. `gate.py` draws the conclusions."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from bot.review.config.keys import Config
from bot.review.state import Run


@dataclass(frozen=True)
class Policy:
    config: Config = field(default_factory=Config)
    is_unknown: bool = False  # a config is broken or out of reach, so it may have meant to block
    is_unknown_above: bool = False  # that config is a layer above the repository, which no pull request can mend
    changed_paths: Sequence[str] | None = None  # None if they are not known

    def after(self, run: Run) -> "Policy":
        """It is unknown if it was so during the run, or is so now, unless the reviewed change mends the file."""
        is_unknown_now = self.is_unknown_above or (self.is_unknown and not run.mends_config)
        return replace(self, is_unknown=run.config_unsafe or is_unknown_now)

    @property
    def has_gate(self) -> bool:
        """Whether `fail_on` holds for any of the change. If it does, the check passes only after a complete review."""
        config = self.config
        if self.changed_paths:
            return any(map(config.fail_on_at, self.changed_paths))
        return config.fail_on is not None or any(entry.fail_on for entry in config.path_instructions)


UNKNOWN_POLICY = Policy(is_unknown=True)
