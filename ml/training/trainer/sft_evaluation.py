"""Comparing an SFT checkpoint with its starting model, on decision and response quality.

Checkpoints are not calibrated, so no metric depends on a threshold: the decision is measured by
AUROC, and responses are generated under each ranking's label.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from ml.contracts.records import Question, Ranking
from ml.contracts.results import (
    Comparison,
    Estimate,
    MetricChange,
    RankingPrediction,
    ResponseChange,
)
from ml.text.token_f1 import compute_best_f1
from ml.training.common.data import subsample_examples
from ml.training.common.examples import Example, build_examples
from ml.training.generator import GenerationOptions, Generator, generate_predictions

METRIC_TITLES = {
    "auroc": "Decision: ranking AUROC",
    "balanced_accuracy": "Decision: balanced accuracy",
    "f1": "Answers: token F1",
    "refusal_text_f1": "Refusals: token F1 against the written ones",
}
# A checkpoint is rejected if one of these falls by more than `MAX_DROP` and its standard error.
GUARDED_METRICS = {"auroc": "AUROC", "balanced_accuracy": "balanced accuracy", "f1": "F1"}
MAX_DROP = 0.01
RESAMPLE_COUNT = 1000
EXAMPLES_PER_CLASS = 3

type Array = NDArray[np.float64]


class MetricSample(NamedTuple):
    values: Array
    """Shape (1 + RESAMPLE_COUNT,): on the questions, then on each resample; NaN if undefined."""
    question_count: int


class SftEvaluation(NamedTuple):
    metrics: dict[str, MetricSample]
    predictions: list[RankingPrediction]

    def get_values(self) -> dict[str, float]:
        return {name: float(sample.values[0]) for name, sample in self.metrics.items()}

    def compute_total_gain(self, baseline: "SftEvaluation") -> float:
        """Return the sum of the metrics' gains over `baseline`."""
        return sum(self.get_values().values()) - sum(baseline.get_values().values())

    def find_violation(self, baseline: "SftEvaluation") -> str:
        """Return why this checkpoint is worse than `baseline`, or "" if it is not."""
        for name, sample in self.metrics.items():
            drops = baseline.metrics[name].values - sample.values
            if name in GUARDED_METRICS and drops[0] > max(MAX_DROP, np.nanstd(drops)):
                return f"{GUARDED_METRICS[name]} fell by {drops[0]:.3f}"
        if self.compute_total_gain(baseline) < -1e-9:
            return "its metrics sum to less than the starting model's"
        return ""


class SftEvaluator:
    """Evaluates a generator on fixed bootstrap resamples, so that gains are paired."""

    def __init__(self, generator: Generator, questions: Sequence[Question]) -> None:
        self.generator = generator
        self.questions = [
            *filter(lambda question: question.rankings, map(_subsample_rankings, questions))
        ]
        self.examples = build_examples(self.questions)
        # A question's rankings share passages, so whole questions are resampled.
        ranking_counts = [len(question.rankings) for question in self.questions]
        self.question_indexes = np.repeat(np.arange(len(self.questions)), ranking_counts)
        count = max(1, len(self.questions))
        draws = np.random.default_rng(0).multinomial(count, [1 / count] * count, RESAMPLE_COUNT)
        self.weights = np.vstack([np.ones(count), draws])[:, self.question_indexes]
        encode_text = generator.prompt_builder.encode_text
        references = (
            text for example in self.examples for text in _get_references(example.ranking)
        )
        max_length = max(map(len, map(encode_text, references)), default=0)
        # A response over twice as long as every reference scores low wherever it is cut.
        max_new_tokens = min(generator.config.max_new_tokens, 2 * max_length + 8)
        self.options = GenerationOptions(max_new_tokens, follows_labels=True)

    def evaluate_generator(self) -> SftEvaluation:
        """Return the metrics that the questions' labels and references allow."""
        predictions = [
            ranking
            for variants in generate_predictions(self.generator, self.questions, self.options)
            for ranking in variants[0].rankings
        ]
        rankings = [example.ranking for example in self.examples]
        labels = np.array([ranking.answerable for ranking in rankings], dtype=bool)
        metrics = {}
        if labels.any() and not labels.all():
            # The AUROC of a yes-or-no score equals its balanced accuracy.
            is_gated = self.generator.config.is_gated
            scores = [item.score if is_gated else not item.refused for item in predictions]
            aurocs = _compute_aurocs(np.array(scores, dtype=float), labels, self.weights)
            name = "auroc" if is_gated else "balanced_accuracy"
            metrics[name] = MetricSample(aurocs, len(self.questions))
        f1_scores = np.array(list(map(_score_response, rankings, predictions)))
        has_reference = np.array([bool(_get_references(ranking)) for ranking in rankings], bool)
        for name, mask in (("f1", labels), ("refusal_text_f1", ~labels)):
            if (is_scored := mask & has_reference).any():
                weights = self.weights[:, is_scored]
                means = _compute_ratios(weights @ f1_scores[is_scored], weights.sum(axis=1))
                metrics[name] = MetricSample(means, int(is_scored.sum()))
        return SftEvaluation(metrics, predictions)

    def build_comparison(self, before: SftEvaluation, after: SftEvaluation) -> Comparison:
        """Return both models' metrics with percentile intervals, and sampled responses."""
        changes = []
        for name, (after_values, count) in after.metrics.items():
            before_values = before.metrics[name].values
            samples = before_values, after_values, after_values - before_values
            estimates = (_build_estimate(values, count) for values in samples)
            changes.append(MetricChange(name, METRIC_TITLES[name], count, *estimates))
        responses = list(map(_build_change, self.examples, before.predictions, after.predictions))
        examples = [
            response
            for label in (True, False)
            for response in subsample_examples(
                [item for item in responses if item.answerable is label], EXAMPLES_PER_CLASS
            )
        ]
        return Comparison(changes, examples)


def _subsample_rankings(question: Question) -> Question:
    """Return a copy of `question` with one ranking per label, preferably with references."""
    by_label: dict[bool, list[Ranking]] = {}
    for ranking in question.rankings:
        if ranking.answerable is not None or ranking.answers or ranking.refusals:
            label = bool(ranking.answerable or ranking.answers)
            by_label.setdefault(label, []).append(structs.replace(ranking, answerable=label))
    rankings = [
        subsample_examples([*filter(_get_references, group)] or group, 1)[0]
        for group in by_label.values()
    ]
    return structs.replace(question, rankings=rankings)


def _get_references(ranking: Ranking) -> list[str]:
    return ranking.answers if ranking.answerable else [refusal.text for refusal in ranking.refusals]


def _score_response(ranking: Ranking, prediction: RankingPrediction) -> float:
    if prediction.refused == ranking.answerable:
        return 0.0
    return compute_best_f1(prediction.responses[0], _get_references(ranking))


def _build_change(
    example: Example, before: RankingPrediction, after: RankingPrediction
) -> ResponseChange:
    reference = next(iter(_get_references(example.ranking)), "")
    texts = before.responses[0], after.responses[0]
    return ResponseChange(example.question.text, reference, example.ranking.answerable, *texts)


def _compute_aurocs(scores: Array, labels: NDArray[np.bool_], weights: Array) -> Array:
    """Return the AUROC under each row of `weights` (rows, scores). A tie counts as half."""
    wins = (np.sign(scores[labels, None] - scores[None, ~labels]) + 1) / 2
    positive, negative = weights[:, labels], weights[:, ~labels]
    return _compute_ratios((positive @ wins * negative).sum(1), positive.sum(1) * negative.sum(1))


def _compute_ratios(numerators: Array, denominators: Array) -> Array:
    return numerators / np.where(denominators > 0, denominators, np.nan)


def _build_estimate(values: Array, question_count: int) -> Estimate:
    if question_count < 2:
        return Estimate(float(values[0]))
    return Estimate(float(values[0]), *np.nanpercentile(values[1:], [2.5, 97.5]).tolist())
