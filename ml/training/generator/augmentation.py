"""Data augmentation for refusals: synthetic unanswerable questions, and template refusals."""

import random
from collections.abc import Sequence

from msgspec import structs

from ml.contracts.records import Passage, Question, Ranking
from ml.text.refusal_templates import build_template_refusal
from ml.training.generator.sentence_selection import keep_sentences


def build_unanswerable_copies(
    questions: Sequence[Question], fraction: float, seed: int
) -> list[Question]:
    """Return unanswerable copies of about `fraction` of the questions that allow one."""
    rng = random.Random(seed)
    sampled = [question for question in questions if rng.random() < fraction]
    return [copy for copy in map(build_unanswerable_copy, sampled) if copy]


def build_unanswerable_copy(question: Question) -> Question | None:
    """Return `question` with its first answerable ranking, minus the sentences that answer it.

    Returns None if the sentences are unlabelled, or if the remaining text contains an answer.
    """
    ranking = next((ranking for ranking in question.rankings if ranking.answerable), None)
    if ranking is None:
        return None
    passages = [_remove_evidence(passage) for passage in question.get_passages(ranking)]
    passages = [passage for passage in passages if passage.sentences]
    text = " ".join(passage.titled_text for passage in passages).casefold()
    if not passages or any(answer.casefold() in text for answer in ranking.answers):
        return None
    unanswerable_ranking = Ranking(ranking.id, list(range(len(passages))), False, "missing")
    return structs.replace(question, passages=passages, rankings=[unanswerable_ranking])


def add_template_refusals(questions: Sequence[Question]) -> int:
    """Add a template refusal to each unanswerable ranking that has none. Return the count added."""
    added_count = 0
    for question in questions:
        for ranking in question.rankings:
            if ranking.answerable is False and not ranking.refusals:
                ranking.refusals = [build_template_refusal(question, ranking)]
                added_count += 1
    return added_count


def _remove_evidence(passage: Passage) -> Passage:
    """Return `passage` with only the sentences that are labelled as not answering."""
    if passage.answerable is False:
        return passage
    reduced = keep_sentences(passage, [label is False for label in passage.labels or []])
    return structs.replace(reduced, labels=[False] * len(reduced.sentences), answerable=False)
