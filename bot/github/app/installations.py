"""The events by which GitHub says that the App has lost repositories. Every App gets them without subscribing."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Removal:
    installation: int
    repo_ids: tuple[int, ...]  # Those that the event names. It may name none.
    is_uninstalled: bool  # The installation is gone, with all its repositories.


def removal_of(event: str, payload: Any) -> Removal | None:
    """None for any other event, and for one that is malformed."""
    try:
        match event, payload["action"]:
            case "installation", "deleted":
                repositories = payload.get("repositories")
            case "installation_repositories", "removed":
                repositories = payload.get("repositories_removed")
            case _:
                return None
        return Removal(
            installation=int(payload["installation"]["id"]),
            repo_ids=tuple(int(repository["id"]) for repository in repositories or []),
            is_uninstalled=event == "installation",
        )
    except (LookupError, TypeError, ValueError, OverflowError):
        return None
