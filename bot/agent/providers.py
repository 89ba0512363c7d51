"""The SDK's client for each provider, with the SDK's own retries off: each attempt needs its own reservation."""

import ssl
from pathlib import Path
from typing import Any, Literal

from bot.agent.faults import ModelSetupError

Provider = Literal["anthropic", "bedrock", "vertex"]


def model_id(provider: Provider, model: str) -> str:
    """Bedrock knows a model by an inference profile; the global one has no premium."""
    return f"global.anthropic.{model}" if provider == "bedrock" and model.startswith("claude-") else model


def make_client(provider: Provider, api_key: str | None, base_url: str | None, ca_bundle: Path | None) -> Any:
    import anthropic  # slow to import, and not every command calls the model

    options: dict[str, Any] = {"max_retries": 0}
    if ca_bundle:
        try:
            options["http_client"] = anthropic.DefaultHttpxClient(verify=ssl.create_default_context(cafile=ca_bundle))
        except ssl.SSLError:
            raise ModelSetupError("CHECKREIN_CA_BUNDLE is not a file of PEM certificates") from None
    if provider == "anthropic":
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise ModelSetupError("ANTHROPIC_API_KEY holds a character that no key has: copy it again")
        client = anthropic.Anthropic(api_key=api_key, base_url=base_url, **options)
        if not (client.api_key or client.auth_token or client.credentials):
            raise ModelSetupError("ANTHROPIC_API_KEY is not set")
        return client
    try:
        __import__("botocore" if provider == "bedrock" else "google.auth")
        return (anthropic.AnthropicBedrock if provider == "bedrock" else anthropic.AnthropicVertex)(**options)
    except ImportError:
        raise ModelSetupError(f"CHECKREIN_PROVIDER={provider} needs its extra: pip install '.[{provider}]'") from None
    except (ValueError, anthropic.AnthropicError) as error:
        raise ModelSetupError(f"CHECKREIN_PROVIDER={provider}: {' '.join(str(error).split())}") from None
