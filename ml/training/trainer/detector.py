"""The detector's trainer: its loss, its frozen layers, and validation after each epoch."""

from collections.abc import Callable, Sequence
from itertools import accumulate, islice
from typing import Any

from msgspec import structs
from torch import Tensor, nn
from transformers import Trainer, TrainingArguments

from ml.contracts.detector import Recipe
from ml.contracts.errors import StageError
from ml.contracts.records import Passage, Question
from ml.contracts.results import ProgressCallback
from ml.contracts.settings import TrainingSettings
from ml.contracts.specs import Spec
from ml.training.common.labels import compute_classification_loss
from ml.training.detector.encoders import SentenceEncoder, freeze_module
from ml.training.trainer.loop import DIVERGED_MESSAGE, TrainingLoop, ValidationResult
from ml.training.trainer.trl_adapter import PlannedBatchMixin, build_trainer_kwargs


class DetectorTrainer(PlannedBatchMixin, Trainer):
    MIN_HEAD_LEARNING_RATE = 1e-3
    WEIGHT_DECAY = 0.01

    def __init__(
        self, encoder: SentenceEncoder, recipe: Recipe, seed: int, output_directory: str
    ) -> None:
        _freeze_bottom_layers(encoder, recipe)
        self.recipe = recipe
        settings = TrainingSettings(seed=seed, learning_rate=recipe.learning_rate)
        super().__init__(
            encoder, **build_trainer_kwargs(TrainingArguments, output_directory, settings)
        )

    def compute_loss(self, model: SentenceEncoder, inputs: dict[str, Any], **kwargs: Any) -> Tensor:
        questions = inputs["examples"]
        passages = [
            passage for question in questions for passage in model.tokenize_passages(question)
        ]
        sentence_outputs = iter(model(passages))
        scores = [
            model.head(
                list(islice(sentence_outputs, len(question.passages))),
                [ranking.passages for ranking in question.rankings],
                self.recipe.pooling,
            )
            for question in questions
        ]
        # Binary cross-entropy raises on NaN before the loop can see the loss.
        if any(question_scores.passages.isnan().any() for question_scores in scores):
            raise StageError(DIVERGED_MESSAGE)
        loss = compute_classification_loss(questions, scores, self.recipe.pooled_weight)
        # The loss of a batch of empty passages is a constant, on which `backward` would raise.
        return loss.requires_grad_() * self.shard_weight

    def train_epochs(
        self,
        epochs: list[list[list[Question]]],
        compute_validation_loss: Callable[[], float | None],
        spec: Spec,
        report_progress: ProgressCallback,
    ) -> int:
        """Leave the encoder at the epoch of lowest validation loss, and return its number from 1.

        If the loss is None, the last epoch is kept. Raises StageError if training diverges.
        """

        def validate_epoch() -> ValidationResult | None:
            loss = compute_validation_loss()
            return None if loss is None else ValidationResult(-loss, {"loss": loss})

        batches = [batch for epoch in epochs for batch in epoch]
        epoch_ends = list(accumulate(map(len, epochs)))
        loop = TrainingLoop(
            self, batches, validate_epoch, spec, report_progress, validation_steps=epoch_ends
        )
        best_step = loop.run_training().best_step
        self.model.eval()
        return sum(end <= best_step for end in epoch_ends)


def split_into_sentences(questions: Sequence[Question]) -> list[Question]:
    """Return one question per labelled sentence, which is how the BERT baseline trains."""
    return [
        structs.replace(
            question,
            passages=[Passage(passage.id, passage.text, [span], [label], title=passage.title)],
            rankings=[],
        )
        for question in questions
        for passage in question.passages
        for span, label in zip(passage.sentences, passage.labels or [], strict=False)
        if label is not None
    ]


def _freeze_bottom_layers(encoder: SentenceEncoder, recipe: Recipe) -> None:
    if recipe.encoder_type == "passage":
        # Updating the embedding matrix is slow, and a few thousand passages cannot improve it.
        base_model = encoder.backbone.base_model
        freeze_module(getattr(base_model, "embeddings", None) or base_model.get_input_embeddings())
    layer_count = encoder.backbone.config.num_hidden_layers
    for module in encoder.backbone.modules():
        if isinstance(module, nn.ModuleList) and len(module) == layer_count:
            freeze_module(module[: round(recipe.frozen_layer_fraction * layer_count)])
            break
