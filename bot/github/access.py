"""Who may command the bot. `author_association` is no guide: it hides private members and includes read-only ones."""

from urllib.parse import quote

from bot.github.api import Api, GitHubError


class Access:
    def __init__(self, api: Api, repo: str) -> None:
        self._api, self._repo = api, repo
        self._known: dict[str, bool] = {}

    def can_write(self, login: str | None) -> bool:
        if not login:
            return False
        if login not in self._known:
            try:
                answer = self._api.get(f"/repos/{self._repo}/collaborators/{quote(login, safe='')}/permission")
            except GitHubError as error:
                if error.is_transient or error.status not in (403, 404):
                    raise
                answer = {}
            self._known[login] = answer.get("permission") in ("admin", "write")
        return self._known[login]
