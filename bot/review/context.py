"""What a colleague would know besides the diff."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.review.lessons import Lesson


@dataclass(frozen=True)
class Passage:
    label: str
    text: str


@dataclass(frozen=True)
class Context:
    title: str = ""
    description: str = ""
    commit_subjects: Sequence[str] = ()  # oldest first
    focus: str = ""  # a maintainer's words after /review
    issues: Sequence[Passage] = ()  # that the change closes
    mentioned_issues: Sequence[Passage] = ()
    failing_checks: Sequence[Passage] = ()
    annotations: Sequence[Passage] = ()  # what each check says of the changed files
    remarks: Sequence[Passage] = ()  # what maintainers said
    lessons: Sequence[Lesson] = ()  # the nearest to the change
