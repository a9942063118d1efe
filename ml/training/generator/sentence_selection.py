"""Conditioning an answer on the sentences that the head selects.

In training an answer's prompt holds the sentences that annotators marked, and at inference those
that the head selects. A small decoder then only has to restate them.
"""

from collections.abc import Sequence
from statistics import fmean

import torch
from msgspec import structs
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ml.contracts.records import Passage, Question, Ranking
from ml.text.token_f1 import compute_best_f1
from ml.training.common.device import use_precision
from ml.training.common.tokenization import TokenIds
from ml.training.generator.model import Generator, PassageFeatures

# By default selection needs this many rankings with both marked sentences and a written answer,
# and this mean token F1 between the two. Short answers are far below it.
MIN_RANKING_COUNT = 200
MIN_MARKED_F1 = 0.5


def should_select_sentences(questions: Sequence[Question]) -> bool:
    """Return whether enough of the written answers restate their marked sentences."""
    f1_scores = [
        compute_best_f1(text, ranking.answers)
        for question in questions
        for ranking in question.rankings
        if ranking.answers
        and (text := " ".join(passage.text for passage in _keep_marked(question, ranking)))
    ]
    return len(f1_scores) >= MIN_RANKING_COUNT and fmean(f1_scores) >= MIN_MARKED_F1


def keep_sentences(passage: Passage, is_kept: Sequence[bool | None]) -> Passage:
    """Return an unlabelled copy of `passage` with only the sentences for which `is_kept`."""
    sentences, spans, offset = [], [], 0
    for (start, end), is_sentence_kept in zip(passage.sentences, is_kept, strict=False):
        if is_sentence_kept:
            sentences.append(passage.text[start:end].strip())
            spans.append((offset, offset + len(sentences[-1])))
            offset += len(sentences[-1]) + 1
    return Passage(passage.id, " ".join(sentences), spans, title=passage.title)


def build_marked_prompt(generator: Generator, question: Question, ranking: Ranking) -> TokenIds:
    """Return the prompt of the ranking's marked sentences, or the whole one if none is marked."""
    return _build_prompt(generator, question, ranking, _keep_marked(question, ranking))


@torch.no_grad()
def build_selected_prompt(
    generator: Generator, question: Question, ranking: Ranking, features: list[PassageFeatures]
) -> TokenIds:
    """Return the prompt of the sentences that the head selects from the question's `features`."""
    passages = question.get_passages(ranking)
    lengths = [end - start for passage in passages for start, end in passage.sentences]
    if not lengths:
        return generator.prompt_builder.build_prompt(question, ranking)
    ranked_features = [features[index] for index in ranking.passages]
    logits = torch.cat([_compute_logits(generator, passage) for passage in ranked_features])
    priors = torch.cat([passage.prior for passage in ranked_features]).sigmoid().clamp(min=1e-9)
    # The prompt is used only for an answer, so the best passage is taken to be answerable.
    probabilities = (logits.sigmoid() * priors / priors.max()).cpu()
    is_selected = select_by_expected_f1(probabilities, torch.tensor(lengths))
    masks = is_selected.split([len(passage.sentences) for passage in passages])
    selected = [
        keep_sentences(passage, mask.tolist())
        for passage, mask in zip(passages, masks, strict=True)
        if mask.any()
    ]
    return _build_prompt(generator, question, ranking, selected)


def select_by_expected_f1(probabilities: Tensor, lengths: Tensor) -> Tensor:
    """Return a mask of the likeliest sentences, as many as maximise the expected F1 of their text.

    All three tensors have shape (sentences,). At least one sentence is selected.
    """
    order = probabilities.argsort(descending=True, stable=True)
    expected_overlaps = (probabilities * lengths)[order].cumsum(dim=0)
    expected_f1 = 2 * expected_overlaps / (lengths[order].cumsum(dim=0) + expected_overlaps[-1])
    return order.argsort() <= expected_f1.nan_to_num().argmax()


def compute_selection_loss(
    generator: Generator, questions: Sequence[Question], features: Sequence[list[PassageFeatures]]
) -> Tensor:
    """Return the mean BCE of the sentences of passages that have a marked sentence; 0 if none."""
    logits, labels = [generator.head.classifier.bias[:0]], []
    for question, question_features in zip(questions, features, strict=True):
        for passage, passage_features in zip(question.passages, question_features, strict=True):
            if passage.labels and any(passage.labels):
                is_labelled = [label is not None for label in passage.labels]
                logits.append(_compute_logits(generator, passage_features)[is_labelled])
                labels += [label for label in passage.labels if label is not None]
    targets = logits[0].new_tensor(labels)
    total_loss = binary_cross_entropy_with_logits(torch.cat(logits), targets, reduction="sum")
    return total_loss / max(1, len(labels))


def _compute_logits(generator: Generator, features: PassageFeatures) -> Tensor:
    """Return each sentence's log-odds of being marked, given that its passage is answerable."""
    with use_precision("float32"):
        return generator.head.classifier(features.vectors)[:, 0]


def _keep_marked(question: Question, ranking: Ranking) -> list[Passage]:
    return [
        keep_sentences(passage, passage.labels)
        for passage in question.get_passages(ranking)
        if passage.labels and any(passage.labels)
    ]


def _build_prompt(
    generator: Generator, question: Question, ranking: Ranking, passages: list[Passage]
) -> TokenIds:
    if passages:
        question = structs.replace(question, passages=passages)
        ranking = structs.replace(ranking, passages=list(range(len(passages))))
    return generator.prompt_builder.build_prompt(question, ranking)
