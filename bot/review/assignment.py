"""What a review is asked to look at."""

from dataclasses import dataclass, field

from bot.code.change import Change, read_change
from bot.code.skipping import SkipRules
from bot.code.source import Source
from bot.review.config.keys import Config
from bot.review.config.rules import BaseFiles, read_base_files
from bot.review.context import Context
from bot.review.planning.scope import Mode
from bot.review.state import State


@dataclass(frozen=True)
class Assignment:
    source: Source
    base_tip: str  # the commit that rules come from
    context: Context = field(default_factory=Context)
    state: State = field(default_factory=State)  # what earlier runs found and covered
    mode: Mode = "new"

    def read(self, config: Config) -> tuple[Change, BaseFiles]:
        """The change, and the base branch's rules for it. Raises `SourceError`."""
        comparison = self.source.compare()
        base_files = read_base_files(self.source, self.base_tip, [file.path for file in comparison.files])
        skip_rules = SkipRules(config.ignore, base_files.attributes)
        return read_change(self.source, comparison, skip_rules), base_files
