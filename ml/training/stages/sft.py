"""The `sft` stage: λ_cls·BCE for the head and λ_gen·NLL for the response (eq. 8 to 10)."""

from collections.abc import Sequence
from copy import copy, deepcopy
from functools import partial
from itertools import batched
from typing import Any

import torch
from msgspec import structs
from torch import Tensor
from transformers import Trainer, TrainingArguments

from ml.contracts.errors import StageError
from ml.contracts.records import Question
from ml.contracts.results import Comparison, Event, Outcome, ProgressCallback
from ml.contracts.settings import SftSettings
from ml.contracts.specs import Spec
from ml.contracts.stages import STAGES, has_labels, has_written_response
from ml.training.common.data import load_splits, load_weighted_sources
from ml.training.generator import Generator
from ml.training.generator.augmentation import add_template_refusals, build_unanswerable_copies
from ml.training.generator.head_fitting import compute_head_loss, fit_head
from ml.training.generator.selector_fitting import fit_word_selector
from ml.training.trainer import distributed
from ml.training.trainer.batch_plan import plan_batches, select_validation_examples
from ml.training.trainer.generator_setup import (
    finalize_generator,
    prepare_generator,
    save_and_reload_generator,
)
from ml.training.trainer.loop import TrainingLoop, ValidationResult
from ml.training.trainer.lora import prepare_for_training
from ml.training.trainer.sft_evaluation import SftEvaluation, SftEvaluator
from ml.training.trainer.sft_sequences import (
    MAX_DEFAULT_LAMBDA_GEN,
    apply_data_defaults,
    build_sequences,
)
from ml.training.trainer.trl_adapter import (
    PlannedBatchMixin,
    TrainerModelAdapter,
    build_trainer_kwargs,
)

BASE_LEARNING_RATE = 6e-5
# Validation loss has this small weight in checkpoint selection, so that it only breaks ties.
LOSS_WEIGHT = 1e-6
MIN_VALIDATION_COUNT = 32
# Training questions per validation question. Generating a response costs as much as training on it.
TRAINING_RATIO = 16
# The embeddings of a larger vocabulary are frozen: they are slow to update, and mostly unused.
MAX_TRAINED_VOCABULARY_SIZE = 10_000
NO_VALIDATION_NOTE = (
    "There are no usable validation questions, so the last step is kept without a comparison "
    "with the starting model."
)
NO_CHECKPOINT_NOTE = (
    "Every checkpoint was worse on validation, so this model has the backbone that it started "
    "with; add training data, train longer or lower learning_rate."
)


class SftTrainer(PlannedBatchMixin, Trainer):
    def __init__(self, generator: Generator, settings: SftSettings, output_directory: str) -> None:
        def compute_mean_loss(examples: list[Question]) -> dict[str, Tensor]:
            return {"loss": compute_losses(generator, settings, examples).mean()}

        super().__init__(
            TrainerModelAdapter(generator.model, compute_mean_loss, generator.head),
            **build_trainer_kwargs(TrainingArguments, output_directory, settings),
        )


def run_stage(spec: Spec, report_progress: ProgressCallback) -> Outcome:
    """Save a generator and return its outcome. Raises StageError for bad settings or data."""
    generator, settings, calibration_questions = prepare_generator(
        spec, STAGES["sft"].parse_settings(spec.settings), BASE_LEARNING_RATE
    )
    outcome = Outcome()
    if not settings.zero_shot:
        outcome, settings = _train_generator(generator, settings, spec, report_progress)
    if not distributed.is_main_process():
        return outcome
    return finalize_generator(
        generator, calibration_questions, outcome, settings, spec, report_progress
    )


def compute_losses(
    generator: Generator, settings: SftSettings, questions: Sequence[Question]
) -> Tensor:
    """Return each question's loss (eq. 8), with shape (questions,).

    The head and the responses share a prompt's forward pass wherever the prompts are equal.
    """
    sequences_by_question = [build_sequences(generator, question) for question in questions]
    sequences = [sequence for group in sequences_by_question for sequence in group]
    features, hidden_states = generator.encode_questions(
        questions if settings.lambda_cls else [], sequences
    )
    # A zero that is part of the graph, because a question may contribute to neither term.
    losses = (generator.head.classifier.bias * 0).expand(len(questions))
    if sequences:
        log_probs = generator.backbone.compute_log_probs(sequences, hidden_states)
        nll = -torch.stack([token_log_probs.sum() for token_log_probs in log_probs])
        nll_by_question = nll.split(list(map(len, sequences_by_question)))
        mean_nll = [values.sum() / max(1, len(values)) for values in nll_by_question]
        losses = losses + (settings.lambda_gen or MAX_DEFAULT_LAMBDA_GEN) * torch.stack(mean_nll)
    if settings.lambda_cls:
        classification_losses = [
            compute_head_loss(generator, [question], [passages])
            for question, passages in zip(questions, features, strict=True)
        ]
        losses = losses + settings.lambda_cls * torch.stack(classification_losses)
    return losses


def _is_usable(question: Question) -> bool:
    return has_written_response(question) or has_labels(question)


def _train_generator(
    generator: Generator, settings: SftSettings, spec: Spec, report_progress: ProgressCallback
) -> tuple[Outcome, SftSettings]:
    """Return the outcome, and `settings` with the defaults that depend on the data."""
    train, validation = load_splits(spec.data, _is_usable)
    if not train:
        raise StageError(STAGES["sft"].no_data_message)
    sources = load_weighted_sources(spec, train, _is_usable)
    for questions, _ in sources:
        fraction = settings.synthetic_unanswerable_fraction
        questions += build_unanswerable_copies(questions, fraction, settings.seed)
    all_questions = [question for questions, _ in sources for question in questions]
    outcome = Outcome(metrics={"train_questions": len(all_questions)})
    generator.word_selector, selector_outcome = fit_word_selector(
        generator.word_selector, all_questions, validation, settings.seed
    )
    outcome.metrics |= selector_outcome.metrics
    outcome.notes += selector_outcome.notes
    batches = plan_batches(sources, settings)
    validation = select_validation_examples(
        validation, batches, settings, MIN_VALIDATION_COUNT, TRAINING_RATIO
    )
    # The evaluator copies the rankings before template refusals are added: those are no references.
    evaluator = SftEvaluator(generator, validation)
    if settings.template_refusals and (added_count := add_template_refusals(all_questions)):
        add_template_refusals(validation)
        outcome.notes.append(f"Template refusals, which are model-labelled: {added_count:,}.")
    config = generator.config
    initial_config, initial_head = copy(config), deepcopy(generator.head.state_dict())
    config.is_gated |= bool(settings.lambda_cls)
    baseline = None
    if batches and validation:
        report_progress(Event(0, 0, "Validating the starting model"))
        baseline = evaluator.evaluate_generator()

    planned_by_id = {id(question): question for batch in batches for question in batch}
    planned_questions = list(planned_by_id.values())
    rankings = [ranking for question in planned_questions for ranking in question.rankings]
    new_types = {ranking.unanswerable_type for ranking in rankings if ranking.unanswerable_type}
    config.unanswerable_types = sorted({*config.unanswerable_types, *new_types})
    config.writes_refusals |= any(ranking.refusals for ranking in rankings)
    if batches or settings.select_sentences is not None:
        settings = apply_data_defaults(generator, settings, all_questions)
    if settings.lambda_cls and not spec.resume_directory:
        # The gradients of an untrained head would destroy the backbone's answerability prior.
        fit_head(generator, planned_questions or all_questions, report_progress)
    if not batches:
        return outcome, settings

    prepare_for_training(generator.model, settings)
    _freeze_large_embeddings(generator.model)
    trainer = SftTrainer(generator, settings, spec.output_directory)
    validate = baseline and partial(_validate_generator, evaluator, baseline, settings, validation)
    # A model overfits only data that it sees again, so a single pass needs fewer checkpoints.
    checkpoint_count = 4 if sum(map(len, batches)) > len(planned_questions) else 2
    loop = TrainingLoop(trainer, batches, validate, spec, report_progress, checkpoint_count)
    state = loop.run_training()
    outcome.metrics |= state.get_metrics()
    outcome.notes += state.rejection_notes
    if not baseline:
        outcome.notes.append(NO_VALIDATION_NOTE)
        return outcome, settings
    if not state.best_step:
        outcome.notes.append(NO_CHECKPOINT_NOTE)
        # The restored weights have learned neither the new types nor to write refusals.
        config.unanswerable_types = initial_config.unanswerable_types
        config.writes_refusals = initial_config.writes_refusals
        config.selects_sentences = initial_config.selects_sentences
        config.max_new_tokens = initial_config.max_new_tokens
        if initial_config.is_gated and "from" in spec.models:
            generator.head.load_state_dict(initial_head)
    if not distributed.is_main_process():
        return outcome, settings
    save_and_reload_generator(generator, spec, report_progress)
    report_progress(Event(0, 0, "Comparing with the starting model"))
    outcome.comparison = evaluator.build_comparison(baseline, evaluator.evaluate_generator())
    outcome.metrics |= _get_gain_metrics(outcome.comparison)
    return outcome, settings


def _freeze_large_embeddings(model: Any) -> None:
    if len(model.get_input_embeddings().weight) > MAX_TRAINED_VOCABULARY_SIZE:
        model.get_input_embeddings().requires_grad_(False)
        model.get_output_embeddings().requires_grad_(False)


def _get_gain_metrics(comparison: Comparison) -> dict[str, float]:
    """Return each gain and its interval, named as the policies name theirs."""
    return {
        f"validation/{change.name}_gain{suffix}": value
        for change in comparison.metrics
        for suffix, value in zip(("", "_low", "_high"), structs.astuple(change.gain), strict=True)
        if value is not None
    }


def _validate_generator(
    evaluator: SftEvaluator,
    baseline: SftEvaluation,
    settings: SftSettings,
    questions: list[Question],
) -> ValidationResult:
    batches = batched(questions, 2 * settings.batch_size)
    losses = [compute_losses(evaluator.generator, settings, batch) for batch in batches]
    loss, evaluation = torch.cat(losses).mean().item(), evaluator.evaluate_generator()
    return ValidationResult(
        evaluation.compute_total_gain(baseline) - LOSS_WEIGHT * loss,
        {"loss": loss, **evaluation.get_values()},
        evaluation.find_violation(baseline),
    )
