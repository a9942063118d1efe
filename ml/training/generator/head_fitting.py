"""The loss of a generator's head, and fitting the head on the features of a frozen backbone."""

import random
from collections.abc import Sequence
from itertools import batched

import torch
from torch import Tensor

from ml.contracts.records import Question
from ml.contracts.results import Event, ProgressCallback
from ml.contracts.stages import has_labels
from ml.training.common.data import subsample_examples
from ml.training.common.labels import compute_classification_loss
from ml.training.generator.model import Generator, PassageFeatures
from ml.training.generator.sentence_selection import compute_selection_loss

BATCH_SIZE = 16
MAX_QUESTIONS = 256
MAX_STEPS = 80
LEARNING_RATE = 3e-3
# A Gaussian prior on the classifier's weights, which matters when there are few questions.
L2_PENALTY = 3.0
# A passage has one label for the decision, and several for the selection.
SELECTION_WEIGHT = 2.0


@torch.no_grad()
def extract_features(
    generator: Generator,
    questions: Sequence[Question],
    activity: str,
    report_progress: ProgressCallback,
) -> list[list[PassageFeatures]]:
    """Return each question's passage features, reporting progress as `activity`."""
    features: list[list[PassageFeatures]] = []
    for batch in batched(questions, BATCH_SIZE):
        report_progress(Event(len(features), len(questions), activity))
        features += generator.encode_questions(batch)[0]
    return features


def compute_head_loss(
    generator: Generator, questions: Sequence[Question], features: Sequence[list[PassageFeatures]]
) -> Tensor:
    """Return the BCE of eq. 9.

    If the head selects sentences, its sentence term is conditional on an answerable passage, so
    that doubt about a sentence does not lower the score of the passage.
    """
    scores = list(map(generator.compute_scores, questions, features))
    if not generator.config.selects_sentences:
        return compute_classification_loss(questions, scores)
    decision_loss = compute_classification_loss(questions, scores, sentence_weight=0)
    return decision_loss + SELECTION_WEIGHT * compute_selection_loss(generator, questions, features)


def fit_head(
    generator: Generator, questions: Sequence[Question], report_progress: ProgressCallback
) -> None:
    """Train only `generator.head`, on at most `MAX_QUESTIONS` labelled questions."""
    questions = subsample_examples(list(filter(has_labels, questions)), MAX_QUESTIONS)
    features = extract_features(generator, questions, "Fitting the head", report_progress)
    optimizer = torch.optim.Adam(generator.head.parameters(), lr=LEARNING_RATE)
    step_count = min(MAX_STEPS, len(questions))
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    rng = random.Random(0)
    for _ in range(step_count):
        indexes = rng.sample(range(len(questions)), min(BATCH_SIZE, len(questions)))
        batch = [questions[index] for index in indexes]
        loss = compute_head_loss(generator, batch, [features[index] for index in indexes])
        penalty = generator.head.classifier.weight.square().sum() * L2_PENALTY / len(questions)
        (loss + penalty).backward()
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
