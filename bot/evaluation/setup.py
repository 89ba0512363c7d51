"""The settings, config and instructions that an evaluation tries."""

from dataclasses import dataclass, replace

from bot.code.source import Source
from bot.evaluation.subject import Subject
from bot.review.config.file import ConfigFile, config_at
from bot.review.config.keys import Config
from bot.review.limits import Limits, limits_of
from bot.settings import Settings

# The flags win over these settings, so only they are sure to raise a limit.
LIMIT_FLAGS = {"max_budget_usd": "--case-budget-usd", "max_turns": "--max-turns"}


@dataclass(frozen=True, kw_only=True)
class Setup:
    settings: Settings
    config: ConfigFile
    reads_own_config: bool  # each repository's, laid over `config`
    instructions: str

    def config_for(self, subject: Subject, source: Source) -> ConfigFile:
        """The config as it stood before the change, with the instructions that are being tried."""
        file = config_at(source, subject.base, self.config) if self.reads_own_config else self.config
        instructions = f"{file.config.instructions}\n\n{self.instructions}".strip()
        return replace(file, config=file.config.model_copy(update={"instructions": instructions}))

    def limits_of(self, config: Config) -> Limits:
        return limits_of(self.settings, config, LIMIT_FLAGS)
