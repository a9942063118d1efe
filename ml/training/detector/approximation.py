"""A faster, approximate detector for a CPU: int8 linear layers, and token merging.

At some layers, the passage tokens that the question attends to least are replaced by their
sentence's mean. Attention counts a merged token as many times as it has members (proportional
attention; Bolya et al., 2023). A score near the threshold is computed again exactly.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from ml.contracts.errors import StageError
from ml.contracts.records import Question
from ml.contracts.results import Prediction
from ml.training.common.calibration import LOGIT_EPSILON
from ml.training.common.device import get_device
from ml.training.common.int8 import Int8Linear
from ml.training.detector.encoders import PassageEncoder, SentenceEncoder
from ml.training.detector.model import Detector, average_outputs
from ml.training.detector.windows import EncoderInput

MODEL_TYPES = ("bert", "roberta", "xlm-roberta")
# The fraction of a passage's tokens that stay unmerged, from each sixth of the layers on.
KEPT_FRACTIONS = (1, 0.6, 0.6, 0.3, 0.3, 0.05)
# In uncalibrated log-odds.
RESCORING_MARGIN = 0.125


class Int8Layer:
    """A BERT layer in two steps, between which tokens can be merged."""

    def __init__(self, layer: Any) -> None:
        attention = layer.attention.self
        self.head_count = attention.num_attention_heads
        self.projection = Int8Linear(attention.query, attention.key, attention.value)
        self.attention_output = Int8Linear(layer.attention.output.dense)
        self.intermediate = Int8Linear(layer.intermediate.dense, uses_gelu=True)
        self.output = Int8Linear(layer.output.dense)
        self.norms = (layer.attention.output.LayerNorm, layer.output.LayerNorm)

    def project_states(self, states: Tensor) -> tuple[Tensor, ...]:
        """Return the queries, keys and values of `states`, each of shape (tokens, width)."""
        return self.projection(states).chunk(3, dim=1)

    def split_heads(self, vectors: Tensor) -> Tensor:
        """Reshape (tokens, width) to (1, heads, tokens, width / heads)."""
        return vectors.unflatten(1, (self.head_count, -1)).transpose(0, 1)[None]

    def compute_importance(self, queries: Tensor, keys: Tensor, key_bias: Tensor | None) -> Tensor:
        """Return the highest attention weight that any head of any of `queries` gives each key."""
        queries, keys = self.split_heads(queries)[0], self.split_heads(keys)[0]
        logits = (queries * queries.shape[-1] ** -0.5) @ keys.mT
        if key_bias is not None:
            logits += key_bias
        return logits.softmax(dim=-1).amax(dim=(0, 1))

    def update_states(
        self, states: Tensor, *projections: Tensor, key_bias: Tensor | None
    ) -> Tensor:
        """Return the layer's output. The queries have a row for each row of `states`."""
        queries, keys, values = map(self.split_heads, projections)
        heads = scaled_dot_product_attention(queries, keys, values, key_bias)
        attended = heads[0].transpose(0, 1).flatten(1)
        states = self.norms[0](self.attention_output(attended).add_(states))
        return self.norms[1](self.output(self.intermediate(states)).add_(states))


class TokenGroups:
    """The tokens of a window that each row of hidden states stands for."""

    def __init__(self, window: EncoderInput) -> None:
        self.sizes: NDArray[Any] = np.ones(len(window.input_ids))
        self.key_bias: Tensor | None = None
        """The logarithm of `sizes`, of shape (1, rows); None until rows are merged."""
        self.output_rows = np.array(window.output_positions)
        """The row of each of the window's output positions."""
        self.sentence_indexes: NDArray[Any] = np.full(len(window.input_ids), -1)
        """Each row's sentence, or -1 for a token that is never merged, such as the question's."""
        self.sentence_indexes[self.output_rows] = window.sentence_indexes

    def merge_rows(self, vectors: Tensor, importance: Tensor, kept_fraction: float) -> Tensor:
        """Return the most important `vectors` in order, then each sentence's mean of the rest."""
        row_count, is_context = len(vectors), self.sentence_indexes < 0
        kept_count = is_context.sum() + math.ceil(kept_fraction * len(self.output_rows))
        order = np.where(is_context, -np.inf, -importance.numpy()).argsort()
        kept_rows, merged_rows = np.sort(order[:kept_count]), order[kept_count:]
        sentences, groups = np.unique(self.sentence_indexes[merged_rows], return_inverse=True)
        weights = np.zeros((len(sentences), row_count), np.float32)
        weights[groups, merged_rows] = self.sizes[merged_rows]
        group_sizes = weights.sum(axis=1)
        new_rows = np.empty(row_count, int)
        new_rows[kept_rows], new_rows[merged_rows] = np.arange(len(kept_rows)), kept_count + groups
        self.output_rows = new_rows[self.output_rows]
        self.sizes = np.concatenate([self.sizes[kept_rows], group_sizes])
        self.key_bias = torch.from_numpy(np.log(self.sizes, dtype=np.float32)[None])
        self.sentence_indexes = np.concatenate([self.sentence_indexes[kept_rows], sentences])
        means = torch.from_numpy(weights / group_sizes[:, None]) @ vectors
        return torch.cat([vectors[kept_rows], means])


class ApproximateEncoder:
    def __init__(self, encoder: SentenceEncoder) -> None:
        """Raises StageError unless `encoder` reads whole passages with a BERT-like backbone."""
        config = encoder.backbone.config
        if not (
            isinstance(encoder, PassageEncoder)
            and config.model_type in MODEL_TYPES
            and config.hidden_act == "gelu"
        ):
            raise StageError(
                "int8 needs a detector of the fast or accurate recipe, on BERT or RoBERTa."
            )
        self.encoder = encoder
        self.layers = list(map(Int8Layer, encoder.backbone.base_model.encoder.layer))

    def encode_question(self, question: Question) -> list[Tensor]:
        """Return an approximation of `SentenceEncoder.encode_question`."""
        passages = self.encoder.tokenize_passages(question)
        features = [
            self._encode_window(window) for passage in passages for window in passage.inputs
        ]
        return self.encoder.pool_passages(passages, features)

    def _encode_window(self, window: EncoderInput) -> Tensor:
        """Return `PassageEncoder.compute_features` at the window's output positions."""
        states = self.encoder.backbone.base_model.embeddings(
            input_ids=torch.tensor([window.input_ids]),
            token_type_ids=torch.tensor([window.token_type_ids]) if window.token_type_ids else None,
        )[0]
        groups, previous_fraction = TokenGroups(window), 1.0
        for index, layer in enumerate(self.layers):
            queries, keys, values = layer.project_states(states)
            key_bias = groups.key_bias
            fraction = KEPT_FRACTIONS[index * len(KEPT_FRACTIONS) // len(self.layers)]
            if fraction < previous_fraction:
                context_queries = queries[torch.from_numpy(groups.sentence_indexes < 0)]
                importance = layer.compute_importance(context_queries, keys, key_bias)
                vectors = groups.merge_rows(torch.cat([states, queries], 1), importance, fraction)
                states, queries = vectors.chunk(2, dim=1)
            states = layer.update_states(states, queries, keys, values, key_bias=key_bias)
            previous_fraction = fraction
        return torch.cat([states, self._compute_span_logits(states)], dim=1)[
            torch.from_numpy(groups.output_rows)
        ]

    def _compute_span_logits(self, states: Tensor) -> Tensor:
        """Return the backbone's own log-odds, of shape (rows, 2). Row 0 is the first token."""
        backbone = self.encoder.backbone
        if hasattr(backbone, "qa_outputs"):
            span_logits = backbone.qa_outputs(states)
            return span_logits - span_logits[:1]
        if not hasattr(backbone, "classifier"):
            return states.new_zeros(len(states), 2)
        pooler = backbone.base_model.pooler
        logit = backbone.classifier(pooler(states[None]) if pooler else states[None])
        return (logit / 2).expand(len(states), 2)


class ApproximateDetector:
    def __init__(self, detector: Detector) -> None:
        """`detector` is in float32. Raises StageError for a GPU or an unsupported backbone."""
        if get_device().type != "cpu":
            raise StageError("int8 runs on a CPU; on a GPU use the default precision.")
        self.detector = detector
        self.encoders = list(map(ApproximateEncoder, detector.encoders))

    @torch.inference_mode()
    def predict(self, question: Question) -> Prediction:
        """Return an approximation of `Detector.predict`, or near the threshold that itself."""
        detector = self.detector
        outputs = average_outputs([encoder.encode_question(question) for encoder in self.encoders])
        prediction = detector.build_prediction(question, outputs, detector.pooling)
        calibration = detector.calibrations[detector.pooling]["ranking"]
        scores = [calibration.threshold, *(ranking.score for ranking in prediction.rankings)]
        log_odds = torch.tensor(scores, dtype=torch.double).logit(LOGIT_EPSILON) / calibration.slope
        is_near_threshold = ((log_odds[1:] - log_odds[0]).abs() < RESCORING_MARGIN).any()
        return detector.predict(question) if is_near_threshold else prediction
