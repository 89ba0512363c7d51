"""How the App is set up on GitHub: its rights, its webhook and its installations. Nothing here writes."""

from typing import Any, TypeVar

from pydantic import AliasChoices, AliasPath, BaseModel, Field, TypeAdapter, ValidationError

from bot.github.api import Api, GitHubError

MOST_PAGES = 20
_LEVELS = {"read": 1, "write": 2, "admin": 3}
Shape = TypeVar("Shape")


class Grants(BaseModel):
    permissions: dict[str, str]
    events: list[str]

    def allows(self, permission: str, level: str) -> bool:
        return _LEVELS.get(self.permissions.get(permission, ""), 0) >= _LEVELS[level]


class Registration(Grants):
    """What the App asks for."""

    slug: str
    html_url: str
    owner: str = Field("", validation_alias=AliasChoices(AliasPath("owner", "login"), AliasPath("owner", "slug")))


class Installation(Grants):
    """What one account has accepted, which can lag behind what the App asks for."""

    account: str = Field(  # an enterprise has a slug and no login
        "an unnamed account", validation_alias=AliasChoices(AliasPath("account", "login"), AliasPath("account", "slug"))
    )
    html_url: str
    suspended_at: str | None = None


class Webhook(BaseModel):
    url: str | None = None
    secret: str | None = None  # asterisks, if there is one
    insecure_ssl: str | int = "0"


def read_registration(app: Api) -> Registration:
    return _as(Registration, app.get("/app"))


def read_installations(app: Api) -> list[Installation]:
    return [each for page in app.pages("/app/installations", MOST_PAGES) for each in _as(list[Installation], page)]


def read_webhook(app: Api) -> Webhook:
    try:
        return _as(Webhook, app.get("/app/hook/config"))
    except GitHubError as error:
        if error.status != 404:
            raise
        return Webhook()


def try_token(api: Api) -> None:
    """Raises `GitHubError` unless the token is accepted. Every kind of token may ask for its rate limit."""
    try:
        api.get("/rate_limit")
    except GitHubError as error:
        if error.status != 404:
            raise
        api.get("/user")  # an Enterprise Server without rate limits lacks that route


def _as(shape: type[Shape], data: Any) -> Shape:
    try:
        return TypeAdapter(shape).validate_python(data)
    except ValidationError:
        raise GitHubError("the answer is not one that GitHub gives") from None
