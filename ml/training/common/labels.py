"""Matching the head's scores with answerability labels, and the classification loss."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy

from ml.contracts.records import Question
from ml.training.common.head import LEVELS, Scores


class LabelledScores(NamedTuple):
    """Scores and their labels (0 or 1) at one level, both of shape (count,)."""

    scores: Tensor
    labels: Tensor


def get_labels(question: Question, level: str) -> list[bool | None]:
    """Return the labels of `question` at `level`, in the order of `Scores.get_level`."""
    if level == "sentence":
        return [
            label
            for passage in question.passages
            for label in passage.labels or [None] * len(passage.sentences)
        ]
    if level == "passage":
        return [passage.answerable for passage in question.passages]
    return [ranking.answerable for ranking in question.rankings]


def collect_labelled_scores(
    questions: Sequence[Question], scores: Sequence[Scores]
) -> dict[str, LabelledScores]:
    """Return, for each level, the scores that have a label. `scores` has one entry per question."""
    by_level = {}
    for level in LEVELS:
        values = torch.cat([entry.get_level(level) for entry in scores] or [torch.zeros(0)])
        labels = [label for question in questions for label in get_labels(question, level)]
        targets = values.new_tensor([-1 if label is None else label for label in labels])
        # An exact 0 is the score of an empty passage or ranking, which no parameter can change.
        mask = (targets >= 0) & (values != 0)
        by_level[level] = LabelledScores(values[mask], targets[mask])
    return by_level


def compute_classification_loss(
    questions: Sequence[Question],
    scores: Sequence[Scores],
    pooled_weight: float = 1,
    sentence_weight: float = 1,
) -> Tensor:
    """Return the binary cross-entropy (eq. 9), averaged over the levels with labels; 0 if none.

    The passage and ranking levels each have weight `pooled_weight`.
    """
    by_level = collect_labelled_scores(questions, scores)
    weights = [sentence_weight, pooled_weight, pooled_weight]
    # Shrinking the range to (0, 1) keeps a gradient where float32 has rounded a score to 1.
    losses = [
        (weight, binary_cross_entropy(probabilities * (1 - 2e-6) + 1e-6, labels))
        for weight, (probabilities, labels) in zip(weights, by_level.values(), strict=True)
        if weight and len(labels)
    ]
    total_weight = sum(weight for weight, _ in losses)
    differentiable_zero = by_level["sentence"].scores[:0].sum()
    return sum((weight / total_weight * loss for weight, loss in losses), differentiable_zero)
