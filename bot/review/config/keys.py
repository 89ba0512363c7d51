"""`.github/checkrein.yml`: what a repository may decide. No key, host or model can be set here."""

import re
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from bot.code.globs import Globs
from bot.review.findings.finding import Severity

CONFIG_PATHS = (".github/checkrein.yml", ".github/checkrein.yaml")
ReadTool = Literal["read_file", "read_diff", "search", "list_files"]
READ_TOOLS: tuple[ReadTool, ...] = get_args(ReadTool)
_SEPARATOR = re.compile(r"\n|,(?![^{}\n]{0,200}\})")  # not the comma of *.{js,ts}


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return [item.strip() for item in _SEPARATOR.split(value) if item.strip()]
    return [item for item in value if item is not None] if isinstance(value, list) else [value]


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _tool_names(value: Any) -> Any:
    return [_lower(name) for name in (value.replace(",", " ").split() if isinstance(value, str) else _listed(value))]


def _threshold(value: Any) -> Any:
    return None if _lower(value) in ("none", "never", "off", "false", "no") else _lower(value)


def _valid_globs(patterns: list[str]) -> list[str]:
    Globs(patterns)
    return patterns


def _joined(value: Any) -> Any:
    return "\n".join(value) if isinstance(value, list) and all(isinstance(item, str) for item in value) else value


Names = Annotated[list[str], BeforeValidator(_listed, json_schema_input_type=list[str] | str)]
Patterns = Annotated[Names, AfterValidator(_valid_globs)]
Prose = Annotated[str, BeforeValidator(_joined, json_schema_input_type=str | list[str])]


class PathInstructions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    path: Patterns = Field(description="A gitignore pattern.")
    instructions: Prose = Field(description="Guidance for the files that match.")


class Config(BaseModel):
    """Checkrein's settings for one repository."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, title="checkrein.yml")

    auto: bool = Field(True, description="Review a pull request without being asked.")
    on_push: bool = Field(True, description="Review again after each push.")
    drafts: bool = Field(False, description="Review drafts too.")
    outside_contributors: bool = Field(False, description="Review the work of people without write access unasked.")
    skip_labels: Names = Field([], description="Skip pull requests with one of these labels.")
    skip_authors: Names = Field(["dependabot[bot]", "renovate[bot]"], description="Skip these authors.")
    skip_branches: Patterns = Field([], description="Skip pull requests from branches that match.")
    skip_base_branches: Patterns = Field([], description="Skip pull requests into branches that match.")
    ignore: Patterns = Field([], description="Gitignore patterns; '!vendor/**' brings back what is skipped by default.")
    min_severity: Annotated[Severity, BeforeValidator(_lower)] = Field("low", description="Post nothing less severe.")
    fail_on: Annotated[
        Severity | None, BeforeValidator(_threshold, json_schema_input_type=Severity | Literal["none"] | None)
    ] = Field(None, description="Fail the check for an open finding this severe, or an incomplete review.")
    instructions: Prose = Field("", description="Guidance for every review.")
    path_instructions: Annotated[list[PathInstructions], BeforeValidator(_listed)] = Field(
        [], description="Guidance for the parts that touch certain paths."
    )
    allowed_tools: Annotated[list[ReadTool], BeforeValidator(_tool_names)] = Field(
        list(READ_TOOLS), description="The read tools that the model gets."
    )
    max_turns: int | None = Field(None, gt=0, description="Lowers the operator's limit of turns a conversation.")
    max_budget_usd: Annotated[float | None, BeforeValidator(lambda v: v.lstrip("$") if isinstance(v, str) else v)] = (
        Field(None, gt=0, description="Lowers the operator's limit of dollars a review.")
    )
