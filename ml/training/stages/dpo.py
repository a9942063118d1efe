"""The `dpo` stage (eq. 12), through trl's DPOTrainer."""

import math
from collections.abc import Sequence
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid
from trl import DPOConfig, DPOTrainer

from ml.contracts.errors import StageError
from ml.contracts.results import Outcome, ProgressCallback
from ml.contracts.specs import Spec
from ml.contracts.stages import STAGES, has_preference
from ml.training.common.data import load_splits, load_weighted_sources
from ml.training.common.examples import (
    Candidate,
    Example,
    build_examples,
    build_preference_examples,
    compute_preference_accuracy,
)
from ml.training.generator.backbones import PromptCompletion
from ml.training.trainer.batch_plan import plan_batches, select_validation_examples
from ml.training.trainer.generator_setup import prepare_generator
from ml.training.trainer.loop import ValidationResult
from ml.training.trainer.policy import Policy
from ml.training.trainer.policy_evaluation import (
    PolicyEvaluation,
    compute_paired_gain,
    evaluate_policy,
)
from ml.training.trainer.policy_training import select_test_examples, train_policy
from ml.training.trainer.trl_adapter import (
    PlannedBatchMixin,
    TrainerModelAdapter,
    build_trainer_kwargs,
)

BASE_LEARNING_RATE = 2e-6


class SharedPassDpoTrainer(PlannedBatchMixin, DPOTrainer):
    """Encodes each prompt once. trl sees a response as one token with its total log-probability."""

    CHARTED_METRICS = {"rewards/accuracies": "accuracy", "rewards/chosen": "reward"}

    def __init__(
        self, policy: Policy, output_directory: str, equals_reference: bool = True
    ) -> None:
        """If the policy `equals_reference`, the first loss is checked to be ln 2."""
        self.policy, self.equals_reference = policy, equals_reference
        self.reference_cache: dict[Candidate, Tensor] = {}
        generator, settings = policy.generator, policy.settings

        def run_policy(candidates: list[Candidate], **kwargs: Any) -> SimpleNamespace:
            return _to_model_output(self.score_with_policy(candidates))

        def run_reference(candidates: list[Candidate], **kwargs: Any) -> SimpleNamespace:
            return _to_model_output(self.score_with_reference(candidates))

        super().__init__(
            TrainerModelAdapter(generator.model, run_policy),
            TrainerModelAdapter(generator.model, run_reference),
            processing_class=generator.tokenizer,
            **build_trainer_kwargs(
                DPOConfig,
                output_directory,
                settings,
                beta=settings.beta,
                pad_to_multiple_of=None,
                router_aux_loss_coef=0.0,
            ),
        )

    def encode_candidates(self, candidates: Sequence[Candidate]) -> list[PromptCompletion]:
        generator, decisions = self.policy.generator, self.policy.refusal_decisions
        prompts = {
            example: self.policy.build_prompt(example)
            for example in {candidate.example for candidate in candidates}
        }
        return [
            generator.encode_response(
                prompts[candidate.example],
                candidate.response,
                bool(decisions[candidate.example]),
                candidate.example.ranking.unanswerable_type,
            )
            for candidate in candidates
        ]

    def score_with_policy(self, candidates: Sequence[Candidate]) -> Tensor:
        """Return each response's log-probability, with shape (candidates,)."""
        backbone = self.policy.generator.backbone
        log_probs = backbone.compute_log_probs(self.encode_candidates(candidates))
        return torch.stack([token_log_probs.sum() for token_log_probs in log_probs])

    def score_with_reference(self, candidates: Sequence[Candidate]) -> Tensor:
        """Return reference log-probabilities of shape (candidates,), cached across epochs."""
        cache = self.reference_cache
        if uncached := [candidate for candidate in candidates if candidate not in cache]:
            log_probs = self.policy.compute_reference_log_probs(self.encode_candidates(uncached))
            cache.update(zip(uncached, map(torch.sum, log_probs), strict=True))
        return torch.stack([cache[candidate] for candidate in candidates])

    def count_loss_terms(self, examples: list[Example]) -> int:
        return sum(len(example.strict_preferences) for example in examples)

    def collate_examples(self, examples: list[Example]) -> dict[str, Any]:
        candidates = _build_candidates(examples)
        placeholder = torch.ones(len(candidates), 2, dtype=torch.long)
        return {
            "candidates": candidates,
            "input_ids": placeholder,
            "attention_mask": placeholder,
            "completion_mask": placeholder,
        }

    def compute_loss(self, *args: Any, **kwargs: Any) -> Tensor:
        loss = super().compute_loss(*args, **kwargs)
        if self.equals_reference and abs(loss.item() - self.shard_weight * math.log(2)) > 0.05:
            raise StageError(
                f"The first loss is {loss.item():.3f} and not ln 2, so the model is not "
                "deterministic; set precision=float32, or choose a model without dropout."
            )
        self.equals_reference = False
        return loss


class DpoEvaluator:
    """Evaluates the policy when called. The first call records the initial model as the baseline.

    Preference metrics use `preference_examples`, and guardrails use `guardrail_examples`.
    """

    def __init__(
        self,
        trainer: SharedPassDpoTrainer,
        preference_examples: list[Example],
        guardrail_examples: list[Example],
    ) -> None:
        self.trainer = trainer
        self.preference_examples, self.guardrail_examples = preference_examples, guardrail_examples
        trainer.policy.assign_refusal_decisions(preference_examples + guardrail_examples)
        self.baseline: tuple[PolicyEvaluation, list[float]] | None = None

    def __call__(self) -> ValidationResult:
        trainer, margins_by_example, likelihood_accuracies = self.trainer, [], []
        for example in self.preference_examples:
            candidates = _build_candidates([example])
            reference = trainer.score_with_reference(candidates)
            log_probs = trainer.score_with_policy(candidates) if self.baseline else reference
            margins_by_example.append(torch.sub(*(log_probs - reference).chunk(2)))
            # Without length normalization the shorter response would nearly always win.
            sequences = trainer.encode_candidates(candidates)
            lengths = log_probs.new_tensor([len(sequence.scored_tokens) for sequence in sequences])
            chosen, rejected = (log_probs / lengths).chunk(2)
            likelihood_accuracies.append((chosen > rejected).float().mean().item())
        margins = torch.cat(margins_by_example)
        loss = -logsigmoid(trainer.beta * margins).mean().item()
        evaluation = evaluate_policy(trainer.policy, self.guardrail_examples, sample_count=1)
        self.baseline = self.baseline or (evaluation, likelihood_accuracies)
        baseline_evaluation, baseline_accuracies = self.baseline
        reward_accuracies = list(map(compute_preference_accuracy, margins_by_example))
        return ValidationResult(
            -loss,
            {"loss": loss, "accuracy": compute_preference_accuracy(margins), **evaluation.metrics},
            evaluation.find_violation(baseline_evaluation),
            {
                "ranked_rightly": fmean(likelihood_accuracies),
                **evaluation.compute_f1_gain(baseline_evaluation),
                **compute_paired_gain("ranked_rightly", likelihood_accuracies, baseline_accuracies),
                **compute_paired_gain(
                    "accuracy", reward_accuracies, [0.5] * len(reward_accuracies)
                ),
            },
        )


def run_stage(spec: Spec, report_progress: ProgressCallback) -> Outcome:
    """Save a policy and return its outcome. Raises StageError for bad settings or data."""
    train, validation = load_splits(spec.data, has_preference)
    if not train:
        raise StageError(STAGES["dpo"].no_data_message)
    generator, settings, calibration_questions = prepare_generator(
        spec, STAGES["dpo"].parse_settings(spec.settings), BASE_LEARNING_RATE
    )
    policy = Policy(generator, settings)
    sources = [
        (build_preference_examples(questions), weight)
        for questions, weight in load_weighted_sources(spec, train, has_preference)
    ]
    batches = plan_batches(sources, settings)
    preference_examples, guardrail_examples = (
        select_validation_examples(examples, batches, settings)
        for examples in (
            build_preference_examples(validation),
            build_examples(load_splits(spec.data)[1]),
        )
    )
    trainer = SharedPassDpoTrainer(
        policy, spec.output_directory, equals_reference=not spec.resume_directory
    )
    validate = None
    if preference_examples:
        guardrail_examples = guardrail_examples or preference_examples
        validate = DpoEvaluator(trainer, preference_examples, guardrail_examples)
    test_examples = select_test_examples(
        spec, lambda example: example.strict_preferences, batches, settings
    )
    test = DpoEvaluator(trainer, test_examples, test_examples) if test_examples else None
    return train_policy(
        policy, trainer, batches, validate, test, calibration_questions, spec, report_progress
    )


def _build_candidates(examples: Sequence[Example]) -> list[Candidate]:
    """Return every pair's chosen response and then every rejected one, the order trl expects."""
    pairs = [(example, pair) for example in examples for pair in example.strict_preferences]
    chosen = [Candidate(example, pair.chosen) for example, pair in pairs]
    return chosen + [Candidate(example, pair.rejected) for example, pair in pairs]


def _to_model_output(log_probs: Tensor) -> SimpleNamespace:
    """Return `log_probs` (batch,) as the per-token output (batch, 1) that trl's loss reads."""
    zeros = torch.zeros_like(log_probs)[:, None]
    return SimpleNamespace(
        log_probs=log_probs[:, None], entropy=zeros, mean_logits=zeros, is_top1=zeros.bool()
    )
