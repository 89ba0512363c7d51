"""Everything that a request knows of its pull request, read once at its start."""

from dataclasses import dataclass
from functools import cached_property

from bot.concurrency import both
from bot.pulls import permissions
from bot.pulls.check_runs import CheckRuns, read_check_runs
from bot.pulls.checklist.reading import Saved, read_saved
from bot.pulls.checkpoints import BEGUN, STARTED, Begun, Started
from bot.pulls.forge import Forge
from bot.pulls.gate import Policy
from bot.pulls.permissions import Maintainers
from bot.pulls.pull import Pull
from bot.pulls.repo_config import config_on
from bot.pulls.runtime import Runtime
from bot.review.config.file import ConfigFile
from bot.review.config.keys import Config
from bot.review.findings.finding import Finding


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    pull: Pull
    head: str  # under review; a job that is tried again stays with the one that it began on
    tip: str  # of the base branch, where the config and the rules come from
    config_file: ConfigFile
    config: Config  # the file's, with the terminal's flags over it
    checks: CheckRuns
    maintainers: Maintainers  # the one thing that is read on demand
    begun: Begun | None  # by an earlier try of this job
    started: Started | None  # likewise

    @cached_property
    def saved(self) -> Saved:
        """The state that the pull request holds. Raises `NewerState`."""
        return read_saved(self.pull, self.may_close)

    @property
    def policy(self) -> Policy:
        return Policy(self.config.fail_on, is_unknown=self.config_file.unsafe)

    @property
    def compared_with(self) -> str:
        """Once a pull request is merged, its base branch holds the change, and would show no difference."""
        return self.tip if self.pull.is_open or self.begun else self.pull.base

    def may_command(self, login: str | None) -> bool:
        return permissions.may_command(login, self.maintainers)

    def may_close(self, login: str | None, finding: Finding) -> bool:
        return permissions.may_close(login, finding, self.config, self.maintainers)

    def may_object(self, login: str | None) -> bool:
        return permissions.may_object(login, self.pull, self.config, self.maintainers)


def read_snapshot(pull: Pull, forge: Forge, runtime: Runtime) -> Snapshot:
    """Raises `ForgeError`."""
    begun = runtime.journal.recall(BEGUN)
    head = begun.head if begun else pull.head
    base_branch, checks = both(
        lambda: forge.read_base_branch(pull),
        lambda: read_check_runs(forge, head, number=pull.number, viewer=pull.viewer, is_required=runtime.is_retry),
    )
    config_file = config_on(base_branch, runtime.defaults)
    return Snapshot(
        pull=pull,
        head=head,
        tip=begun.tip if begun else base_branch.tip,
        config_file=config_file,
        config=runtime.with_flags(config_file.config),
        checks=checks,
        maintainers=Maintainers(forge),
        begun=begun,
        started=runtime.journal.recall(STARTED),
    )
