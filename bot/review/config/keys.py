"""`.github/checkrein.yml`: what a repository may decide. No key, host or model can be set here."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from bot.review.config.lists import as_list, as_names, as_patterns, as_words, checked_pattern
from bot.review.findings.finding import Severity

CONFIG_PATHS = (".github/checkrein.yml", ".github/checkrein.yaml")
ReadTool = Literal["read_file", "read_diff", "search", "list_files"]
READ_TOOLS: tuple[ReadTool, ...] = get_args(ReadTool)
PATTERN_KEYS = ("skip_branches", "skip_base_branches", "ignore", "path")  # In their values, a backslash is no escape.
_WORDS_FOR_NEVER = ("none", "never", "off", "false", "no")

# The functions below accept a value as people type it. What they cannot mend, they leave for pydantic to refuse.


def _as_lower_case(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _as_severity_or_none(value: Any) -> Any:
    word = _as_lower_case(value)
    return None if word in _WORDS_FOR_NEVER else word


def _as_one_text(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value


def _without_dollar_sign(value: Any) -> Any:
    return value.lstrip("$") if isinstance(value, str) else value


Pattern = Annotated[str, AfterValidator(checked_pattern)]
Names = Annotated[list[str], BeforeValidator(as_names, json_schema_input_type=list[str] | str)]
Patterns = Annotated[list[Pattern], BeforeValidator(as_patterns, json_schema_input_type=list[str] | str)]
Prose = Annotated[str, BeforeValidator(_as_one_text, json_schema_input_type=str | list[str])]
ToolNames = Annotated[list[ReadTool], BeforeValidator(as_words)]
SeverityInAnyCase = Annotated[Severity, BeforeValidator(_as_lower_case)]
SeverityOrNone = Annotated[
    Severity | None, BeforeValidator(_as_severity_or_none, json_schema_input_type=Severity | Literal["none"] | None)
]
DollarsOrNone = Annotated[float | None, BeforeValidator(_without_dollar_sign)]


class PathInstructions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    path: Patterns = Field(description="A gitignore pattern.")
    instructions: Prose = Field(description="Guidance for the files that match.")


class Config(BaseModel):
    """Checkrein's settings for one repository."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, title="checkrein.yml")

    auto: bool = Field(default=True, description="Review a pull request without being asked.")
    on_push: bool = Field(default=True, description="Review again after each push.")
    drafts: bool = Field(default=False, description="Review drafts too.")
    outside_contributors: bool = Field(
        default=False, description="Review the work of people without write access unasked."
    )
    skip_labels: Names = Field(default=[], description="Skip pull requests with one of these labels.")
    skip_authors: Names = Field(default=["dependabot[bot]", "renovate[bot]"], description="Skip these authors.")
    skip_branches: Patterns = Field(default=[], description="Skip pull requests from branches that match.")
    skip_base_branches: Patterns = Field(default=[], description="Skip pull requests into branches that match.")
    ignore: Patterns = Field(
        default=[], description="Gitignore patterns; '!vendor/**' brings back what is skipped by default."
    )
    min_severity: SeverityInAnyCase = Field(default="low", description="Post nothing less severe.")
    fail_on: SeverityOrNone = Field(
        default=None, description="Fail the check for an open finding this severe, or an incomplete review."
    )
    instructions: Prose = Field(default="", description="Guidance for every review.")
    path_instructions: Annotated[list[PathInstructions], BeforeValidator(as_list)] = Field(
        default=[], description="Guidance for the parts that touch certain paths."
    )
    allowed_tools: ToolNames = Field(default=list(READ_TOOLS), description="The read tools that the model gets.")
    max_turns: int | None = Field(
        default=None, gt=0, description="Lowers the operator's limit of turns a conversation."
    )
    max_budget_usd: DollarsOrNone = Field(
        default=None, gt=0, description="Lowers the operator's limit of dollars a review."
    )
