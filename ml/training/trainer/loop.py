"""The training loop of every stage: progress, validation, checkpoints and model selection."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch
from msgspec import Struct, field, structs
from torch import Tensor
from transformers import PrinterCallback, TrainerCallback, get_linear_schedule_with_warmup

from ml.contracts.errors import StageError
from ml.contracts.results import Event, ProgressCallback
from ml.contracts.specs import Spec
from ml.contracts.stages import STAGES
from ml.training.trainer import checkpoints
from ml.training.trainer.parallelism import create_parallelism, gather_tensor, shard_like
from ml.training.trainer.trl_adapter import get_trainable_parameters

WARMUP_FRACTION = 0.1
MIN_VALIDATION_INTERVAL = 10
DIVERGED_MESSAGE = "Training diverged; lower learning_rate."


class ValidationResult(NamedTuple):
    selection_metric: float
    """The checkpoint with the highest value is kept."""
    charted_metrics: dict[str, float]
    """Shown in the job's charts and in the model card."""
    violation: str = ""
    """The guardrail that the checkpoint violates, if any; such a checkpoint is never kept."""
    summary_metrics: dict[str, float] = {}
    """Shown only in the model card."""

    def to_event(self, step: int, total_steps: int) -> Event:
        metrics = {f"validation_{name}": value for name, value in self.charted_metrics.items()}
        return Event(step, total_steps, "Validating", metrics)


class TrainingState(Struct):
    """The progress of a run. Checkpoints store it under the encoded field names."""

    step: int = 0
    first_loss: float = math.nan
    best_step: int = 0
    best_selection_metric: float = field(default=-math.inf, name="merit")
    best_metrics: dict[str, float] = field(default_factory=dict, name="metrics")
    best_parameters: dict[str, Tensor] = field(default_factory=dict, name="weights")
    """CPU copies of the parameters at `best_step`; empty if the current ones are to be kept."""
    rejection_notes: list[str] = field(default_factory=list, name="faults")

    def get_metrics(self) -> dict[str, float]:
        """Return the metrics for the model card; empty if no step was taken."""
        if not self.step:
            return {}
        return {
            "steps": self.step,
            "best_step": self.best_step,
            "first_loss": self.first_loss,
            **{f"validation/{name}": value for name, value in self.best_metrics.items()},
        }


class TrainingLoop(TrainerCallback):
    """Runs a trainer that has `PlannedBatchMixin` over `batches`, as its callback.

    `validate` runs after each of `validation_steps`, by default up to `checkpoint_count` evenly
    spaced steps. If it is None or returns None, the last step is kept.
    """

    def __init__(
        self,
        trainer: Any,
        batches: Sequence[list[Any]],
        validate: Callable[[], ValidationResult | None] | None,
        spec: Spec,
        report_progress: ProgressCallback,
        checkpoint_count: int = 4,
        validation_steps: Collection[int] = (),
    ) -> None:
        self.trainer, self.batches, self.validate = trainer, batches, validate
        self.spec, self.report_progress = spec, report_progress
        self.total_steps = math.ceil(len(batches) / trainer.args.gradient_accumulation_steps)
        self.validation_steps = validation_steps or _get_validation_steps(
            self.total_steps, checkpoint_count
        )
        self.state = TrainingState()

    def run_training(self) -> TrainingState:
        """Train, leave the best parameters in the model, and return the final state.

        If validation rejects every checkpoint, the initial parameters are restored. Raises
        StageError if the loss or the gradient is not finite.
        """
        trainer = self.trainer
        use_fsdp = getattr(
            STAGES[self.spec.stage].parse_settings(self.spec.settings), "fsdp", False
        )
        self.parallelism = trainer.parallelism = create_parallelism(trainer.model, use_fsdp)
        self.parameters = get_trainable_parameters(trainer.model)
        self.optimizer = self._create_optimizer()
        warmup_steps = int(WARMUP_FRACTION * self.total_steps)
        self.scheduler = get_linear_schedule_with_warmup(
            self.optimizer, warmup_steps, self.total_steps
        )
        self.state.best_parameters = self._copy_parameters() if self.validate else {}
        self._restore_checkpoint(checkpoints.load_checkpoint(self.spec))
        self.report_progress(Event(self.state.step, self.total_steps, "Training"))
        trainer.batches = self.batches[self.state.step * trainer.args.gradient_accumulation_steps :]
        trainer.optimizer, trainer.lr_scheduler = self.optimizer, self.scheduler
        trainer.remove_callback(PrinterCallback)
        trainer.add_callback(self)
        if trainer.batches:
            trainer.train()
        self.optimizer.state.clear()
        self._load_parameters(self.state.best_parameters)
        self.state.best_parameters = {}
        self.parallelism.finish_training()
        return self.state

    def on_step_begin(self, *args: Any, **kwargs: Any) -> None:
        # Seeding each step gives a resumed run the samples and dropout of an uninterrupted one.
        torch.manual_seed(
            hash((self.trainer.args.seed, self.state.step, self.parallelism.shard_index))
        )

    def on_log(self, *args: Any, logs: dict[str, float], **kwargs: Any) -> None:
        if "loss" not in logs:
            return
        if not math.isfinite(logs["loss"] + logs["grad_norm"]):
            raise StageError(DIVERGED_MESSAGE)
        state = self.state
        state.step += 1
        if state.step == 1:
            state.first_loss = logs["loss"]
        chart_names = {"loss": "loss", **self.trainer.CHARTED_METRICS}
        metrics = {chart_name: logs[key] for key, chart_name in chart_names.items()}
        self.report_progress(Event(state.step, self.total_steps, "Training", metrics))
        if state.step in self.validation_steps:
            self._update_best_checkpoint(self._run_validation())
        checkpoints.save_checkpoint_if_requested(
            self.spec, state.step, self.total_steps, self._get_checkpoint, self.report_progress
        )

    def _create_optimizer(self) -> torch.optim.Optimizer:
        backbone_parameters: list[Tensor] = []
        head_parameters: list[Tensor] = []
        for name, parameter in self.parameters.items():
            (head_parameters if name.startswith("head.") else backbone_parameters).append(parameter)
        learning_rate = self.trainer.args.learning_rate
        head_rate = max(learning_rate, self.trainer.MIN_HEAD_LEARNING_RATE)
        groups: Any = [
            {"params": backbone_parameters},
            {"params": head_parameters, "lr": head_rate},
        ]
        return torch.optim.AdamW(
            groups, lr=learning_rate, weight_decay=self.trainer.WEIGHT_DECAY, fused=True
        )

    @torch.no_grad()
    def _run_validation(self) -> ValidationResult | None:
        if not self.validate:
            return None
        self.report_progress(Event(self.state.step, self.total_steps, "Validating"))
        self.trainer.model.eval()
        result = self.parallelism.run_model(self.validate)
        if result:
            self.report_progress(result.to_event(self.state.step, self.total_steps))
        return result

    def _update_best_checkpoint(self, result: ValidationResult | None) -> None:
        state = self.state
        if result is None:
            state.best_step, state.best_parameters = state.step, {}
        elif result.violation:
            state.rejection_notes.append(
                f"The checkpoint of step {state.step} was rejected: {result.violation}."
            )
        elif result.selection_metric > state.best_selection_metric:
            state.best_step, state.best_selection_metric = state.step, result.selection_metric
            state.best_metrics = result.charted_metrics | result.summary_metrics
            state.best_parameters = self._copy_parameters() if state.step < self.total_steps else {}

    def _copy_parameters(self) -> dict[str, Tensor]:
        return {
            name: gather_tensor(parameter).to("cpu", copy=True)
            for name, parameter in self.parameters.items()
        }

    @torch.no_grad()
    def _load_parameters(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            self.parameters[name].copy_(shard_like(value, self.parameters[name]))

    def _get_checkpoint(self) -> dict[str, Any]:
        optimizer_state = self.optimizer.state_dict()
        optimizer_state["state"] = {
            index: {name: gather_tensor(tensor).cpu() for name, tensor in tensors.items()}
            for index, tensors in optimizer_state["state"].items()
        }
        return {
            "base": self.spec.base,
            "weights": self._copy_parameters(),
            "optimizer": optimizer_state,
            "schedule": self.scheduler.state_dict(),
            "record": {
                field_info.encode_name: getattr(self.state, field_info.name)
                for field_info in structs.fields(TrainingState)
            },
        }

    def _restore_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Resume from `checkpoint`. If it has no `TrainingState`, training starts at step 0."""
        if "record" not in checkpoint:
            return
        self._load_parameters(checkpoint["weights"])
        parameters = [tensor for group in self.optimizer.param_groups for tensor in group["params"]]
        for index, tensors in checkpoint["optimizer"]["state"].items():
            for name, tensor in tensors.items():
                tensors[name] = shard_like(tensor, parameters[index])
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.scheduler.load_state_dict(checkpoint["schedule"])
        for field_info in structs.fields(TrainingState):
            setattr(self.state, field_info.name, checkpoint["record"][field_info.encode_name])


def _get_validation_steps(total_steps: int, max_count: int) -> set[int]:
    """Return evenly spaced steps, of which the last is `total_steps`."""
    count = max(1, min(max_count, total_steps // MIN_VALIDATION_INTERVAL))
    return {total_steps * number // count for number in range(1, count + 1)}
