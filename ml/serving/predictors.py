"""A saved detector or generator behind one interface, which answers batches of questions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ml.contracts.answers import Answer
from ml.contracts.errors import StageError
from ml.contracts.manifest import read_manifest
from ml.contracts.records import Question
from ml.contracts.results import Prediction
from ml.training.common.device import get_device
from ml.training.common.pretrained import prepare_for_inference
from ml.training.common.tokenization import TokenIds
from ml.training.detector import Detector
from ml.training.detector.approximation import ApproximateDetector
from ml.training.generator import GenerationOptions, Generator, generate_predictions
from ml.training.generator.batch_size import get_decoding_batch_size
from ml.training.generator.responses import ResponseDecoder

GPU_DETECTOR_BATCH_SIZE = 64


@dataclass(eq=False)
class Query:
    """A question with one ranking. A generator sets the token counts and `is_truncated`."""

    question: Question
    max_new_tokens: int | None = None
    on_text: Callable[[str], None] | None = None
    """Called during generation with a prefix of the response, which may be empty."""
    prompt_token_count: int = 0
    completion_token_count: int = 0
    is_truncated: bool = False


class Predictor:
    thresholds: dict[str, dict[str, float]]
    batch_size: int
    refusal_rate: float | None
    """The refusal rate that the ranking threshold guarantees, if any."""

    def iter_predictions(
        self, questions: Iterable[Question], max_new_tokens: int | None
    ) -> Iterator[Prediction]:
        """Yield the prediction for each of `questions`, as the `evaluate` stage makes it."""
        raise NotImplementedError

    def predict_batch(self, queries: Sequence[Query]) -> list[Prediction]:
        raise NotImplementedError

    def pop_notes(self) -> list[str]:
        """Return notes about the inputs that were truncated since the last call."""
        return []

    def answer_queries(self, queries: Sequence[Query]) -> list[Answer]:
        """Return the answers to `queries`, which have equal `max_new_tokens`."""
        return [
            Answer(query.question, prediction, self.thresholds[""])
            for query, prediction in zip(queries, self.predict_batch(queries), strict=True)
        ]


class DetectorPredictor(Predictor):
    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.thresholds, self.refusal_rate = detector.thresholds, detector.refusal_rate
        # On a CPU a batch gains little, and questions in turn get exactly the scores of `ask`.
        self.batch_size = 1 if get_device().type == "cpu" else GPU_DETECTOR_BATCH_SIZE

    def iter_predictions(
        self, questions: Iterable[Question], max_new_tokens: int | None
    ) -> Iterator[Prediction]:
        return map(self.detector.predict, questions)

    def predict_batch(self, queries: Sequence[Query]) -> list[Prediction]:
        if self.batch_size == 1:
            return [self.detector.predict(query.question) for query in queries]
        return self.detector.predict_batch([query.question for query in queries])


class ApproximatePredictor(DetectorPredictor):
    def __init__(self, detector: Detector) -> None:
        super().__init__(detector)
        self.approximation = ApproximateDetector(detector)
        self.refusal_rate = None  # The threshold was fitted on the exact scores.

    def predict_batch(self, queries: Sequence[Query]) -> list[Prediction]:
        return [self.approximation.predict(query.question) for query in queries]


class GeneratorPredictor(Predictor):
    def __init__(self, generator: Generator) -> None:
        self.generator, config = generator, generator.config
        self.thresholds = generator.thresholds
        self.refusal_rate = config.target_refusal_rate if config.target_rate_threshold else None
        sequence_length = generator.prompt_builder.max_length + config.max_new_tokens
        self.batch_size = get_decoding_batch_size(generator.model, sequence_length)

    def iter_predictions(
        self, questions: Iterable[Question], max_new_tokens: int | None
    ) -> Iterator[Prediction]:
        options = GenerationOptions(max_new_tokens)
        return (
            variants[0] for variants in generate_predictions(self.generator, questions, options)
        )

    def predict_batch(self, queries: Sequence[Query]) -> list[Prediction]:
        # Clients choose question ids, which need not be unique.
        queries_by_identity = {id(query.question): query for query in queries}
        completions: dict[Query, tuple[ResponseDecoder, TokenIds]] = {}

        def record_step(decoder: ResponseDecoder, completion: TokenIds) -> None:
            query = queries_by_identity[id(decoder.example.question)]
            completions[query] = decoder, completion
            if query.on_text:
                query.on_text(decoder.decode_stable_text(completion))

        options = GenerationOptions(queries[0].max_new_tokens, on_step=record_step)
        questions = [query.question for query in queries]
        predictions = [row[0] for row in generate_predictions(self.generator, questions, options)]
        for query, prediction in zip(queries, predictions, strict=True):
            decoder, completion = completions[query]
            prompt = self.generator.prompt_builder.build_prompt(
                query.question, decoder.example.ranking
            )
            query.prompt_token_count, query.completion_token_count = len(prompt), len(completion)
            is_finished = completion[-1] in self.generator.stop_tokens
            query.is_truncated = not (is_finished or prediction.rankings[0].refused)
        self.pop_notes()  # The log would otherwise grow with every long request.
        return predictions

    def pop_notes(self) -> list[str]:
        truncation_log = self.generator.prompt_builder.truncation_log
        notes = truncation_log.format_notes()
        truncation_log.rankings.clear()
        return notes


def load_predictor(directory: str | Path, precision: str = "auto") -> Predictor:
    """Return the model in `directory`, frozen.

    Raises StageError for a reward model or one that cannot load, and OSError for a missing file.
    """
    manifest = read_manifest(directory)
    if manifest.stage == "reward":
        raise StageError(f'"{manifest.name}" only scores responses; use a detector or a generator.')
    if precision == "int8":
        if manifest.stage != "detector":
            raise StageError(f'int8 needs a detector, and "{manifest.name}" is not one.')
        return ApproximatePredictor(Detector.load(directory, "float32"))
    if manifest.stage == "detector":
        return DetectorPredictor(Detector.load(directory, precision))
    generator = Generator.load(directory, precision)
    prepare_for_inference(generator.model, precision)
    return GeneratorPredictor(generator)
