"""From a decision to a decoding config, and from generated tokens to a grounded response.

A response is a function of its tokens and its input, and sampling is otherwise unconstrained, so
the log-probabilities that DPO and RLOO train on are those of the tokens that were generated.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, get_args

from ml.contracts.records import Span, UnanswerableType
from ml.contracts.results import EvidenceSpan, PassagePrediction
from ml.text.evidence import (
    Sentence,
    find_containing_sentences,
    find_supporting_sentences,
    list_sentences,
    sort_by_relevance,
)
from ml.text.quotations import find_quotations, find_source_text, replace_quotations
from ml.text.refusal_checks import is_explicit_refusal, verify_refusal
from ml.text.refusal_templates import compose_refusal
from ml.text.streaming import find_stable_prefix
from ml.text.words import WORD_PATTERN
from ml.training.common.examples import Example
from ml.training.common.tokenization import TokenIds
from ml.training.generator.detokenization import Detokenizer
from ml.training.generator.model import REFUSAL_MARKER, Generator
from ml.training.generator.sampling import DecodingConfig
from ml.training.generator.word_selector import select_unsupported

REFUSAL_PREFIX_PATTERN = re.compile(
    rf"{REFUSAL_MARKER} ?({'|'.join(get_args(UnanswerableType))})?\s*(?:[:.]|$)", re.I
)


class Response(NamedTuple):
    text: str
    is_refusal: bool
    unanswerable_type: str | None = None
    evidence: Sequence[EvidenceSpan] = ()
    unsupported: Sequence[Span] = ()


class ResponseDecoder:
    """Builds the decoding configs of one example, and decodes its completions."""

    def __init__(
        self, generator: Generator, example: Example, scores: Sequence[PassagePrediction] = ()
    ) -> None:
        """Without `scores`, evidence is selected by word overlap alone."""
        self.generator, self.example = generator, example
        self.question_text = example.question.text
        self.passage_texts = [passage.titled_text for passage in example.passages]
        sentences = list_sentences(example.passages, scores)
        self.sentences = sort_by_relevance(self.question_text, sentences)
        self.nearest: Sentence | None = next(iter(self.sentences), None)
        titles = [passage.title for passage in example.passages if passage.title]
        sources = [*(sentence.text for sentence in self.sentences), *titles, self.question_text]
        self.detokenizer = Detokenizer(generator.tokenizer, sources, generator.stop_tokens)

    @cached_property
    def marker_tokens(self) -> TokenIds:
        """The first token of each spelling of the refusal marker."""
        return tuple(self._get_first_tokens(REFUSAL_MARKER))

    @cached_property
    def unsupported(self) -> list[Span]:
        return select_unsupported(self.generator.word_selector, self.example)

    def build_config(
        self, should_refuse: bool | None, max_new_tokens: int | None
    ) -> DecodingConfig:
        """Return greedy decoding that enforces `should_refuse`. With None, the decoder decides."""
        generator = self.generator
        max_new_tokens = max_new_tokens or generator.config.max_new_tokens
        max_new_tokens = min(max_new_tokens, generator.prompt_builder.max_response_length)
        special_tokens = tuple(self.detokenizer.skipped_tokens)
        if should_refuse is None:
            return DecodingConfig(max_new_tokens)
        if not should_refuse:
            banned_tokens = (*self._get_banned_marker_tokens(), *special_tokens)
            return DecodingConfig(max_new_tokens, banned_first_tokens=banned_tokens)
        unanswerable_types: Sequence[str | None] = generator.config.unanswerable_types or [None]
        return DecodingConfig(
            max_new_tokens if generator.config.writes_refusals else 0,
            forced_prefixes=tuple(map(generator.build_refusal_prefix, unanswerable_types)),
            banned_first_tokens=special_tokens,
        )

    def starts_with_marker(self, completion: TokenIds) -> bool:
        """Return whether `completion` spells the refusal marker from one of `marker_tokens`."""
        return completion[0] in self.marker_tokens and is_explicit_refusal(
            self.detokenizer.decode_tokens(completion), self.passage_texts
        )

    def decode_completion(self, completion: TokenIds, should_refuse: bool | None) -> Response:
        """Return the response in `completion`, whose text agrees with `should_refuse`."""
        text = self.detokenizer.decode_tokens(completion)
        is_refusal = is_explicit_refusal(text, self.passage_texts)
        if should_refuse or (should_refuse is None and is_refusal):
            return self._build_refusal(text, is_forced=bool(should_refuse))
        if should_refuse is False and (is_refusal or not text):
            if not self.nearest:
                return self._build_refusal("", is_forced=True)
            return Response(self.nearest.text.strip(), False, evidence=[self.nearest.to_span()])
        return self._build_answer(text)

    def decode_stable_text(self, completion: TokenIds) -> str:
        """Return a prefix of the response to any continuation of the unfinished `completion`."""
        if not self.detokenizer.is_lossless:
            return ""
        return find_stable_prefix(self.detokenizer.decode_tokens(completion))

    def _build_answer(self, text: str) -> Response:
        if not any(text in passage_text for passage_text in self.passage_texts):
            sources = [*self.passage_texts, self.question_text]
            source_texts = [
                find_source_text(quote.text, sources) for quote in find_quotations(text)
            ]
            text = replace_quotations(text, source_texts)
        sentences = find_supporting_sentences(text, self.sentences) if text else []
        return Response(text, False, evidence=_to_spans(sentences + self._find_quoted(text)))

    def _build_refusal(self, text: str, is_forced: bool) -> Response:
        """Return the generated refusal if it is true, else the composed one."""
        prefix = REFUSAL_PREFIX_PATTERN.match(text)
        unanswerable_type = ((prefix and prefix[1]) or "missing").lower()
        generated_text = text[prefix.end() if prefix else 0 :].strip()
        # A prompted baseline is shown as it is, even if it says no more than the marker.
        if generated_text or is_forced:
            text = verify_refusal(generated_text, self.question_text, self.passage_texts) or ""
        if text:
            sentences = self._find_quoted(text) or self.sentences[:1]
        else:
            sentences = self.sentences[:1]
            text = compose_refusal(
                self.question_text,
                self.example.passages,
                unanswerable_type,
                self.unsupported,
                self.nearest,
            ).text
        return Response(text, True, unanswerable_type, _to_spans(sentences), self.unsupported)

    def _find_quoted(self, text: str) -> list[Sentence]:
        """Return the sentences that `text` quotes. A quotation of the question has none."""
        return [
            sentence
            for quotation in find_quotations(text)
            if quotation.text not in self.question_text
            for sentence in find_containing_sentences(quotation.text, self.sentences)
        ]

    def _get_banned_marker_tokens(self) -> set[int]:
        """Return `marker_tokens`, less those that start a passage's word, as in "unpaired"."""
        words = set(WORD_PATTERN.findall(" ".join(self.passage_texts).lower())) - {REFUSAL_MARKER}
        similar_words = (word for word in words if word[0] == REFUSAL_MARKER[0])
        return set(self.marker_tokens).difference(*map(self._get_first_tokens, similar_words))

    def _get_first_tokens(self, word: str) -> set[int]:
        encode_text = self.generator.prompt_builder.encode_text
        return {encode_text(spelling)[0] for spelling in (word, word.capitalize())}


def _to_spans(sentences: Sequence[Sentence]) -> list[EvidenceSpan]:
    return list(dict.fromkeys(sentence.to_span() for sentence in sentences))
