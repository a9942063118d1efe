"""Inference: predict answerability, then generate an answer or a refusal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched
from typing import NamedTuple

import torch

from ml.contracts.records import Question
from ml.contracts.results import Prediction, RankingPrediction
from ml.training.common.batching import batch_by_size
from ml.training.common.calibration import LOGIT_EPSILON
from ml.training.common.device import get_device, use_precision
from ml.training.common.examples import Example, build_examples
from ml.training.common.predictions import build_prediction, get_variant_name
from ml.training.common.tokenization import TokenIds
from ml.training.generator.backbones import DecodingState
from ml.training.generator.batch_size import DEFAULT_BATCH_SIZE, get_decoding_batch_size
from ml.training.generator.model import Generator, PassageFeatures, get_window_prompts
from ml.training.generator.responses import ResponseDecoder
from ml.training.generator.sampling import DecodingConfig, StepCallback, sample_completions
from ml.training.generator.sentence_selection import build_selected_prompt

# Questions are sorted by length within chunks of this many batches, to reduce padding.
BATCHES_PER_CHUNK = 8
# On a CPU, a question that would pad its batch to this multiple of its text starts the next one.
MAX_PADDED_RATIO = 1.5
# Roughly the characters of a prompt's instruction and question.
FRAME_CHARACTERS = 200
# Small models loop under greedy decoding, and an n-gram this long is never repeated on purpose.
NO_REPEAT_NGRAM_SIZE = 6


class GenerationOptions(NamedTuple):
    """What to generate for each ranking: the greedy response, then distinct samples."""

    max_new_tokens: int | None = None
    """None is the model's own limit."""
    response_count: int = 1
    temperature: float = 0.9
    follows_labels: bool = False
    """Whether a ranking's label, where it has one, replaces the decision of a gated model."""
    batch_size: int = 0
    """The number of sequences to decode together. 0 chooses it from free memory."""
    on_step: Callable[[ResponseDecoder, TokenIds], None] | None = None
    """Called after each step with a ranking's decoder and the greedy completion so far."""

    def build_decoding_configs(
        self, decoder: ResponseDecoder, should_refuse: bool | None
    ) -> list[DecodingConfig]:
        """Return the greedy config, then the sampling configs, then their fallbacks."""
        greedy = decoder.build_config(should_refuse, self.max_new_tokens)
        greedy = greedy._replace(no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE)
        ranks = range(1, self.response_count if greedy.max_new_tokens else 1)
        sampled = [greedy._replace(temperature=self.temperature) for _ in ranks]
        # Samples of a short answer often coincide; completions with distinct first tokens cannot.
        fallbacks = [greedy._replace(first_token_rank=rank) for rank in ranks]
        return [greedy, *sampled, *fallbacks]

    @property
    def prompts_per_batch(self) -> int:
        return max(1, self.batch_size // (2 * self.response_count - 1))


def generate_predictions(
    generator: Generator, questions: Iterable[Question], options: GenerationOptions
) -> Iterator[list[Prediction]]:
    """Yield, for each question in order, the model's prediction and then its variants'."""
    if not options.batch_size:
        max_new_tokens = options.max_new_tokens or generator.config.max_new_tokens
        sequence_length = generator.prompt_builder.max_length + max_new_tokens
        options = options._replace(
            batch_size=get_decoding_batch_size(generator.model, sequence_length)
        )
    # A job reports progress after each chunk, and a question may have a hundred rankings, so a
    # chunk's size counts rankings.
    chunk_size = BATCHES_PER_CHUNK * options.prompts_per_batch
    for chunk in batch_by_size(questions, chunk_size, lambda question: len(question.rankings) or 1):
        lengths = [sum(len(passage.text) for passage in question.passages) for question in chunk]
        predictions_by_index: dict[int, list[Prediction]] = {}
        for indexes in _batch_questions(lengths, options.prompts_per_batch):
            predictions = _predict_batch(generator, [chunk[index] for index in indexes], options)
            predictions_by_index.update(zip(indexes, predictions, strict=True))
        yield from (predictions_by_index[index] for index in range(len(chunk)))


@torch.no_grad()
def generate_completions(
    generator: Generator,
    prompts: Sequence[TokenIds],
    configs_by_prompt: Sequence[Sequence[DecodingConfig]],
    batch_size: int = DEFAULT_BATCH_SIZE,
    on_step: StepCallback | None = None,
) -> list[list[TokenIds]]:
    """Return, for each prompt, one completion per config. Each prompt is encoded once."""
    backbone = generator.backbone
    order = [index for index, configs in enumerate(configs_by_prompt) if configs]
    order.sort(key=lambda index: len(prompts[index]))
    completions_by_index: dict[int, list[TokenIds]] = {}
    with use_precision(backbone.precision):
        for indexes in batched(order, batch_size):
            decoding = backbone.start_decoding([prompts[index] for index in indexes])
            configs = [configs_by_prompt[index] for index in indexes]
            completions = sample_completions(
                backbone, decoding, configs, generator.stop_tokens, _map_rows(on_step, indexes)
            )
            completions_by_index.update(zip(indexes, completions, strict=True))
    return [completions_by_index.get(index, []) for index in range(len(prompts))]


@torch.no_grad()
def predict_answerability(
    generator: Generator, question: Question, features: list[PassageFeatures] | None = None
) -> list[Prediction]:
    """Return the model's scores and then its variants', without responses.

    Pass the question's `features`, if they are already computed, to save a forward pass.
    """
    if generator.detector and not generator.uses_head:
        return [generator.detector.predict(question)]
    if features is None:
        [features], _ = generator.encode_questions([question])
    head_predictions = [
        build_prediction(
            question,
            generator.compute_scores(question, features, pooling),
            calibrations,
            get_variant_name(pooling, "attention"),
        )
        for pooling, calibrations in generator.config.calibrations.items()
    ]
    if not generator.detector:
        return head_predictions
    prediction, weight = generator.detector.predict(question), generator.config.detector_weight
    head_rankings = head_predictions[0].rankings
    for ranking, head_ranking in zip(prediction.rankings, head_rankings, strict=True):
        scores = torch.tensor([ranking.score, head_ranking.score], dtype=torch.double)
        mean_logit = scores.logit(LOGIT_EPSILON) @ scores.new_tensor([weight, 1 - weight])
        # An empty ranking scores exactly 0 in both models, and stays 0.
        combined_score = mean_logit.sigmoid() * scores.any()
        ranking.score = round(generator.config.ensemble_calibration(combined_score).item(), 6)
    return [prediction]


def decide_refusal(generator: Generator, prediction: RankingPrediction) -> bool | None:
    """Return whether the score is below the ranking threshold, or None if the decoder decides."""
    if not generator.config.is_gated:
        return None
    return (prediction.score or 0) < generator.thresholds[""]["ranking"]


def _batch_questions(lengths: list[int], batch_size: int) -> Iterator[list[int]]:
    """Yield indexes of questions of similar length, given the characters of their passages."""
    batch: list[int] = []
    total_length, limits_padding = 0, get_device().type == "cpu"
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        length = lengths[index] + FRAME_CHARACTERS
        is_outlier = length * (len(batch) + 1) > MAX_PADDED_RATIO * (total_length + length)
        if len(batch) == batch_size or (limits_padding and is_outlier):
            yield batch
            batch, total_length = [], 0
        batch.append(index)
        total_length += length
    yield batch


@torch.no_grad()
def _predict_batch(
    generator: Generator, questions: list[Question], options: GenerationOptions
) -> list[list[Prediction]]:
    examples = build_examples(questions)
    prompts = [
        generator.prompt_builder.build_prompt(example.question, example.ranking)
        for example in examples
    ]
    decoding, features = _encode_questions(generator, questions, prompts, options.batch_size)
    predictions = list(map(partial(predict_answerability, generator), questions, features))
    ranking_predictions = [ranking for variants in predictions for ranking in variants[0].rankings]
    passage_predictions = [
        variants[0].passages for variants in predictions for _ in variants[0].rankings
    ]
    decoders = [
        ResponseDecoder(generator, example, scores)
        for example, scores in zip(examples, passage_predictions, strict=True)
    ]
    configs, answer_indexes = [], {}
    for row, (decoder, prediction) in enumerate(zip(decoders, ranking_predictions, strict=True)):
        prediction.refused = decide_refusal(generator, prediction)
        label = decoder.example.ranking.answerable
        if options.follows_labels and generator.config.is_gated and label is not None:
            prediction.refused = not label
        configs.append(options.build_decoding_configs(decoder, prediction.refused))
        if prediction.refused is False:
            answer_indexes[row] = 0
        elif _needs_forced_answer(decoder.example, prediction):
            answer_indexes[row] = len(configs[row])
            configs[row].append(options.build_decoding_configs(decoder, should_refuse=False)[0])
    on_step = _map_rows(options.on_step, decoders)
    answer_prompts, answer_configs = list(prompts), [list[DecodingConfig]() for _ in prompts]
    if generator.config.selects_sentences:
        # A row's answers then have their own prompt, and are generated after the refusals.
        features_by_id = dict(zip(map(id, questions), features, strict=True))
        for row, index in answer_indexes.items():
            question, ranking = examples[row].question, examples[row].ranking
            answer_prompts[row] = build_selected_prompt(
                generator, question, ranking, features_by_id[id(question)]
            )
            configs[row], answer_configs[row] = configs[row][:index], configs[row][index:]
    if decoding and any(configs):
        outputs = sample_completions(
            generator.backbone, decoding, configs, generator.stop_tokens, on_step
        )
    else:
        outputs = generate_completions(
            generator, prompts, configs, options.prompts_per_batch, on_step
        )

    def report_answer_step(row: int, completion: TokenIds) -> None:
        """Pass a step on, unless it belongs to the forced answer of a refused row."""
        if on_step and not answer_indexes[row]:
            on_step(row, completion)

    answers = generate_completions(
        generator, answer_prompts, answer_configs, options.prompts_per_batch, report_answer_step
    )
    for row, index in answer_indexes.items():
        outputs[row] += answers[row]
        # A passage with a word such as "unpaired" lifts the ban on the marker's first token. An
        # answer that then spells the marker is generated again, with the ban.
        if decoders[row].starts_with_marker(outputs[row][index]):
            config = (configs[row] + answer_configs[row])[index]
            banned_tokens = config.banned_first_tokens + decoders[row].marker_tokens
            [[outputs[row][index]]] = generate_completions(
                generator,
                [answer_prompts[row]],
                [[config._replace(banned_first_tokens=banned_tokens)]],
                on_step=_map_rows(report_answer_step, [row]),
            )
    for decoder, prediction, completions in zip(
        decoders, ranking_predictions, outputs, strict=True
    ):
        _add_responses(prediction, decoder, completions, options.response_count)
    return predictions


def _map_rows[T](
    callback: Callable[[T, TokenIds], None] | None, values: Sequence[T]
) -> StepCallback | None:
    """Return a callback that passes `callback` the entry of `values` in place of a row index."""
    if callback is None:
        return None
    return lambda row, completion: callback(values[row], completion)


def _add_responses(
    prediction: RankingPrediction,
    decoder: ResponseDecoder,
    completions: list[TokenIds],
    response_count: int,
) -> None:
    """Set the decision, the first `response_count` distinct texts, and the first one's spans."""
    if _needs_forced_answer(decoder.example, prediction):
        prediction.answer = decoder.decode_completion(completions.pop(), should_refuse=False).text
    responses = [
        decoder.decode_completion(completion, prediction.refused) for completion in completions
    ]
    distinct_texts = list(dict.fromkeys(response.text for response in responses))
    prediction.responses, greedy = distinct_texts[:response_count], responses[0]
    prediction.refused, prediction.unanswerable_type = greedy.is_refusal, greedy.unanswerable_type
    prediction.evidence, prediction.unsupported = list(greedy.evidence), list(greedy.unsupported)


def _needs_forced_answer(example: Example, prediction: RankingPrediction) -> bool:
    return bool(prediction.refused and example.ranking.answers)


def _encode_questions(
    generator: Generator, questions: list[Question], prompts: list[TokenIds], batch_size: int
) -> tuple[DecodingState | None, list[list[PassageFeatures]]]:
    """Return the decoding state of `prompts`, or None, and each question's features, if needed.

    If every ranking is a single passage, the head and generation share one forward pass.
    """
    if not generator.needs_features:
        return None, [[] for _ in questions]
    windows_by_question = list(map(generator.prompt_builder.build_windows, questions))
    window_prompts = set(get_window_prompts(windows_by_question))
    if not window_prompts or not window_prompts <= set(prompts) or len(prompts) > batch_size:
        return None, [generator.encode_questions([question])[0][0] for question in questions]
    with use_precision(generator.backbone.precision):
        decoding = generator.backbone.start_decoding(prompts)
    states_by_prompt = dict(zip(prompts, decoding.prompt_states, strict=True))
    return decoding, [
        generator.compute_features(question, windows, states_by_prompt)
        for question, windows in zip(questions, windows_by_question, strict=True)
    ]
