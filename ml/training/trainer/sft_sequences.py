"""The sequences that SFT trains on, and the defaults that depend on them."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs

from ml.contracts.records import Question, Ranking
from ml.contracts.settings import SftSettings
from ml.training.common.data import subsample_examples
from ml.training.common.tokenization import TokenIds
from ml.training.generator import Generator
from ml.training.generator.backbones import PromptCompletion
from ml.training.generator.sentence_selection import build_marked_prompt, should_select_sentences

# One written answer can apply to a hundred rankings of a question, so they are subsampled.
MAX_RANKINGS_PER_CLASS = 4
MAX_DEFAULT_LAMBDA_GEN = 0.25
LENGTH_SAMPLE_SIZE = 2000


def apply_data_defaults(
    generator: Generator, settings: SftSettings, questions: Sequence[Question]
) -> SftSettings:
    """Return `settings` with `lambda_gen` and `select_sentences` resolved; update the config."""
    config = generator.config
    if settings.select_sentences is not None:
        config.selects_sentences = settings.select_sentences
    elif settings.lambda_cls:
        config.selects_sentences |= should_select_sentences(questions)
    lengths = [
        len(target)
        for question in subsample_examples(questions, LENGTH_SAMPLE_SIZE)
        for ranking in question.rankings[:MAX_RANKINGS_PER_CLASS]
        for target in _build_targets(generator, ranking)
    ] or [1]
    config.max_new_tokens = max(config.max_new_tokens, int(np.quantile(lengths, 0.99)))
    # NLL is summed over tokens, so at a fixed weight long responses would outweigh the BCE.
    lambda_gen = float(f"{min(MAX_DEFAULT_LAMBDA_GEN, 1 / np.mean(lengths)):.2g}")
    return structs.replace(
        settings,
        lambda_gen=settings.lambda_gen or lambda_gen,
        select_sentences=config.selects_sentences,
    )


def build_sequences(generator: Generator, question: Question) -> list[PromptCompletion]:
    """Return the training sequences of `question`: its answers, then its refusals."""
    answered: list[tuple[Ranking, list[TokenIds]]] = []
    refused: list[tuple[Ranking, list[TokenIds]]] = []
    for ranking in question.rankings:
        if targets := _build_targets(generator, ranking):
            (answered if ranking.answers else refused).append((ranking, targets))
    return [
        PromptCompletion(_build_prompt(generator, question, ranking), target)
        for rankings in (answered, refused)
        for ranking, targets in subsample_examples(rankings, MAX_RANKINGS_PER_CLASS)
        for target in targets
    ]


def _build_prompt(generator: Generator, question: Question, ranking: Ranking) -> TokenIds:
    if generator.config.selects_sentences and ranking.answers and not ranking.refusals:
        return build_marked_prompt(generator, question, ranking)
    return generator.prompt_builder.build_prompt(question, ranking)


def _build_targets(generator: Generator, ranking: Ranking) -> list[TokenIds]:
    """Return the target completions. An unanswerable ranking without a refusal has its prefix."""
    responses = [(answer, False) for answer in ranking.answers]
    responses += [(refusal.text, True) for refusal in ranking.refusals]
    if responses:
        return [
            generator.encode_response((), text, is_refusal, ranking.unanswerable_type).completion
            for text, is_refusal in dict.fromkeys(responses)
        ]
    if ranking.answerable is not False:
        return []
    end_tokens = () if generator.config.writes_refusals else (generator.prompt_builder.end_token,)
    return [generator.build_refusal_prefix(ranking.unanswerable_type) + end_tokens]
