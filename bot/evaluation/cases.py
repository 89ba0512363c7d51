"""Reads the cases file. Each bad line is named by its number."""

import difflib
import io
import json
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from bot.code.source import Side
from bot.review.records import LineNumber
from bot.usage import UsageProblem


def _plain(text: str) -> str:
    if text.startswith("-") or not text.isprintable():
        raise ValueError("must not start with a dash or hold a control character")
    return text


Name = Annotated[str, Field(min_length=1), AfterValidator(_plain)]


class _Entry(BaseModel):
    """Other keys, such as `description` and `fixed_by`, are for people. They are dropped here, so no model sees one."""

    model_config = ConfigDict(frozen=True, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _no_misspelt_key(cls, given: Any) -> Any:
        """A misspelt `defects` would silently make a clean change."""
        if not isinstance(given, dict):
            raise ValueError("must be a JSON object")
        absent = [name for name in cls.model_fields if name not in given]
        for key in given.keys() - cls.model_fields.keys():
            meant = difflib.get_close_matches(key.lower(), absent, 1, 0.8)
            if "end_line" in absent and key.lower() in ("end", "last_line", "lines"):
                meant = ["end_line"]
            elif "defects" in absent and isinstance(given[key], list) and any(isinstance(i, dict) for i in given[key]):
                meant = ["defects"]
            if meant:
                raise ValueError(f"has the key {key!r}; did you mean {meant[0]!r}?")
        return {key: value for key, value in given.items() if value is not None}


class Defect(_Entry):
    path: Annotated[str, Field(min_length=1), AfterValidator(lambda path: path.removeprefix("./"))]
    start_line: LineNumber
    end_line: LineNumber | None = None
    side: Annotated[Side, BeforeValidator(lambda side: str(side).lower())] = "head"

    @property
    def last_line(self) -> int:
        return self.end_line or self.start_line

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.last_line < self.start_line:
            raise ValueError("has an end_line before its start_line")
        return self


class Case(_Entry):
    repo: Name
    base: Name
    head: Name
    defects: list[Defect] = []


def read_cases(file: Path) -> tuple[dict[int, Case], dict[int, str]]:
    """The cases and the mistakes, both by line number."""
    try:
        content = file.read_bytes()
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise UsageProblem(f"{file}, line {line}: not UTF-8 text: save the file as UTF-8") from None
    except OSError as error:
        raise UsageProblem(f"{file} cannot be read: {error.strerror}") from None
    cases, mistakes = {}, {}
    for number, row in enumerate(io.StringIO(text, newline=None), 1):
        if row := row.removeprefix("\ufeff").strip():  # files that were joined have a BOM in the middle
            try:
                cases[number] = Case.model_validate(json.loads(row))
            except ValidationError as error:
                mistakes[number] = _explained(error)
            except json.JSONDecodeError as error:
                mistakes[number] = f"not JSON at column {error.colno} ({error.msg}); each case is one line"
            except (ValueError, RecursionError):
                mistakes[number] = "holds a number too long, or is nested too deeply"
    if not cases and not mistakes:
        raise UsageProblem(f"{file} holds no case")
    return cases, mistakes


def _explained(error: ValidationError) -> str:
    first = error.errors()[0]
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    message = first["msg"].removeprefix("Value error, ").removeprefix("Input ").removeprefix("String ")
    return f"{where or 'the case'} {'is missing' if first['type'] == 'missing' else message}"
