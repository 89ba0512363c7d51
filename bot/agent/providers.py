"""The SDK's client for each provider, with the SDK's own retries off: each attempt needs its own reservation."""

import importlib
import os
import ssl
from pathlib import Path
from typing import Any, Literal

from bot.agent.faults import ModelSetupError

Provider = Literal["anthropic", "bedrock", "vertex"]

# A cloud knows these models by another name than Anthropic does.
_CLOUD_NAMES = {
    "bedrock": {
        "claude-opus-4-6": "claude-opus-4-6-v1",
        "claude-haiku-4-5": "claude-haiku-4-5-20251001-v1:0",
        "claude-haiku-4-5-20251001": "claude-haiku-4-5-20251001-v1:0",
    },
    "vertex": {
        "claude-haiku-4-5": "claude-haiku-4-5@20251001",
        "claude-haiku-4-5-20251001": "claude-haiku-4-5@20251001",
    },
}
# The SDK takes an empty value of these for a real one, and a workflow passes an unset input as an empty one.
_NEVER_EMPTY = (
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_BEDROCK_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLOUD_ML_REGION",
)


def model_id(provider: Provider, model: str) -> str:
    """The id by which the provider knows the model."""
    name = _CLOUD_NAMES.get(provider, {}).get(model, model)
    if provider == "bedrock" and name.startswith("claude-"):
        # Bedrock needs an inference profile, and the global one has no premium.
        return f"global.anthropic.{name}"
    return name


def make_client(provider: Provider, api_key: str | None, base_url: str | None, ca_bundle: Path | None) -> Any:
    """The key and the URL are for `anthropic` alone. Raises `ModelSetupError`."""
    _unset_empty_variables()
    options = {"max_retries": 0, "http_client": _http_client(ca_bundle)}
    if provider == "anthropic":
        return _direct_client(api_key, base_url, options)
    try:
        return _bedrock_client(options) if provider == "bedrock" else _vertex_client(options)
    except ImportError:
        raise ModelSetupError(
            f"CHECKREIN_PROVIDER={provider} needs its extra: in Checkrein's folder, run pip install '.[{provider}]'"
        ) from None


def _unset_empty_variables() -> None:
    for name in _NEVER_EMPTY:
        if not os.environ.get(name, "").strip():
            os.environ.pop(name, None)


def _http_client(ca_bundle: Path | None) -> Any:
    import anthropic  # It is slow to import, and not every command calls the model.
    import httpx2

    try:
        verify = ssl.create_default_context(cafile=ca_bundle) if ca_bundle else True
    except ssl.SSLError:
        raise ModelSetupError("CHECKREIN_CA_BUNDLE is not a file of PEM certificates") from None
    except OSError as error:
        raise ModelSetupError(f"CHECKREIN_CA_BUNDLE cannot be read: {error.strerror}") from None
    try:
        return anthropic.DefaultHttpxClient(verify=verify)
    except (ValueError, ImportError, httpx2.InvalidURL):  # Their text can quote the proxy's password.
        raise ModelSetupError("HTTPS_PROXY, HTTP_PROXY and ALL_PROXY must be URLs like http://proxy:3128") from None


def _direct_client(api_key: str | None, base_url: str | None, options: dict[str, Any]) -> Any:
    import anthropic

    if api_key and not (api_key.isascii() and api_key.isprintable()):
        raise ModelSetupError("ANTHROPIC_API_KEY holds a character that no key has: copy it again")
    try:
        client = anthropic.Anthropic(api_key=api_key, base_url=base_url, **options)
    except anthropic.AnthropicError as error:
        raise ModelSetupError(f"ANTHROPIC_API_KEY is not set, and no profile can be used: {error}") from None
    if not (client.api_key or client.auth_token or client.credentials):
        raise ModelSetupError("ANTHROPIC_API_KEY is not set")
    return client


def _bedrock_client(options: dict[str, Any]) -> Any:
    import anthropic

    exceptions = importlib.import_module("botocore.exceptions")
    importlib.import_module("boto3")  # If it is missing, the SDK would only notice at the first call.
    try:
        return anthropic.AnthropicBedrock(**options)
    except ValueError:
        raise ModelSetupError("CHECKREIN_PROVIDER=bedrock needs AWS_REGION in the environment") from None
    except exceptions.BotoCoreError as error:
        raise ModelSetupError(f"CHECKREIN_PROVIDER=bedrock: check AWS_PROFILE: {error}") from None


def _vertex_client(options: dict[str, Any]) -> Any:
    import anthropic

    importlib.import_module("google.auth")
    # The SDK builds the URL before it loads the credentials, so it never learns the project from them.
    needed = ("CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID")
    missing = [name for name in needed if not os.environ.get(name)]
    if missing:
        raise ModelSetupError(f"CHECKREIN_PROVIDER=vertex needs {' and '.join(missing)} in the environment")
    return anthropic.AnthropicVertex(**options)
