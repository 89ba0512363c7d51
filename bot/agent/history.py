"""A conversation's prompt. It only ever grows: each thinking block's signature covers all that came before it."""

import json
from collections.abc import Sequence
from typing import Any

from bot.agent.model import Reply
from bot.agent.tools import Tool, sendable

Json = dict[str, Any]
CACHED = {"cache_control": {"type": "ephemeral"}}
HIDDEN_PROMPT_TOKENS = 1_000  # the provider's own text about tools, and the framing of each message


def opening(system: str, tools: Sequence[Tool], task: Sequence[str]) -> Json:
    """The system prompt and all but the task's last piece close cache entries, which other conversations share."""
    pieces: list[Json] = [{"type": "text", "text": piece} for piece in task if piece.strip()]
    if len(pieces) > 1:
        pieces[-2] = pieces[-2] | CACHED
    prompt = {
        "system": [{"type": "text", "text": system} | CACHED] if system.strip() else [],
        "tools": [tool.definition for tool in tools],
        "messages": [{"role": "user", "content": pieces}],
    }
    return dict(sendable(prompt))


class History:
    def __init__(self) -> None:
        self.prompt: Json = {}
        self._measured = 0  # tokens up to the last reply, as the provider billed them
        self._bytes_since = 0

    @property
    def token_ceiling(self) -> int:
        """A bound on the prompt's tokens: no token is shorter than a byte."""
        return self._measured + self._bytes_since + HIDDEN_PROMPT_TOKENS

    def add(self, sent: Json) -> None:
        """Adds what an `Attempt` records as sent."""
        if "opening" in sent:
            self.prompt = sent["opening"] | {"messages": list(sent["opening"]["messages"])}
            self._bytes_since = _size(self.prompt)
        content = [
            {"type": "tool_result", "tool_use_id": item["id"], "content": item["text"], "is_error": item["is_error"]}
            for item in sent.get("results", [])
        ]
        if content:
            self.prompt["messages"].append({"role": "user", "content": content})
            self._bytes_since += _size(content)
        if "notice" in sent:  # it only ever follows results that have not been sent yet
            self.prompt["messages"][-1]["content"].append({"type": "text", "text": sent["notice"]})
            self._bytes_since += _size(sent["notice"])

    def add_reply(self, reply: Reply) -> None:
        self.prompt["messages"].append({"role": "assistant", "content": reply.content})
        self._measured = reply.usage.prompt + reply.usage.output
        # A tool call is framed anew when it is sent back, so its billed size is no bound.
        self._bytes_since = _size([block for block in reply.content if block["type"] == "tool_use"])


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode())
