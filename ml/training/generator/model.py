"""A generative backbone with its answerability classifier: a built-in head, a detector, or both."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import msgspec
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from ml.contracts.errors import StageError
from ml.contracts.records import Question
from ml.training.common.adapters import save_model
from ml.training.common.architecture import is_encoder_only
from ml.training.common.calibration import Calibration
from ml.training.common.chat_format import ChatFormat, infer_saved_chat_format
from ml.training.common.device import get_device, use_precision
from ml.training.common.head import HEAD_FILE, LEVELS, Head, Scores, compute_sentence_means
from ml.training.common.outputs import write_json
from ml.training.common.predictions import get_thresholds
from ml.training.common.pretrained import (
    get_generative_class,
    load_config,
    load_model_on_device,
    load_tokenizer,
    prepare_for_inference,
    release_weights,
)
from ml.training.common.tokenization import TokenIds
from ml.training.detector import Detector
from ml.training.generator.backbones import HiddenStates, PromptCompletion, create_backbone
from ml.training.generator.prompts import DEFAULT_MAX_LENGTH, PromptBuilder, PromptWindow
from ml.training.generator.word_selector import WordSelector

CONFIG_FILE = "generator.json"
DETECTOR_DIRECTORY = "detector"
WORD_SELECTOR_FILE = "word_selector.safetensors"
DEFAULT_MAX_NEW_TOKENS = 96
# Scales a sentence's logit, relative to its passage's best, before it is added to its energy.
ATTENTION_SHARPNESS = 4.0

# A refusal's prefix is this word and the unanswerable type. Users see only the text after it.
REFUSAL_MARKER = "unanswerable"


class GeneratorConfig(msgspec.Struct):
    """The contents of `CONFIG_FILE`. A changed encoded name would silently reset its field."""

    max_length: int = DEFAULT_MAX_LENGTH
    chat_format: ChatFormat | None = None
    unanswerable_types: list[str] = msgspec.field(default_factory=list, name="types")
    """The types that occurred in training."""
    writes_refusals: bool = False
    """Whether it was trained on refusal texts. If not, a template supplies them."""
    is_gated: bool = msgspec.field(default=False, name="gated")
    """Whether the ranking score decides on refusal. If not, the decoder does."""
    selects_sentences: bool = False
    """Whether an answer's prompt holds only the sentences that the head selects."""
    max_new_tokens: int = DEFAULT_MAX_NEW_TOKENS
    """The default limit of a response. SFT raises it to fit the written responses."""
    calibrations: dict[str, dict[str, Calibration]] = msgspec.field(
        default_factory=lambda: {"attention": dict.fromkeys(LEVELS, Calibration())}
    )
    """The head's calibrations, by pooling and then by level."""
    detector_weight: float = msgspec.field(default=1.0, name="detector_share")
    """The weight of the detector's log-odds in the ranking score; the head has the remainder."""
    ensemble_calibration: Calibration = msgspec.field(default=Calibration(), name="blend")
    """Calibrates the combined ranking score of the detector and the head."""
    target_refusal_rate: float | None = msgspec.field(default=None, name="refusal_rate")
    target_rate_threshold: float | None = msgspec.field(default=None, name="promised")
    """The ranking threshold that guarantees `target_refusal_rate`; overrides the fitted one."""


class PassageFeatures(NamedTuple):
    """The backbone's output for one passage, which is the head's input."""

    vectors: Tensor
    """Shape (sentences, hidden_size)."""
    prior: Tensor
    """Shape (sentences,): the log-odds that the response does not start with the refusal marker."""


class Generator:
    def __init__(
        self, model: Any, tokenizer: Any, config: GeneratorConfig, precision: str = "auto"
    ) -> None:
        self.model, self.tokenizer, self.config = model, tokenizer, config
        self.backbone = create_backbone(model, precision)
        self.prompt_builder = PromptBuilder(
            tokenizer,
            config.max_length,
            self.backbone.max_positions,
            is_causal=not model.config.is_encoder_decoder,
            chat_format=config.chat_format,
        )
        config.chat_format = self.prompt_builder.chat_format
        self.head = Head(self.backbone.hidden_size).to(get_device())
        torch.nn.init.zeros_(self.head.sentence_energy.v.weight)
        self.is_reloaded = False
        self.detector: Detector | None = None
        self.word_selector: WordSelector | None = None
        self.refusal_token = self.prompt_builder.encode_text(REFUSAL_MARKER)[0]
        eos_tokens = model.generation_config.eos_token_id
        eos_tokens = eos_tokens if isinstance(eos_tokens, list) else [eos_tokens]
        self.stop_tokens = {self.prompt_builder.end_token, tokenizer.eos_token_id, *eos_tokens}
        self.stop_tokens -= {None}

    @classmethod
    def load(
        cls,
        source: str | Path,
        precision: str = "auto",
        max_length: int | None = None,
        seed: int = 0,
        load_in_4bit: bool = False,
    ) -> Self:
        """Return a saved generator, or an untrained one on the pretrained model `source`.

        Raises StageError if the model cannot be loaded or cannot generate text.
        """
        directory, model_config = Path(source), load_config(str(source))
        if is_encoder_only(model_config):
            raise StageError(
                f'"{source}" is an encoder and cannot generate text; choose a decoder or an '
                "encoder-decoder, such as google/flan-t5-small."
            )
        model = load_model_on_device(
            get_generative_class(model_config), str(source), model_config, load_in_4bit
        )
        tokenizer = load_tokenizer(str(source))
        config, config_path = GeneratorConfig(), directory / CONFIG_FILE
        if config_path.exists():
            config = msgspec.json.decode(config_path.read_bytes(), type=GeneratorConfig)
            config.chat_format = config.chat_format or infer_saved_chat_format(
                tokenizer, model_config
            )
        config.max_length = max_length or config.max_length
        torch.manual_seed(seed)
        generator = cls(model, tokenizer, config, precision)
        if config_path.exists():
            generator.head.load_state_dict(load_file(directory / HEAD_FILE))
        if (directory / DETECTOR_DIRECTORY).exists():
            generator.detector = Detector.load(directory / DETECTOR_DIRECTORY, precision)
        if (directory / WORD_SELECTOR_FILE).exists():
            generator.word_selector = WordSelector.load(directory / WORD_SELECTOR_FILE)
        return generator

    def save(self, directory: Path) -> None:
        save_model(self.model, directory)
        self.tokenizer.save_pretrained(directory)
        self.save_head_and_config(directory)
        if self.detector:
            self.detector.save(directory / DETECTOR_DIRECTORY)

    def save_head_and_config(self, directory: Path) -> None:
        write_json(directory / CONFIG_FILE, self.config)
        save_file(self.head.state_dict(), directory / HEAD_FILE)
        if self.word_selector:
            self.word_selector.save(directory / WORD_SELECTOR_FILE)

    def reload_weights(self, directory: Path) -> None:
        """Replace the backbone and the detector by frozen ones loaded from `directory`."""
        release_weights(self.model)
        saved = self.load(directory, self.backbone.precision)
        self.model = prepare_for_inference(saved.model, self.backbone.precision)
        self.backbone, self.detector = saved.backbone, saved.detector
        self.is_reloaded = True

    @property
    def uses_head(self) -> bool:
        return not self.detector or self.config.detector_weight < 1

    @property
    def needs_features(self) -> bool:
        return self.uses_head or self.config.selects_sentences

    @property
    def thresholds(self) -> dict[str, dict[str, float]]:
        """By variant, then by level. The model itself is the variant with an empty name."""
        thresholds = get_thresholds(self.config.calibrations, "attention")
        if self.detector:
            thresholds = {"": self.detector.thresholds[""]}
            if self.uses_head:
                thresholds[""]["ranking"] = self.config.ensemble_calibration.threshold
        if self.config.target_rate_threshold is not None:
            thresholds[""]["ranking"] = self.config.target_rate_threshold
        return thresholds

    def encode_questions(
        self, questions: Sequence[Question], sequences: Sequence[PromptCompletion] = ()
    ) -> tuple[list[list[PassageFeatures]], list[HiddenStates]]:
        """Return each question's passage features, and the hidden states of `sequences`.

        Both come from one forward pass per distinct prompt.
        """
        windows_by_question = [
            self.prompt_builder.build_windows(question) for question in questions
        ]
        prompts = get_window_prompts(windows_by_question)
        states = self.backbone.compute_hidden_states([*sequences, *map(PromptCompletion, prompts)])
        states_by_prompt = dict(zip(prompts, states[len(sequences) :], strict=True))
        features = [
            self.compute_features(question, windows, states_by_prompt)
            for question, windows in zip(questions, windows_by_question, strict=True)
        ]
        return features, states[: len(sequences)]

    def compute_features(
        self,
        question: Question,
        windows_by_passage: list[list[PromptWindow]],
        states_by_prompt: dict[TokenIds, HiddenStates],
    ) -> list[PassageFeatures]:
        """Return each passage's features, from the hidden states of its windows."""
        return [
            self._pool_windows(windows, states_by_prompt, len(passage.sentences))
            for passage, windows in zip(question.passages, windows_by_passage, strict=True)
        ]

    def compute_scores(
        self, question: Question, features: list[PassageFeatures], pooling: Any = "attention"
    ) -> Scores:
        """Return the head's uncalibrated scores at every level."""
        with use_precision("float32"):
            sentence_outputs = list(map(self._score_sentences, features))
            rankings = [ranking.passages for ranking in question.rankings]
            return self.head(sentence_outputs, rankings, pooling)

    def build_refusal_prefix(self, unanswerable_type: str | None) -> TokenIds:
        """Return the tokens that start a refusal. A type not seen in training is omitted."""
        if unanswerable_type in self.config.unanswerable_types:
            return self.prompt_builder.encode_text(f"{REFUSAL_MARKER} {unanswerable_type}:")
        return self.prompt_builder.encode_text(f"{REFUSAL_MARKER}:")

    def encode_response(
        self, prompt: TokenIds, text: str, is_refusal: bool, unanswerable_type: str | None = None
    ) -> PromptCompletion:
        """Return the sequence that scores `text`, given the decision to answer or to refuse."""
        if not is_refusal:
            return PromptCompletion(prompt, self.prompt_builder.build_completion(text))
        prefix = self.build_refusal_prefix(unanswerable_type)
        completion = prefix + self.prompt_builder.build_completion(f" {text}")
        return PromptCompletion(prompt, completion, len(prefix))

    def _pool_windows(
        self,
        windows: list[PromptWindow],
        states_by_prompt: dict[TokenIds, HiddenStates],
        sentence_count: int,
    ) -> PassageFeatures:
        hidden_size, device = self.backbone.hidden_size, get_device()
        if not windows:
            vectors = torch.zeros(sentence_count, hidden_size, device=device)
            return PassageFeatures(vectors, vectors.new_full((sentence_count,), -torch.inf))
        first_token_states, token_states, sentence_indexes = [], [], []
        for window in windows:
            states = states_by_prompt[window.token_ids]
            first_token_states.append(states.completion[0])
            token_states.append(states.prompt[window.output_positions])
            sentence_indexes += window.sentence_indexes
        logits = self.backbone.compute_logits(torch.stack(first_token_states))
        refusal_token = torch.tensor(self.refusal_token, device=device)
        answer_logits = logits.index_fill(1, refusal_token, -torch.inf).logsumexp(dim=1)
        window_log_odds = answer_logits - logits[:, self.refusal_token]
        token_counts = torch.tensor(list(map(len, token_states)), device=device)
        token_log_odds = window_log_odds.repeat_interleave(token_counts)[:, None]
        means = compute_sentence_means(
            torch.cat([torch.cat(token_states).float(), token_log_odds], dim=1),
            torch.tensor(sentence_indexes, device=device),
            sentence_count,
        )
        # The scale of hidden states differs a hundredfold between backbones.
        vectors = torch.nn.functional.layer_norm(means[:, :-1], (hidden_size,))
        return PassageFeatures(vectors, means[:, -1])

    def _score_sentences(self, features: PassageFeatures) -> Tensor:
        """Return sentence outputs (sentences, 2), with logits relative to the best sentence.

        The prior says whether the passage answers, and the classifier only says where: the best
        sentence gets the prior's log-odds and most of the attention. A classifier that can shift
        every logit learns, from few labels, that hardly any sentence answers.
        """
        logits, energies = self.head.score_sentences(features.vectors).unbind(dim=1)
        relative_logits = logits - logits.max() if len(logits) else logits
        energies = energies + ATTENTION_SHARPNESS * relative_logits
        return torch.stack([features.prior + relative_logits, energies], dim=1)


def get_window_prompts(windows_by_question: list[list[list[PromptWindow]]]) -> list[TokenIds]:
    """Return the prompt of every window, of every passage, of every question."""
    return [
        window.token_ids
        for windows_by_passage in windows_by_question
        for windows in windows_by_passage
        for window in windows
    ]
