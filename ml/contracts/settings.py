"""The settings of each stage, as `--set` and the job form accept them.

None selects an automatic default. A `field(name=...)` is the documented `--set` key.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Epochs = Annotated[
    Annotated[float, Meta(ge=0, le=1000)] | None,
    Meta(description="Passes over the data. By default 1, or up to 8 for a small data set."),
]
MaxSteps = Annotated[
    Annotated[int, Meta(ge=1, le=1_000_000)] | None,
    Meta(description="Number of optimizer steps; overrides epochs."),
]
LearningRate = Annotated[
    Annotated[float, Meta(gt=0, le=1)] | None,
    Meta(description="Peak learning rate. By default chosen from the stage and the model."),
]
Seed = Annotated[int, Meta(ge=0, lt=2**32, description="Random seed.")]
Precision = Annotated[
    Literal["auto", "float32", "bfloat16"],
    Meta(description="Floating-point precision. Auto is bfloat16 where the device supports it."),
]
MaxNewTokens = Annotated[
    Annotated[int, Meta(ge=1, le=4096)] | None,
    Meta(description="Maximum tokens in a response. By default the model's limit: 96 or more."),
]
Temperature = Annotated[
    float, Meta(gt=0, le=5, description="Sampling temperature; higher is more varied.")
]


class Settings(Struct, kw_only=True, forbid_unknown_fields=True):
    seed: Seed = 0
    precision: Precision = "auto"


class TrainingSettings(Settings, kw_only=True):
    epochs: Epochs = None
    max_steps: MaxSteps = None
    learning_rate: LearningRate = None
    batch_size: Annotated[
        int, Meta(ge=1, le=1024, description="Questions in a batch, each with its responses.")
    ] = 4
    gradient_accumulation_steps: Annotated[
        int, Meta(ge=1, le=1024, description="Gradient accumulation: batches per optimizer step.")
    ] = field(default=1, name="accumulation")
    max_length: Annotated[
        Annotated[int, Meta(ge=32, le=131_072)] | None,
        Meta(description="Maximum prompt tokens; passages are truncated to fit. By default 768."),
    ] = None
    lora_rank: Annotated[
        Annotated[int, Meta(ge=0, le=512)] | None,
        Meta(description="Rank of LoRA adapters; 0 trains all weights. 16 above 1B parameters."),
    ] = None
    load_in_4bit: Annotated[
        bool, Meta(description="Quantize the frozen weights to 4 bits, and train LoRA adapters.")
    ] = False
    activation_checkpointing: Annotated[
        bool | None,
        Meta(description="Activation checkpointing, which saves memory. On above 1B parameters."),
    ] = field(default=None, name="checkpointing")
    fsdp: Annotated[
        bool, Meta(description="Shard the weights and optimizer state across the job's devices.")
    ] = False
    validation_limit: Annotated[
        int, Meta(ge=1, description="Maximum held-out questions for calibration and evaluation.")
    ] = 1000


class GenerativeSettings(TrainingSettings, kw_only=True):
    refusal_rate: Annotated[
        Annotated[float, Meta(gt=0, lt=1)] | None,
        Meta(description="Fraction of unanswerable questions to refuse, with 95% confidence."),
    ] = None
    detector_weight: Annotated[
        Annotated[float, Meta(gt=0, le=1)] | None,
        Meta(description="Weight of the detector's score against the head's. By default 1."),
    ] = field(default=None, name="detector_share")


class SftSettings(GenerativeSettings, kw_only=True):
    lambda_cls: Annotated[
        float,
        Meta(
            ge=0, le=100, description="Weight of the answerability loss; 0 lets the decoder decide."
        ),
    ] = 1.0
    lambda_gen: Annotated[
        Annotated[float, Meta(gt=0, le=100)] | None,
        Meta(description="Weight of the loss on written responses. By default from their length."),
    ] = None
    select_sentences: Annotated[
        bool | None,
        Meta(description="Answer from the sentences that the head selects. On for long answers."),
    ] = None
    synthetic_unanswerable_fraction: Annotated[
        float,
        Meta(ge=0, le=1, description="Fraction of answerable questions copied without evidence."),
    ] = field(default=0.0, name="derived")
    template_refusals: Annotated[
        bool, Meta(description="Train on template refusals where no written refusal exists.")
    ] = field(default=False, name="drafts")
    zero_shot: Annotated[
        bool, Meta(description="Train nothing: keep the base model as a prompted baseline.")
    ] = False

    def __post_init__(self) -> None:
        if self.zero_shot and (self.epochs or self.max_steps or self.refusal_rate):
            raise ValueError("zero_shot trains nothing; remove epochs, max_steps and refusal_rate")
        if self.select_sentences and (self.zero_shot or not self.lambda_cls):
            raise ValueError("select_sentences trains the head; remove zero_shot and lambda_cls=0")


class RewardSettings(TrainingSettings, kw_only=True):
    batch_size: Annotated[
        int, Meta(ge=1, le=1024, description="Questions in a batch, each with its pairs.")
    ] = 2
    ties: Annotated[
        Literal["skip", "use"],
        Meta(description="Skip tied pairs, or use each as half a win for both responses."),
    ] = "skip"
    margin: Annotated[
        float,
        Meta(ge=0, le=10, description="Reward margin per level of preference strength above 1."),
    ] = 0.5
    lexical_features: Annotated[
        bool, Meta(description="Add lexical features: length, repetition and ungrounded words.")
    ] = field(default=True, name="cues")


class PolicySettings(GenerativeSettings, kw_only=True):
    batch_size: Annotated[
        int, Meta(ge=1, le=1024, description="Questions in a batch, each with its responses.")
    ] = 2
    beta: Annotated[
        float, Meta(gt=0, le=10, description="Weight of the KL penalty against the starting model.")
    ] = 0.1
    max_new_tokens: MaxNewTokens = None


class DpoSettings(PolicySettings, kw_only=True):
    pass


class RlooSettings(PolicySettings, kw_only=True):
    samples: Annotated[
        int, Meta(ge=2, le=64, description="Responses sampled and compared for each question.")
    ] = 4


class GenerateSettings(Settings, kw_only=True):
    samples: Annotated[
        int, Meta(ge=1, le=16, description="Maximum distinct responses per ranking.")
    ] = 2
    temperature: Temperature = 0.9
    max_new_tokens: MaxNewTokens = None


class EvaluateSettings(Settings, kw_only=True):
    max_new_tokens: MaxNewTokens = None
    latency_sample_count: Annotated[
        int, Meta(ge=0, le=10_000, description="Questions run again singly to measure latency.")
    ] = field(default=20, name="timed")
