"""The part of the stage that DPO and RLOO share: train, select, save, test and refit the head."""

from collections.abc import Callable

import torch

from ml.contracts.records import Question
from ml.contracts.results import Event, Outcome, ProgressCallback
from ml.contracts.settings import PolicySettings
from ml.contracts.specs import Spec
from ml.training.common.data import load_splits, read_questions, subsample_examples
from ml.training.common.examples import Example, build_examples
from ml.training.generator.head_fitting import fit_head
from ml.training.trainer import distributed
from ml.training.trainer.generator_setup import finalize_generator, save_and_reload_generator
from ml.training.trainer.loop import TrainingLoop, TrainingState, ValidationResult
from ml.training.trainer.policy import Policy
from ml.training.trainer.trl_adapter import PlannedBatchMixin


def select_test_examples(
    spec: Spec,
    is_usable: Callable[[Example], object],
    batches: list[list[Example]],
    settings: PolicySettings,
) -> list[Example]:
    """Return usable examples of `spec.test`, no more of them than `batches` holds."""
    examples = build_examples(read_questions(spec.test)) if spec.test else []
    limit = min(settings.validation_limit, sum(map(len, batches)))
    return subsample_examples(list(filter(is_usable, examples)), limit)


def train_policy(
    policy: Policy,
    trainer: PlannedBatchMixin,
    batches: list[list[Example]],
    validate: Callable[[], ValidationResult] | None,
    evaluate_test_split: Callable[[], ValidationResult] | None,
    calibration_questions: list[Question],
    spec: Spec,
    report_progress: ProgressCallback,
) -> Outcome:
    """Train `policy`, save the best checkpoint that passes the guardrails, and return the outcome.

    `validate` and `evaluate_test_split` are first called before training, to record baselines.
    """
    generator = policy.generator
    policy.assign_refusal_decisions([example for batch in batches for example in batch])
    loop = TrainingLoop(trainer, batches, validate, spec, report_progress)
    report_progress(Event(0, loop.total_steps, "Validating"))
    with torch.no_grad():
        baseline = validate() if validate else None
        if evaluate_test_split:
            evaluate_test_split()
    if baseline and not spec.resume_directory:
        report_progress(baseline.to_event(0, loop.total_steps))
    state = loop.run_training()
    outcome = Outcome(metrics=state.get_metrics(), notes=state.rejection_notes)
    policy.reference = None
    if not distributed.is_main_process():
        return outcome
    save_and_reload_generator(generator, spec, report_progress)
    if evaluate_test_split:
        report_progress(Event(loop.total_steps, loop.total_steps, "Testing"))
        with torch.no_grad():
            test_metrics = evaluate_test_split().summary_metrics
        outcome.metrics |= {f"test/{name}": value for name, value in test_metrics.items()}
    if warning := _get_selection_warning(state, baseline):
        outcome.notes.append(warning)
    if generator.config.is_gated and generator.needs_features and calibration_questions:
        fit_head(generator, load_splits(spec.data)[0], report_progress)
    return finalize_generator(
        generator, calibration_questions, outcome, policy.settings, spec, report_progress
    )


def _get_selection_warning(state: TrainingState, baseline: ValidationResult | None) -> str:
    if not baseline:
        return "There are no usable validation examples, so the last step is kept unvalidated."
    if state.rejection_notes and not state.best_step:
        return (
            "No checkpoint was accepted, so this model has the weights that it started with; "
            "raise beta or lower learning_rate."
        )
    if state.best_selection_metric <= baseline.selection_metric:
        return "On validation this policy is no better than the model it started from."
    return ""
