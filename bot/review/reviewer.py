"""The means of one review: the model, its limits, and whoever watches or records it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from bot.agent import Agent, Budget, Control, Event, Ledger, Model, Outcome, PriceTable, Result, Tool, ToolResult
from bot.masking import Masker
from bot.review.config.file import strict_config
from bot.review.config.keys import Config
from bot.review.roles.prompting import render
from bot.review.tools.grounding import Shown
from bot.settings import Settings


class Journal(Ledger):
    """Keeps nothing. The server's journal keeps everything, so that a recovered job decides nothing twice."""

    def recall(self, key: str) -> Any:
        """The JSON kept under this key, or None."""

    def keep(self, key: str, value: Any) -> None: ...

    def spent_on_pull(self) -> float:
        """What the pull request's other jobs cost."""
        return 0


@dataclass
class Reviewer:
    settings: Settings
    config: Config
    model: Model
    mask: Masker
    journal: Journal = field(default_factory=Journal)
    control: Control = field(default_factory=Control)
    watch: Callable[[str, Event], None] = lambda conversation, event: None
    limits: Sequence[tuple[float, str]] = ()  # more dollar limits, each with the name of its setting
    results: list[Result] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.control.deadline = time.monotonic() + 60 * self.settings.max_minutes
        self.budget = Budget(*tightest_limit(self.settings, self.config, *self.limits), self.journal)
        self.max_turns = min(self.settings.max_turns, self.config.max_turns or self.settings.max_turns)

    def converse(
        self,
        name: str,
        role: str,
        task: Sequence[str],
        tools: Sequence[Tool],
        shown: Shown,
        on_event: Callable[[Event], None] = lambda event: None,
        kept_back_usd: float = 0,
        is_finished: Callable[[], bool] = lambda: False,
    ) -> Result:
        """Holds one conversation, and adds to `shown` the lines that its tools show."""
        agent = Agent(self.model, self.budget, render(role), tools, self.max_turns, kept_back_usd)
        for event in agent.run(task, self.control, name=name, is_finished=is_finished):
            self.watch(name, event)
            on_event(event)
            if isinstance(event, ToolResult):
                for lines in (event.note or {}).get("shown", []):
                    shown.add(*lines)
        assert isinstance(event, Result)
        self.results.append(event)
        return event

    def explain(self, outcome: Outcome, reason: str = "") -> str:
        """Why something was left undone, and how to raise the limit that was hit."""
        turns = (
            "`CHECKREIN_MAX_TURNS`" if self.max_turns == self.settings.max_turns else "`max_turns` in `checkrein.yml`"
        )
        return {
            Outcome.MAX_TURNS: f"the limit of {self.max_turns} turns was reached; {turns} raises it",
            Outcome.BUDGET: f"too little of the budget was left; `{reason}` raises it",
            Outcome.TIME: f"the limit of {self.settings.max_minutes:g} minutes was reached; "
            "`CHECKREIN_MAX_MINUTES` raises it",
            Outcome.STOPPED: "the review was stopped",
        }.get(outcome, reason)


def tightest_limit(settings: Settings, config: Config, *others: tuple[float, str]) -> tuple[float, str]:
    limits = [(settings.max_budget_usd, "CHECKREIN_MAX_BUDGET_USD"), *others]
    limits += [(config.max_budget_usd, "max_budget_usd")] if config.max_budget_usd else []
    usd, name = min(limits, key=lambda limit: limit[0])
    return max(0, usd), name


def connect_model(settings: Settings) -> Model:
    """Raises `ModelSetupError`."""
    return Model.connect(
        settings.model,
        settings.effort,
        provider=settings.provider,
        api_key=settings.anthropic_api_key.get_secret_value() if settings.anthropic_api_key else None,
        base_url=settings.anthropic_base_url,
        ca_bundle=settings.ca_bundle,
        prices=PriceTable.load(settings.prices),
    )


def default_config(settings: Settings) -> Config:
    return strict_config(settings.default_config, "CHECKREIN_DEFAULT_CONFIG") if settings.default_config else Config()
