"""OpenAI's chat completions format: reading a request, and writing a completion or its chunks."""

import json
import time
from typing import Annotated, Any
from uuid import uuid4

from msgspec import Meta, Struct
from starlette.exceptions import HTTPException

from ml.contracts.answers import Answer
from ml.serving.predictors import Query
from ml.text.evidence import list_sentences, sort_by_relevance
from ml.text.refusal_templates import compose_refusal, find_unsupported_by_rule

TokenLimit = Annotated[int, Meta(ge=1)] | None
DONE_EVENT = b"data: [DONE]\n\n"


class ContentPart(Struct):
    type: str
    text: str = ""


class Message(Struct):
    role: str
    content: str | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "\n".join(part.text for part in self.content if part.type == "text")
        return self.content or ""


class StreamOptions(Struct):
    include_usage: bool | None = None


class ChatRequest(Struct):
    """The fields that this server reads. An upstream server receives the others too."""

    messages: list[Message]
    documents: list[str | dict[str, Any]]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    max_tokens: TokenLimit = None
    max_completion_tokens: TokenLimit = None
    n: int | None = None

    @property
    def max_new_tokens(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    def find_question_index(self) -> int:
        """Return the index of the last user message. Raises HTTPException if there is none."""
        for index in reversed(range(len(self.messages))):
            if self.messages[index].role == "user":
                return index
        raise HTTPException(400, '"messages" has no message with the role "user".')

    def build_question_document(self) -> dict[str, Any]:
        """Return the request as a line of a questions file."""
        index = self.find_question_index()
        history = [
            {"role": message.role, "text": message.text}
            for message in self.messages[:index]
            if message.role in ("user", "assistant") and message.text
        ]
        return {
            "question": self.messages[index].text,
            "history": history,
            "passages": self.documents,
        }


def compose_response(answer: Answer) -> str:
    """Return a generator's response; for a detector, its best sentence or a grounded refusal."""
    if answer.ranking.responses:
        return answer.ranking.responses[0]
    question = answer.question
    sentences = list_sentences(question.passages, answer.prediction.passages)
    nearest = next(iter(sort_by_relevance(question.text, sentences)), None)
    if answer.answerable and nearest:
        return nearest.text.strip()
    unsupported = find_unsupported_by_rule(question.text, question.passages)
    return compose_refusal(question.text, question.passages, None, unsupported, nearest).text


class CompletionWriter:
    """Builds the completion of one query, whole or as server-sent events."""

    def __init__(self, model_name: str, query: Query) -> None:
        self.query = query
        self.header = {
            "id": f"chatcmpl-{uuid4().hex}",
            "created": int(time.time()),
            "model": model_name,
        }

    def build_completion(self, answer: Answer, text: str) -> dict[str, Any]:
        message = {"role": "assistant", "content": text}
        return self.header | {
            "object": "chat.completion",
            "choices": [{"index": 0, "message": message, "finish_reason": self._finish_reason}],
            "usage": self._usage,
            "candor": answer.to_dict(),
        }

    def encode_delta(self, **delta: str) -> bytes:
        return self._encode_chunk(choices=[{"index": 0, "delta": delta, "finish_reason": None}])

    def encode_finish(self, answer: Answer) -> bytes:
        choice = {"index": 0, "delta": {}, "finish_reason": self._finish_reason}
        return self._encode_chunk(choices=[choice], candor=answer.to_dict())

    def encode_usage(self) -> bytes:
        return self._encode_chunk(choices=[], usage=self._usage)

    def _encode_chunk(self, **fields: Any) -> bytes:
        return encode_event(self.header | {"object": "chat.completion.chunk"} | fields)

    @property
    def _finish_reason(self) -> str:
        return "length" if self.query.is_truncated else "stop"

    @property
    def _usage(self) -> dict[str, int]:
        counts = {
            "prompt_tokens": self.query.prompt_token_count,
            "completion_tokens": self.query.completion_token_count,
        }
        return counts | {"total_tokens": sum(counts.values())}


def encode_event(data: dict[str, Any]) -> bytes:
    # ASCII only, because some clients split a stream at U+2028.
    return f"data: {json.dumps(data)}\n\n".encode()
