"""Links to code."""

from urllib.parse import quote

from bot.pulls.posts import inert
from bot.review.findings.finding import Place

_RENDERED_BY_GITHUB = (".md", ".rst", ".adoc", ".csv", ".ipynb")


def link(place: Place, repo_url: str) -> str:
    path = "/".join(part for part in (place.old_path or place.path).split("/") if part not in (".", ".."))
    url = f"{repo_url}/blob/{place.commit}/{quote(path, errors='replace')}"
    if place.path.endswith(_RENDERED_BY_GITHUB):
        url += "?plain=1"
    url += f"#L{place.line}"
    if place.end_line > place.line:
        url += f"-L{place.end_line}"
    return f"[{inert.label(str(place))}]({url})"
