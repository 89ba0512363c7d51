"""Why a model call failed, whether to try again, and whether it may have been billed."""

import math
from collections.abc import Mapping
from typing import Any

from bot.agent.outcome import Outcome


class ModelSetupError(Exception):
    """The model cannot be used as it is configured. One line that names the setting."""


class ModelFault(Exception):
    """Its text is ours, never the provider's, so it can be posted: it names no host."""

    def __init__(
        self,
        message: str,
        *,
        passing: bool = False,
        maybe_billed: bool = False,
        outcome: Outcome = Outcome.FAILED,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message)
        self.passing = passing
        self.maybe_billed = maybe_billed
        self.outcome = outcome  # of the conversation, if the fault is not passing
        self.retry_after = retry_after

    @property
    def is_transient(self) -> bool:
        """Whether another try may succeed. `passing` is its released name, which callers may still use."""
        return self.passing


_LASTING = {
    401: "the model's provider refused the credentials: check ANTHROPIC_API_KEY, or the cloud's own",
    402: "the model's provider reports a billing problem: check the account's credit",
    403: "the credentials are wrong, or may not use this model: check them, their rights and CHECKREIN_MODEL",
    404: "the provider does not know this model, or has retired it: check CHECKREIN_MODEL",
}
_PASSING_IN_STREAM = {"overloaded_error", "api_error", "rate_limit_error", "timeout_error", None}
_PASSING_IN_STREAM |= {  # Bedrock's names
    "internalServerException",
    "modelStreamErrorException",
    "modelTimeoutException",
    "serviceUnavailableException",
    "throttlingException",
}
_BEFORE_SENDING = {"ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError"}
_CLOUD_LIBRARIES = ("botocore.", "google.auth.")
_NO_CREDENTIALS = "no credentials for the model's provider could be obtained: check the cloud's own, or the profile"


def fault_of(error: Exception) -> ModelFault:
    """The meaning of anything that the SDK raises for a call."""
    import anthropic

    if isinstance(error, anthropic.APIStatusError):
        return _fault_of_status(error)
    if isinstance(error, anthropic.APIConnectionError):
        return _fault_of_connection(_causes(error))
    # The cloud clients raise a bare RuntimeError when they find no credentials.
    found_none = isinstance(error, RuntimeError) and str(error).startswith("Could not resolve")
    if found_none or isinstance(error, anthropic.CredentialsError) or _is_about_signing_in(error):
        return ModelFault(_NO_CREDENTIALS)
    # A bare ValueError is malformed tool JSON, and a bare AssertionError a 200 with no events in it.
    unreadable = isinstance(error, ValueError | AssertionError | LookupError | anthropic.APIError)
    message = "the model's reply could not be read" if unreadable else f"the call failed ({type(error).__name__})"
    return ModelFault(message, passing=unreadable, maybe_billed=True)


def cannot_count(error: Exception, model: str) -> bool:
    """Whether counting tokens failed because it is not offered, which says nothing against the model."""
    status, wording = getattr(error, "status_code", None), str(error).lower()
    if status == 404:  # for an unknown model, the answer names it
        return model.lower() not in wording
    # Bedrock cannot count for every model, and counting is a right of its own there.
    return status in (405, 501) or "support counting" in wording or "bedrock:counttokens" in wording


def _is_about_signing_in(error: BaseException) -> bool:
    module = type(error).__module__
    return module.startswith(_CLOUD_LIBRARIES) and module.endswith(".exceptions")


def _fault_of_connection(causes: list[BaseException]) -> ModelFault:
    names, wording = {type(cause).__name__ for cause in causes}, " ".join(map(str, causes))
    unverified, maybe_billed = "CERTIFICATE_VERIFY_FAILED" in wording, not names & _BEFORE_SENDING
    if any(map(_is_about_signing_in, causes)):  # the cloud's library makes this connection, with its own settings
        if unverified:
            return ModelFault(
                "the TLS certificate of the cloud's sign-in service could not be verified: "
                "set AWS_CA_BUNDLE or REQUESTS_CA_BUNDLE"
            )
        return ModelFault("the cloud's sign-in service could not be reached", passing=True)
    if unverified:
        return ModelFault("the provider's TLS certificate could not be verified: set CHECKREIN_CA_BUNDLE")
    if "ProxyError" in names:
        return ModelFault("the proxy refused the connection to the model's provider: check HTTPS_PROXY", passing=True)
    kind = "TLS connection" if "[SSL" in wording else "connection"
    return ModelFault(f"the {kind} to the model's provider failed", passing=True, maybe_billed=maybe_billed)


def _fault_of_status(error: Any) -> ModelFault:
    status, wording = error.status_code, str(error.message).lower()
    if str(error.error_code).endswith("spend_limit_reached"):
        return ModelFault("the spend limit of the provider's account is reached")
    if status == 200:  # an error event in mid-stream
        return ModelFault("the model's reply broke off", passing=error.type in _PASSING_IN_STREAM, maybe_billed=True)
    if status in (408, 409, 424, 429) or status >= 500:  # 424 is Bedrock's for a fault of the model
        return ModelFault(
            f"the model's provider is {'rate-limiting calls' if status == 429 else 'unavailable'} ({status})",
            passing=error.response.headers.get("x-should-retry") != "false",
            maybe_billed=status in (408, 504),  # a timeout on the way back says nothing of the work done
            retry_after=_retry_after(error.response.headers),
        )
    # These 400s share one type and have no code, so only their wording tells them apart.
    if status == 413 or "too long" in wording:
        return ModelFault("the conversation outgrew the model's context window", outcome=Outcome.TRUNCATED)
    if status == 400 and "content filter" in wording:
        return ModelFault("the provider's content filter blocked the reply", outcome=Outcome.REFUSED)
    if status == 400 and "retention" in wording:
        return ModelFault(
            "this model needs data retention: set CHECKREIN_MODEL to claude-opus-5-5 or claude-sonnet-5-6"
        )
    if status == 400 and ("model identifier" in wording or "inference profile" in wording):  # Bedrock's 404
        return ModelFault(_LASTING[404])
    if status == 400 and ("credit" in wording or "usage limit" in wording):
        return ModelFault(_LASTING[402])
    return ModelFault(_LASTING.get(status, f"the model's provider refused the request ({status})"))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        seconds = float(headers.get("retry-after", ""))
    except ValueError:
        return None
    return max(0, seconds) if math.isfinite(seconds) else None


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__)] if error else []
