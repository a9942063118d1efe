"""Every batch of a run, fixed before it starts, so that training can resume from any step."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import batched, islice

from ml.contracts.detector import DetectorSettings, Recipe
from ml.contracts.records import Question
from ml.contracts.settings import TrainingSettings
from ml.training.common.batching import batch_by_size
from ml.training.common.data import subsample_examples

# By default a small data set is repeated towards this many steps, for at most this many epochs.
TARGET_STEP_COUNT = 60
MAX_DEFAULT_EPOCHS = 8

type WeightedSources[T] = Sequence[tuple[Sequence[T], float]]


def plan_batches[T](sources: WeightedSources[T], settings: TrainingSettings) -> list[list[T]]:
    """Return the run's batches, of `settings.batch_size` examples each."""
    rng = random.Random(settings.seed)
    epoch_size = sum(math.ceil(weight * len(examples)) for examples, weight in sources)
    batch_size = min(settings.batch_size, epoch_size)
    step_size = batch_size * settings.gradient_accumulation_steps
    epoch_count = settings.epochs
    if epoch_count is None:
        epoch_count = max(1, min(MAX_DEFAULT_EPOCHS, TARGET_STEP_COUNT * step_size // epoch_size))
    example_count = math.ceil(epoch_count * epoch_size)
    if settings.max_steps:
        example_count = settings.max_steps * step_size
    epochs = _iter_epochs(sources, rng)
    examples: list[T] = []
    while len(examples) < example_count:
        examples += rng.sample(next(epochs), min(epoch_size, example_count - len(examples)))
    return [list(batch) for batch in batched(examples, batch_size)]


def plan_detector_epochs(
    sources: WeightedSources[Question], recipe: Recipe, settings: DetectorSettings
) -> list[list[list[Question]]]:
    """Return each epoch's batches: whole questions, with at least `recipe.batch_size` passages."""
    rng = random.Random(settings.seed)
    epochs: list[list[list[Question]]] = []
    for questions in _iter_epochs(sources, rng):
        rng.shuffle(questions)
        batches = list(
            batch_by_size(questions, recipe.batch_size, lambda question: len(question.passages))
        )
        if settings.max_steps:
            remaining_steps = settings.max_steps - sum(map(len, epochs))
        else:
            remaining_steps = math.ceil((recipe.epochs - len(epochs)) * len(batches))
        if remaining_steps <= 0 or not batches:
            break
        epochs.append(batches[:remaining_steps])
    return epochs


def select_validation_examples[T](
    examples: Sequence[T],
    batches: Sequence[Sequence[T]],
    settings: TrainingSettings,
    min_count: int = 8,
    training_ratio: int = 6,
) -> list[T]:
    """Return the examples that select a checkpoint: one per `training_ratio` training examples."""
    limit = max(min_count, sum(map(len, batches)) // training_ratio)
    return subsample_examples(examples, min(settings.validation_limit, limit))


def _iter_epochs[T](sources: WeightedSources[T], rng: random.Random) -> Iterator[list[T]]:
    """Yield each epoch's examples, endlessly. A source contributes weight times its size."""
    streams = [
        (_iter_shuffled(examples, rng), math.ceil(weight * len(examples)))
        for examples, weight in sources
        if examples
    ]
    while True:
        yield [example for stream, count in streams for example in islice(stream, count)]


def _iter_shuffled[T](examples: Sequence[T], rng: random.Random) -> Iterator[T]:
    while True:
        yield from rng.sample(examples, len(examples))
