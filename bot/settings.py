"""The operator's settings: read once, frozen, and passed down."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from dotenv import dotenv_values
from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from bot.masking import Masker
from bot.private_key import as_pem

SAVED_CREDENTIALS = "credentials.env"  # in the data folder; the set-up page writes it
_ENTERPRISE_API = re.compile(r"(.+)/api/v3/?|(https://)api\.([^/]+\.ghe\.com)/?")
_DATABASE_PASSWORD = re.compile(r"://[^:/]*:(.+)@")
_CLOUD_SECRETS = ("AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")


class SettingsError(Exception):
    """One line that names the setting to mend."""


def _web_url(value: str) -> str:
    url = urlsplit(value)
    if url.scheme not in ("http", "https") or not url.hostname or url.port == 0:
        raise ValueError("must be a URL that starts with https://")
    return value.rstrip("/")


def _database_url(value: SecretStr) -> SecretStr:
    scheme, _, rest = value.get_secret_value().partition("://")
    if scheme in ("postgres", "postgresql", "postgresql+psycopg"):
        return SecretStr(f"postgresql+psycopg://{rest}")
    if scheme != "sqlite" or not rest.removeprefix("/"):
        raise ValueError("must start with postgres://, postgresql:// or sqlite:///")
    return value


WebUrl = Annotated[str, AfterValidator(_web_url)]
Dollars = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(lambda v: str(v).removeprefix("$"))]
AnyCase = BeforeValidator(lambda value: str(value).lower())
UserPath = Annotated[Path, AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute())]


def _own(name: str, default: Any = None, **limits: Any) -> Any:
    return Field(default, validation_alias=f"checkrein_{name}", **limits)


class Settings(BaseSettings):
    """Each field is an environment variable; docs/settings.md describes them all."""

    model_config = SettingsConfigDict(frozen=True, extra="ignore", env_ignore_empty=True, hide_input_in_errors=True)

    anthropic_api_key: SecretStr | None = None
    anthropic_base_url: WebUrl | None = None
    github_app_id: str | None = None
    github_private_key: SecretStr | None = None
    github_private_key_path: UserPath | None = None
    github_webhook_secret: SecretStr | None = None
    github_token: SecretStr | None = None
    github_api_url: WebUrl = "https://api.github.com"
    github_server_url: WebUrl = "https://github.com"
    database_url: Annotated[SecretStr, AfterValidator(_database_url)] | None = None
    port: int = Field(8000, gt=0, lt=65536)
    data_dir: UserPath = _own("data_dir", platformdirs.user_data_path("checkrein"))
    provider: Annotated[Literal["anthropic", "bedrock", "vertex"], AnyCase] = _own("provider", "anthropic")
    model: str = _own("model", "claude-opus-5-6")
    effort: Annotated[Literal["low", "medium", "high", "xhigh", "max"], AnyCase] = _own("effort", "medium")
    prices: UserPath | None = _own("prices")
    max_turns: int = _own("max_turns", 30, gt=0)
    max_budget_usd: Dollars = _own("max_budget_usd", 5.0)
    max_pr_budget_usd: Dollars = _own("max_pr_budget_usd", 25.0)
    max_daily_budget_usd: Dollars = _own("max_daily_budget_usd", 100.0)
    max_repo_daily_budget_usd: Dollars | None = _own("max_repo_daily_budget_usd")
    max_monthly_budget_usd: Dollars | None = _own("max_monthly_budget_usd")
    max_minutes: float = _own("max_minutes", 30.0, gt=0, le=1440)
    default_config: UserPath | None = _own("default_config")
    concurrency: int = _own("concurrency", 16, gt=0)
    debounce_seconds: float = _own("debounce_seconds", 15.0, ge=0, le=86400)
    lease_seconds: float = _own("lease_seconds", 60.0, ge=1, le=86400)
    trace_days: int = _own("trace_days", 30, ge=0, le=36500)
    allowed_owners: str | None = _own("allowed_owners")
    admin_token: SecretStr | None = _own("admin_token")
    ca_bundle: UserPath | None = _own("ca_bundle")

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, values: dict[str, Any]) -> dict[str, Any]:
        stripped = {name: value.strip() if isinstance(value, str) else value for name, value in values.items()}
        given = {name: value for name, value in stripped.items() if value not in ("", None)}
        if enterprise := _ENTERPRISE_API.fullmatch(given.get("github_api_url", "")):
            given.setdefault("github_server_url", "".join(filter(None, enterprise.groups())))
        return given

    @model_validator(mode="after")
    def _files_exist(self) -> Self:
        for field in ("github_private_key_path", "prices", "default_config", "ca_bundle"):
            if (path := getattr(self, field)) and not os.path.isfile(path):  # it may be a key that was put there
                raise SettingsError(f"{variable_of(field)}: there is no file at that path")
        return self

    def private_key(self) -> str | None:
        try:
            if self.github_private_key:
                return as_pem(self.github_private_key.get_secret_value())
            path = self.github_private_key_path
            return as_pem(path.read_text("utf-8", "replace")) if path else None
        except (ValueError, OSError) as problem:
            name = "GITHUB_PRIVATE_KEY" if self.github_private_key else "GITHUB_PRIVATE_KEY_PATH"
            raise SettingsError(f"{name} {getattr(problem, 'strerror', None) or problem}") from None

    def missing_for_app(self) -> list[str]:
        needed = {
            "GITHUB_APP_ID": self.github_app_id,
            "GITHUB_PRIVATE_KEY": self.github_private_key or self.github_private_key_path,
            "GITHUB_WEBHOOK_SECRET": self.github_webhook_secret,
        }
        return [name for name, value in needed.items() if not value]

    def has_app_settings(self) -> bool:
        return len(self.missing_for_app()) < 3

    def named_owners(self) -> list[str]:
        return (self.allowed_owners or "").lower().replace(",", " ").replace("@", "").split()

    def allows_owner(self, login: str) -> bool:
        return not self.allowed_owners or login.lower() in self.named_owners()

    def masker(self) -> Masker:
        secrets = [value.get_secret_value() for _, value in self if isinstance(value, SecretStr)]
        secrets += [os.environ.get(name, "") for name in _CLOUD_SECRETS]
        password = _DATABASE_PASSWORD.search(self.database_url.get_secret_value() if self.database_url else "")
        if password and not (password[1].isalpha() and len(password[1]) < 12):  # "postgres" is a word in code too
            secrets.append(password[1])
        if self.github_private_key or self.github_private_key_path:
            secrets += [line for line in (self.private_key() or "").splitlines() if "-----" not in line]
        return Masker(secrets)


def variable_of(field: str) -> str:
    return str(Settings.model_fields[field].validation_alias or field).upper()


def load_settings(*env_files: Path, is_server: bool = True) -> Settings:
    """The environment, with what is unset filled in from these `.env` files; an earlier file wins."""
    for file in filter(os.path.isfile, env_files):
        _check_readable(file)
    # On a developer's machine or in a workflow, these two are another program's.
    unset: dict[str, Any] = {} if is_server else {"database_url": "", "port": ""}
    try:
        return Settings(_env_file=env_files[::-1], _env_file_encoding="utf-8-sig", **unset)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
        raise SettingsError(f"{str(first['loc'][0]).upper()} {message}") from None


def load_server_settings() -> Settings:
    """For `serve` and `doctor`: the working folder's `.env`, then what the set-up page saved."""
    return load_settings(Path(".env"), load_settings(Path(".env")).data_dir / SAVED_CREDENTIALS)


def load_terminal_settings() -> Settings:
    """For `review` and `eval`: not the working folder's `.env`: a reviewed branch could send the key elsewhere."""
    return load_settings(load_settings(is_server=False).data_dir / ".env", is_server=False)


def _check_readable(env_file: Path) -> None:
    try:
        names = dotenv_values(env_file, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{env_file} is not UTF-8 text: save it as UTF-8") from None
    except OSError as problem:
        raise SettingsError(f"{env_file} cannot be read: {problem.strerror}") from None
    if any("\0" in name for name in names):
        raise SettingsError(f"{env_file} is not UTF-8 text: save it as UTF-8")
