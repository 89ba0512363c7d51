"""The clouds' ways to the fake model."""

import base64
import json
import struct
import zlib

from tests.fakes.claude import FakeClaude, Say
from tests.fakes.loopback import Answer
from tests.fakes.scripts import in_turn


class Provider(FakeClaude):
    """Bedrock's, Vertex's and a bare gateway's routes, in front of the same model."""

    def __init__(self):
        super().__init__(in_turn(Say(calls=[("add", {"a": 2, "b": 3})]), Say("It is 5.")))
        self.received, self.answers = [], {}  # answers by the end of a path

    def answer(self, received):
        path = received.path
        if answer := next((answer for end, answer in self.answers.items() if path.endswith(end)), None):
            return answer
        if path == "/token":
            return Answer(200, {"access_token": "dummy-google-token", "expires_in": 3600})
        self.received.append(received)
        if "count-tokens" in path:
            return Answer(200, {"inputTokens" if path.startswith("/model/") else "input_tokens": 17})
        if path.endswith("/invoke-with-response-stream"):
            lines = self.reply_to(received.json).body.splitlines()
            return Answer(200, b"".join(aws_event(line[6:]) for line in lines if line.startswith(b"data: ")))
        if path.endswith(("/v1/messages", ":streamRawPredict")):
            return self.reply_to(received.json)
        return Answer(404, {"detail": "Not Found"})


def aws_frame(headers, payload):
    head = b"".join(bytes([len(k)]) + k + b"\7" + struct.pack(">H", len(v)) + v for k, v in headers.items())
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
    frame = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
    return frame + struct.pack(">I", zlib.crc32(frame))


def aws_event(data):
    return aws_frame({b":message-type": b"event", b":event-type": b"chunk"}, {"bytes": base64.b64encode(data).decode()})


def aws_exception(name):
    return Answer(200, aws_frame({b":message-type": b"exception", b":exception-type": name}, {"message": "scripted"}))
