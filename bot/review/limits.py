"""The limits of one review, each with the name under which a user can raise it."""

from collections.abc import Mapping
from dataclasses import dataclass

from bot.agent import Outcome
from bot.review.caps import CAP_IS_USED_UP
from bot.review.config.keys import Config
from bot.settings import Settings, variable_of


@dataclass(frozen=True)
class DollarLimit:
    usd: float
    name: str


@dataclass(frozen=True)
class Limits:
    budget: DollarLimit
    turns: int  # for each conversation
    turns_name: str
    minutes: float

    def explain(self, outcome: Outcome, reason: str = "") -> str:
        """Why a conversation left something undone, and how to raise the limit that it met."""
        match outcome:
            case Outcome.MAX_TURNS:
                return f"the limit of {self.turns} turns was reached; {_remedy(self.turns_name)}"
            case Outcome.BUDGET:
                problem = CAP_IS_USED_UP.get(reason, "too little of the budget was left")
                return f"{problem}; {_remedy(reason)}"
            case Outcome.TIME:
                return f"the limit of {self.minutes:g} minutes was reached; {_remedy('CHECKREIN_MAX_MINUTES')}"
            case Outcome.STOPPED:
                return "the review was stopped"
        return reason


def _remedy(name: str) -> str:
    """A limit is named by a flag, by a config key, or by a variable that only the operator can set."""
    if name.startswith("CHECKREIN_"):
        return f"for more, ask whoever runs Checkrein (`{name}` raises it)"
    if name.startswith("--"):
        return f"`{name}` raises it"
    return f"`{name}` raises it, in `checkrein.yml`"


def limits_of(settings: Settings, config: Config, flags: Mapping[str, str] | None = None) -> Limits:
    """The operator's limits, or the repository's where those are lower.

    `flags` names the command-line flag that stands in for a setting, as in `{"max_turns": "--max-turns"}`.
    """

    def name_of(setting: str) -> str:
        return (flags or {}).get(setting, variable_of(setting))

    budget = DollarLimit(settings.max_budget_usd, name_of("max_budget_usd"))
    if config.max_budget_usd and config.max_budget_usd < budget.usd:
        budget = DollarLimit(config.max_budget_usd, "max_budget_usd")

    turns = settings.max_turns
    turns_name = name_of("max_turns")
    if config.max_turns and config.max_turns < turns:
        turns = config.max_turns
        turns_name = "max_turns"
    return Limits(budget, turns, turns_name, settings.max_minutes)
