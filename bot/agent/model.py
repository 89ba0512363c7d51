"""One streamed call to the model, under a deadline."""

import logging
import queue
import threading
import time
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bot.agent.events import Replying
from bot.agent.faults import ModelFault, cannot_count, fault_of
from bot.agent.prices import Price, PriceTable, Usage
from bot.agent.providers import Provider, make_client, model_id
from bot.agent.tools import sendable

log = logging.getLogger(__name__)
Json = dict[str, Any]
CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Reply:
    content: list[Json]  # whole, as it must be sent back
    stop_reason: str
    usage: Usage


@dataclass
class Model:
    client: Any  # any of the SDK's synchronous clients, made with `max_retries=0`
    id: str
    price: Price
    effort: str = "medium"
    counts_tokens: bool = True  # until the provider turns out to lack the endpoint
    provider: Provider = "anthropic"

    def __post_init__(self) -> None:
        if self.client.max_retries:
            self.client = self.client.with_options(max_retries=0)

    @classmethod
    def connect(
        cls,
        name: str = "claude-opus-5-6",
        effort: str = "medium",
        *,
        provider: Provider = "anthropic",
        api_key: str | None = None,
        base_url: str | None = None,
        ca_bundle: Path | None = None,
        prices: PriceTable | None = None,
    ) -> "Model":
        """What is not given, the SDK reads from the environment. Raises `ModelSetupError`."""
        client, id_ = make_client(provider, api_key, base_url, ca_bundle), model_id(provider, name)
        regional = provider == "vertex" and client.region != "global"
        return cls(client, id_, (prices or PriceTable.load()).price_of(id_, regional), effort, provider=provider)

    def check(self) -> bool:
        """Raises `ModelFault` if the credentials or the model are refused. False if only a paid call can tell."""
        try:
            if hasattr(self.client, "models"):
                try:
                    return _confirmed(self.client.models.retrieve(self.id, timeout=20), "id")
                except Exception as error:  # the SDK's edge
                    if getattr(error, "status_code", None) not in (404, 405, 501):  # a gateway may lack the route
                        raise
            messages = [{"role": "user", "content": "."}]
            return _confirmed(
                self.client.messages.count_tokens(model=self.id, messages=messages, timeout=20), "input_tokens"
            )
        except ModelFault:
            raise
        except Exception as error:  # the SDK's edge
            if cannot_count(error, self.id):
                return False
            raise fault_of(error) from error

    def count(self, prompt: Json) -> int | None:
        """The provider's estimate of the prompt's tokens, if it gives one."""
        if not self.counts_tokens:
            return None
        try:
            return int(self.client.messages.count_tokens(**self._request(prompt), timeout=20).input_tokens)
        except Exception as error:  # noqa: BLE001 - the SDK's edge; the caller has a safe bound without it
            self.counts_tokens = not cannot_count(error, self.id)
            return None

    def call(
        self, prompt: Json, max_tokens: int, seconds: float, abandon: threading.Event
    ) -> Generator[Replying, None, Reply]:
        """Raises `ModelFault`. The SDK's timeouts never limit total time, so the stream is read in a thread."""
        news: queue.SimpleQueue[Replying | Reply | Exception] = queue.SimpleQueue()
        request = self._cached(self._request(prompt)) | {"max_tokens": max_tokens}
        deadline, left = time.monotonic() + seconds, threading.Event()
        threading.Thread(target=self._stream, args=(request, seconds, news, left), daemon=True).start()
        try:
            while time.monotonic() < deadline and not abandon.is_set():
                try:
                    item = news.get(timeout=0.1)
                except queue.Empty:
                    continue
                if isinstance(item, Exception):
                    log.warning("model call failed: %.300r (request %s)", item, getattr(item, "request_id", None))
                    raise item if isinstance(item, ModelFault) else fault_of(item)
                if isinstance(item, Reply):
                    return item
                yield item
        finally:
            left.set()
        raise ModelFault("the model did not answer in time", passing=True, maybe_billed=True)

    def _request(self, prompt: Json) -> Json:
        request = {"model": self.id, **{key: value for key, value in prompt.items() if value}}
        if self.price.adaptive_thinking:
            request["thinking"] = {"type": "adaptive", "display": "summarized"}
            request["output_config"] = {"effort": self.effort}
        return request

    def _cached(self, request: Json) -> Json:
        """Closes a cache entry at the prompt's end. A cloud may refuse the top-level marker, but none on a block."""
        marker = {"cache_control": {"type": "ephemeral"}}
        if self.provider == "anthropic":
            return request | marker
        messages = list(request["messages"])
        last = max(index for index, message in enumerate(messages) if message["role"] == "user")
        *blocks, closing = messages[last]["content"]
        messages[last] = messages[last] | {"content": [*blocks, closing | marker]}
        return request | {"messages": messages}

    def _stream(self, request: Json, seconds: float, news: "queue.SimpleQueue[Any]", left: threading.Event) -> None:
        import anthropic

        try:
            ended, timeout = False, anthropic.Timeout(seconds + 1, connect=CONNECT_SECONDS)
            with self.client.messages.stream(**request, timeout=timeout) as stream:
                for event in stream:
                    if left.is_set():
                        return
                    if event.type == "message_start":
                        news.put(Replying())
                    ended = ended or event.type == "message_stop"
                message = stream.get_final_message()
            # The SDK returns a cut stream as if it were whole.
            if not ended or message.stop_reason is None:
                raise ModelFault("the model's reply broke off", passing=True, maybe_billed=True)
            news.put(_reply_of(message))
        except Exception as error:  # noqa: BLE001 - handed to the calling thread
            news.put(error)


def _confirmed(answer: object, field: str) -> bool:
    """The SDK hands on whatever came with a 200, a proxy's sign-in page too."""
    if getattr(answer, field, None) is None:
        raise ModelFault("the answer is not one that the Messages API gives: check ANTHROPIC_BASE_URL")
    return True


def _reply_of(message: Any) -> Reply:
    used = message.usage
    long_lived = used.cache_creation.ephemeral_1h_input_tokens if used.cache_creation else 0
    usage = Usage(
        input=used.input_tokens or 0,
        output=used.output_tokens or 0,
        write_5m=max(0, (used.cache_creation_input_tokens or 0) - long_lived),
        write_1h=long_lived,
        read=used.cache_read_input_tokens or 0,
        regional=used.inference_geo not in (None, "", "global", "not_available"),
    )
    if not (usage.prompt or usage.output):
        raise ModelFault("the reply counts no tokens, so no budget could hold: check the gateway", maybe_billed=True)
    blocks = [block.to_dict(warnings=False) for block in message.content]
    kept = [block for block in blocks if block["type"] != "text" or block["text"].strip()]  # an empty one is a 400
    return Reply(sendable(kept), message.stop_reason, usage)
