"""How many times faster Candor trains than stock trl, and its detector than the BERT recipe.

Both sides get the same weights, token ids, pairs per step, precision and threads, in this process.
CPU time is counted (on CUDA, wall time), after a warm-up, and without loading the model. Candor's
time includes tokenization; trl's does not. Without --pretrained the models have random weights,
and the default decoder has a sixth of SmolLM2-135M's layers and vocabulary.
"""

import json
import math
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_PROGRESS_BARS="1")

import click
from msgspec import structs

from benchmarks import detector
from benchmarks.public_data import data_option, load_qa_feedback_questions
from benchmarks.random_models import ARCHITECTURES, RandomModels
from benchmarks.timing import measure_seconds
from ml.contracts.detector import RECIPES
from ml.contracts.settings import (
    DpoSettings,
    PolicySettings,
    RewardSettings,
    RlooSettings,
    TrainingSettings,
)
from ml.contracts.specs import SnapshotFile, Spec
from ml.training.common.device import uses_bfloat16
from ml.training.common.examples import Example, build_examples
from ml.training.common.pretrained import prepare_for_inference
from ml.training.generator import Generator
from ml.training.reward import RewardModel
from ml.training.stages.dpo import SharedPassDpoTrainer
from ml.training.stages.reward import SharedPassRewardTrainer
from ml.training.stages.rloo import SharedPassRlooTrainer
from ml.training.trainer.batch_plan import plan_batches
from ml.training.trainer.loop import TrainingLoop
from ml.training.trainer.lora import prepare_for_training
from ml.training.trainer.policy import Policy
from tests.ml.training import stock_trainers

PRETRAINED_MODELS = {
    "minilm-l6": RECIPES["fast"].base,
    "bert-base": RECIPES["bert"].base,
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
LEARNING_RATE = 1e-6
STAGE_NAMES = ("reward", "dpo", "rloo", "detector")


class TrainingRuns(NamedTuple):
    """Two equivalent training runs that have not started."""

    candor: Callable[[], Any]
    stock: Callable[[], Any]


class RunFactory:
    """Each `prepare_*` method returns one stage's `TrainingRuns` on the same examples."""

    def __init__(self, encoder: str, decoder: str, output_directory: str) -> None:
        self.encoder, self.decoder, self.output_directory = encoder, decoder, output_directory

    def prepare_reward(self, examples: list[Example]) -> TrainingRuns:
        settings = RewardSettings(epochs=1, learning_rate=LEARNING_RATE)
        reward_model, stock_model = RewardModel.load(self.encoder), RewardModel.load(self.encoder)
        prepare_for_training(reward_model.model, settings)
        trainer = SharedPassRewardTrainer(reward_model, settings, self.output_directory)
        stock_trainer = stock_trainers.create_reward_trainer(
            stock_model, examples, self.output_directory, **_match_arguments(examples, settings)
        )
        return self._build_runs("reward", trainer, stock_trainer, examples, settings)

    def prepare_dpo(self, examples: list[Example]) -> TrainingRuns:
        settings = DpoSettings(epochs=1, learning_rate=LEARNING_RATE)
        trainer = SharedPassDpoTrainer(self._load_policy(examples, settings), self.output_directory)
        stock_model, arguments = Generator.load(self.decoder), _match_arguments(examples, settings)
        stock_trainer = stock_trainers.create_dpo_trainer(
            stock_model, examples, self.output_directory, **arguments
        )
        return self._build_runs("dpo", trainer, stock_trainer, examples, settings)

    def prepare_rloo(self, examples: list[Example]) -> TrainingRuns:
        settings = RlooSettings(epochs=1, max_new_tokens=64, learning_rate=LEARNING_RATE)
        reward_model = RewardModel.load(self.encoder)
        prepare_for_inference(reward_model.model, "auto")
        policy = self._load_policy(examples, settings)
        trainer = SharedPassRlooTrainer(policy, reward_model, settings, self.output_directory)
        questions_per_batch = min(settings.batch_size, len(examples))
        arguments = _match_arguments(examples, settings) | {
            "per_device_train_batch_size": settings.samples * questions_per_batch,
            "num_generations": settings.samples,
            "max_completion_length": settings.max_new_tokens,
            "beta": settings.beta,
        }
        stock_trainer = stock_trainers.create_rloo_trainer(
            Generator.load(self.decoder), reward_model, examples, self.output_directory, **arguments
        )
        return self._build_runs("rloo", trainer, stock_trainer, examples, settings)

    def _load_policy(self, examples: list[Example], settings: PolicySettings) -> Policy:
        policy = Policy(Generator.load(self.decoder), settings)
        policy.assign_refusal_decisions(examples)
        return policy

    def _build_runs(
        self,
        stage: str,
        trainer: Any,
        stock_trainer: Any,
        examples: list[Example],
        settings: TrainingSettings,
    ) -> TrainingRuns:
        spec = Spec(stage, stage, SnapshotFile(""), self.output_directory)
        batches = plan_batches([(examples, 1)], settings)
        loop = TrainingLoop(trainer, batches, None, spec, lambda event: None)
        return TrainingRuns(loop.run_training, stock_trainer.train)


def _match_arguments(examples: list[Example], settings: TrainingSettings) -> dict[str, Any]:
    """Return arguments that give trl Candor's step count, learning rate and precision."""
    pair_count = sum(len(example.strict_preferences) for example in examples)
    return {
        "per_device_train_batch_size": math.ceil(pair_count * settings.batch_size / len(examples)),
        # A question's pairs stay together, so that they need little padding.
        "train_sampling_strategy": "sequential",
        "learning_rate": LEARNING_RATE,
        "bf16": uses_bfloat16(),
    }


def keep_first_pair(example: Example) -> Example:
    ranking = structs.replace(example.ranking, preferences=example.strict_preferences[:1])
    return Example(example.question, ranking)


def measure_speedups(factory: RunFactory, stage: str, examples: list[Example]) -> dict[str, float]:
    """Return the speedup over stock trl with all pairs and, except for RLOO, one per question."""
    prepare_runs = getattr(factory, f"prepare_{stage}")
    for warm_up in prepare_runs([keep_first_pair(examples[0])]):
        warm_up()
    workloads, speedups = {stage: examples}, {}
    if stage != "rloo":
        workloads[f"{stage}_one_pair"] = list(map(keep_first_pair, examples))
    for name, workload in workloads.items():
        candor_seconds, stock_seconds = map(measure_seconds, prepare_runs(workload))
        print(
            f"{name}: {len(workload)} questions take {candor_seconds:.1f} s, "
            f"and {stock_seconds:.1f} s in stock trl"
        )
        speedups[name] = round(stock_seconds / candor_seconds, 2)
    return speedups


@click.command(help=__doc__)
@click.option("--pretrained", is_flag=True)
@click.option("--decoder", type=click.Choice(list(ARCHITECTURES)), default="smollm2-sixth")
@click.option("--questions", "question_count", default=6)
@click.option("--only", "stages", multiple=True, type=click.Choice(STAGE_NAMES))
@data_option
def main(
    pretrained: bool,
    decoder: str,
    question_count: int,
    stages: tuple[str, ...],
    data_directory: Path,
) -> None:
    examples, speedups = build_examples(load_qa_feedback_questions(data_directory)), {}
    with TemporaryDirectory() as directory, redirect_stdout(sys.stderr):
        texts = (example.question.get_context(example.ranking) for example in examples)
        bases = PRETRAINED_MODELS if pretrained else RandomModels(Path(directory), texts)
        encoder = bases["minilm-l6"]
        factory = RunFactory(encoder, bases["smollm2-135m" if pretrained else decoder], directory)
        sample = examples[:: len(examples) // question_count][:question_count]
        for stage in stages or STAGE_NAMES:
            if stage == "detector":
                speedups[stage] = detector.measure_speedup(
                    data_directory, encoder, bases["bert-base"]
                )
            else:
                speedups |= measure_speedups(factory, stage, sample)
    click.echo(json.dumps(speedups))


if __name__ == "__main__":
    main()
