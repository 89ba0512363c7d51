"""The set-up page's answers, and what is wrong with them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import SecretStr

from bot.agent import ModelFault, ModelSetupError
from bot.github.app.manifest import Manifest, is_this_machine
from bot.review.reviewer import connect_model
from bot.settings import Settings


@dataclass
class SetupForm:
    public_url: str = ""
    organisation: str = ""
    model_key: str = field(default="", repr=False)
    resolves_threads: bool = False
    wants_dashboard: bool = True
    skips_model_check: bool = False
    problems: dict[str, str] = field(default_factory=dict)  # by field
    model_check_failed: bool = False

    @classmethod
    def read(cls, posted: Mapping[str, str]) -> "SetupForm":
        url = posted.get("public_url", "").strip()
        url = re.sub(r"/(webhook/?|setup(\?.*)?)?$", "", url)  # people paste what they have at hand
        return cls(
            url if "://" in url or not url else f"https://{url}",
            posted.get("organisation", "").strip().removeprefix("@"),
            posted.get("model_key", "").strip(),
            "resolves_threads" in posted,
            "wants_dashboard" in posted,
            "skips_model_check" in posted,
        )

    @property
    def manifest(self) -> Manifest:
        return Manifest(self.public_url, self.organisation, self.resolves_threads)

    def check(self, settings: Settings) -> None:
        if problem := url_problem(self.public_url):
            self.problems["public_url"] = problem
        if not re.fullmatch(r"([A-Za-z0-9][\w-]{0,38})?", self.organisation, re.ASCII):
            self.problems["organisation"] = "Give the name as it stands in the organisation's URL, such as acme-inc."
        if problem := self._model_problem(settings):
            self.problems["model_key"] = problem

    def _model_problem(self, settings: Settings) -> str | None:
        advice = " This comes from the server's environment: mend it there and restart the server."
        if not needs_model_key(settings):
            self.model_key = ""  # the environment would win over it
        elif self.model_key:
            settings, advice = settings.model_copy(update={"anthropic_api_key": SecretStr(self.model_key)}), ""
        else:
            return "Give an API key."
        try:
            model = connect_model(settings)
            self.skips_model_check = self.skips_model_check or not model.check()  # a gateway may offer no free check
        except (ModelFault, ModelSetupError) as error:
            self.model_check_failed = isinstance(error, ModelFault)
            if self.model_key and "refused the credentials" in str(error):
                return "The model's provider refused the credentials. Copy the key again from the Claude Console."
            return f"The check failed: {error}.{advice}"
        return None


def needs_model_key(settings: Settings) -> bool:
    if settings.provider != "anthropic" or settings.anthropic_api_key:
        return False
    try:
        connect_model(settings)  # the SDK has other ways to find credentials
    except ModelSetupError:
        return True
    return False


def url_problem(typed: str) -> str | None:
    try:
        url = urlsplit(typed)
        is_plain = url.port != 0 and not (url.username or re.search(r"[\s?#]", typed)) and typed.isprintable()
    except ValueError:
        is_plain = False
    if not is_plain or url.scheme not in ("http", "https") or not url.hostname:
        return "Give an address such as https://checkrein.example.com."
    if is_this_machine(url.hostname):
        return "GitHub cannot reach this address. On a laptop, start a tunnel and give the tunnel's address."
    return None
