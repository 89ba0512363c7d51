"""An event becomes a request: what happened, to which pull request. All else is read afresh when the job runs."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from bot.pulls.checklist.markers import CHECKLIST_MARKER
from bot.pulls.commands.parse import commands_in
from bot.review.records import Sha

CHECK_NAME = "Checkrein"
Kind = Literal[
    "opened",
    "pushed",
    "reopened",  # or made ready, or given another base
    "unlabeled",
    "closed",
    "command",
    "rerun",
    "ticked",  # the checklist was edited, or a thread resolved
    "replied",
    "merge_group",
    "continued",  # after an outage
    "other",  # about a pull request, but nothing to act on
]
Text = Annotated[str, AfterValidator(lambda text: text.replace("\0", ""))]
Id = Annotated[int, Field(ge=0, lt=2**63)]
_PULL_ACTIONS: dict[str, Kind] = {
    "opened": "opened",
    "synchronize": "pushed",
    "reopened": "reopened",
    "ready_for_review": "reopened",
    "unlabeled": "unlabeled",
    "closed": "closed",
}


class Comment(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: Id
    author: Text | None  # None: a deleted account
    body: Text
    created_at: Annotated[datetime, AwareDatetime]
    editor: str | None = None

    @property
    def is_by_bot(self) -> bool:
        return not self.author or self.author.endswith("[bot]")


class Request(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: Kind
    repo: str = Field(pattern=r"^[\w.-]{1,100}/[\w.-]{1,100}$")
    repo_id: Id = 0
    installation: Id | None = None
    number: int = Field(0, ge=0, lt=2**31)  # 0 for a merge group, and for a fork's check suite
    head: Sha | None = None
    title: Text = ""
    sender: Text = ""
    label: Text = ""
    comment: Comment | None = None
    happened_at: Annotated[datetime, AwareDatetime] | None = None  # of an event of the pull request itself
    tries: int = 0  # of continuing after an outage
    focus: Text = ""  # of the review that is continued
    spent_usd: float = 0  # by that review so far

    @property
    def brings_a_head(self) -> bool:
        """The event itself puts a head up for review."""
        return self.kind in ("opened", "pushed", "reopened")

    @property
    def owner(self) -> str:
        return self.repo.partition("/")[0]


def request_of(event: str, payload: Any) -> Request | None:
    """None for an event that is about no pull request, or that is malformed."""
    try:
        details = _details(event, payload["action"], payload)
        return details and Request(
            repo=payload["repository"]["full_name"],
            repo_id=payload["repository"]["id"],
            installation=(payload.get("installation") or {}).get("id"),
            sender=(payload.get("sender") or {}).get("login", ""),
            **details,
        )
    except (LookupError, TypeError, AttributeError, ValueError, ValidationError):
        return None


def well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()


def _details(event: str, action: str, payload: dict[str, Any]) -> Any:
    by_person = (payload.get("sender") or {}).get("type") != "Bot"
    if event in ("pull_request", "pull_request_target"):
        new_base = action == "edited" and "base" in (payload.get("changes") or {})
        kind = "reopened" if new_base else _PULL_ACTIONS.get(action, "other")
        label = well_formed((payload.get("label") or {}).get("name", ""))
        pull = payload["pull_request"]
        return _about(pull, kind) | {"head": pull["head"]["sha"], "label": label, "happened_at": pull.get("updated_at")}
    if event == "issue_comment" and "pull_request" in payload["issue"]:
        return _about(payload["issue"], "other") | (_comment_details(action, payload) if by_person else {})
    if event == "pull_request_review_comment":
        is_reply = by_person and action == "created" and payload["comment"].get("in_reply_to_id")
        return _about(payload["pull_request"], "replied" if is_reply else "other")
    if event == "pull_request_review_thread":
        return _about(payload["pull_request"], "ticked" if by_person else "other")
    if (event, action) == ("check_run", "rerequested") and payload["check_run"]["name"] == CHECK_NAME:
        number = int(payload["check_run"]["external_id"].partition(":")[0])  # a fork's `pull_requests` is empty
        return {
            "kind": "rerun" if number else "merge_group",
            "number": number,
            "head": payload["check_run"]["head_sha"],
        }
    if (event, action) == ("check_suite", "rerequested"):
        return {"kind": "rerun", "head": payload["check_suite"]["head_sha"]}
    if (event, action) == ("merge_group", "checks_requested"):
        return {"kind": "merge_group", "head": payload["merge_group"]["head_sha"]}
    return None


def _about(pull: dict[str, Any], kind: Kind) -> dict[str, Any]:
    if pull["number"] < 1:
        raise ValueError("not a pull request's number")
    return {"kind": kind, "number": pull["number"], "title": well_formed(pull.get("title") or "")[:300]}


def _comment_details(action: str, payload: dict[str, Any]) -> dict[str, Any]:
    comment = payload["comment"]
    body = well_formed(comment["body"] or "")
    if action == "edited":
        earlier = ((payload.get("changes") or {}).get("body") or {}).get("from") or ""
        return {"kind": "ticked"} if any(text.lstrip().startswith(CHECKLIST_MARKER) for text in (body, earlier)) else {}
    if action == "created" and not body.startswith("<!-- checkrein:") and commands_in(body):
        author = payload["sender"]["login"]
        return {
            "kind": "command",
            "comment": Comment(id=comment["id"], author=author, body=body, created_at=comment["created_at"]),
        }
    return {}
