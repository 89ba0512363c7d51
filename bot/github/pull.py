"""Reads a pull request with its comments, reviews and threads: one request, unless it has over a hundred of a kind."""

from dataclasses import dataclass
from typing import Any

from bot.github.api import Api, Json
from bot.github.events import Comment, well_formed

ACTIONS_BOT = "github-actions[bot]"
MOST_PAGES = 50
_POST = "fullDatabaseId body createdAt author { __typename login }"
_PAGE = "pageInfo { hasNextPage endCursor }"
_LISTS = {
    "comments": f"{_PAGE} nodes {{ {_POST} editor {{ __typename login }} }}",
    "reviews": f"{_PAGE} nodes {{ {_POST} }}",
    "reviewThreads": f"""{_PAGE} nodes {{ id isResolved resolvedBy {{ login }} path
        comments(first: 50) {{ totalCount nodes {{ {_POST} }} }} }}""",
}
_FIELDS = """title body state isDraft locked isCrossRepository changedFiles
    author { __typename login } authorAssociation headRefName headRefOid baseRefName baseRefOid
    labels(first: 100) { nodes { name } }
    closingIssuesReferences(first: 5) { nodes { number title body repository { nameWithOwner } } }"""


@dataclass(frozen=True)
class Thread:
    id: str
    path: str
    is_resolved: bool
    resolver: str | None
    comments: list[Comment]
    is_whole: bool  # all its comments were read


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str


@dataclass(frozen=True)
class Pull:
    repo: str
    number: int
    viewer: str  # whose token this is
    title: str
    body: str
    author: str | None
    is_open: bool
    is_draft: bool
    is_fork: bool
    may_be_by_outsider: bool  # anyone can open one from a fork, or between a public repository's own branches
    is_locked: bool
    is_archived: bool
    head: str
    head_branch: str
    base: str
    base_branch: str
    changed_files: int
    labels: list[str]
    issues: list[Issue]
    comments: list[Comment]
    reviews: list[Comment]
    threads: list[Thread]

    def is_ours(self, post: Comment, marker: str = "<!-- checkrein:") -> bool:
        """By a trusted author, and marked: every workflow shares one login, and anyone can type a marker."""
        return post.author in (self.viewer, ACTIONS_BOT) and post.body.lstrip().startswith(marker)


def read_pull(api: Api, repo: str, number: int) -> Pull:
    lists = " ".join(f"{name}(first: 100) {{ {fields} }}" for name, fields in _LISTS.items())
    data = _query(api, repo, number, f"{_FIELDS} {lists}")
    repository, pull = data["repository"], data["repository"]["pullRequest"]
    nodes = {name: _all_nodes(api, repo, number, name, pull[name]) for name in _LISTS}
    closed = filter(None, (pull["closingIssuesReferences"] or {}).get("nodes") or [])
    is_passer_by = not repository["isPrivate"] and pull["authorAssociation"] not in ("OWNER", "MEMBER", "COLLABORATOR")
    is_by_bot = (pull["author"] or {}).get("__typename") == "Bot"
    return Pull(
        repo=repository["nameWithOwner"],
        number=number,
        viewer=data["viewer"]["login"],
        title=pull["title"],
        body=pull["body"] or "",
        author=_login(pull["author"]),
        is_open=pull["state"] == "OPEN",
        is_draft=pull["isDraft"],
        is_fork=pull["isCrossRepository"],
        may_be_by_outsider=pull["isCrossRepository"] or (is_passer_by and not is_by_bot),
        is_locked=pull["locked"],
        is_archived=repository["isArchived"],
        head=pull["headRefOid"],
        head_branch=pull["headRefName"],
        base=pull["baseRefOid"],
        base_branch=pull["baseRefName"],
        changed_files=pull["changedFiles"],
        labels=[label["name"] for label in (pull["labels"] or {}).get("nodes") or []],
        issues=[
            Issue(issue["number"], issue["title"], issue["body"] or "")
            for issue in closed
            if issue["repository"]["nameWithOwner"] == repository["nameWithOwner"]  # another's may be private
        ],
        comments=[_comment(node) for node in nodes["comments"]],
        reviews=[_comment(node) for node in nodes["reviews"]],
        threads=[_thread(node) for node in nodes["reviewThreads"] if node["comments"]["nodes"]],
    )


def read_latest(api: Api, repo: str, number: int) -> tuple[str, bool, list[Comment]]:
    """The head, whether the pull request is open, and its newest comments."""
    fields = f"headRefOid state comments(last: 30) {{ nodes {{ {_POST} }} }}"
    pull = _query(api, repo, number, fields)["repository"]["pullRequest"]
    return pull["headRefOid"], pull["state"] == "OPEN", [_comment(node) for node in pull["comments"]["nodes"] if node]


def _query(api: Api, repo: str, number: int, fields: str, after: str | None = None) -> Any:
    owner, name = repo.split("/")
    query = f"""query($owner: String!, $name: String!, $number: Int!{", $after: String" * bool(after)}) {{
        viewer {{ login }}
        repository(owner: $owner, name: $name) {{
            nameWithOwner isArchived isPrivate pullRequest(number: $number) {{ {fields} }}
        }}
    }}"""
    cursor = {"after": after} if after else {}
    return api.graphql(query, ("closingIssuesReferences",), owner=owner, name=name, number=number, **cursor)


def _all_nodes(api: Api, repo: str, number: int, name: str, page: Json) -> list[Json]:
    nodes = list(page["nodes"])
    for _ in range(MOST_PAGES):
        if not page["pageInfo"]["hasNextPage"]:
            break
        fields = f"{name}(first: 100, after: $after) {{ {_LISTS[name]} }}"
        page = _query(api, repo, number, fields, page["pageInfo"]["endCursor"])["repository"]["pullRequest"][name]
        nodes += page["nodes"]
    return [node for node in nodes if node]


def _login(actor: Json | None) -> str | None:
    """GraphQL leaves out a bot's suffix, without which a person could have the same name."""
    if not actor:
        return None
    return f"{actor['login'].removesuffix('[bot]')}[bot]" if actor.get("__typename") == "Bot" else str(actor["login"])


def _comment(node: Json) -> Comment:
    return Comment(
        id=int(node["fullDatabaseId"]),
        author=_login(node["author"]),
        body=well_formed(node["body"] or ""),
        created_at=node["createdAt"],
        editor=_login(node.get("editor")),
    )


def _thread(node: Json) -> Thread:
    comments = [_comment(comment) for comment in node["comments"]["nodes"] if comment]
    is_whole = len(comments) == node["comments"]["totalCount"]
    return Thread(node["id"], node["path"], node["isResolved"], _login(node["resolvedBy"]), comments, is_whole)
