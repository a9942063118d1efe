"""A generator as the policy of DPO or RLOO (eq. 12): its reference model and its rollouts."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ml.contracts.settings import PolicySettings
from ml.training.common.data import isolate_ranking
from ml.training.common.examples import Example
from ml.training.common.pretrained import prepare_for_inference
from ml.training.common.tokenization import TokenIds
from ml.training.generator.backbones import Backbone, PromptCompletion, create_backbone
from ml.training.generator.batch_size import DEFAULT_BATCH_SIZE
from ml.training.generator.inference import (
    NO_REPEAT_NGRAM_SIZE,
    decide_refusal,
    generate_completions,
    predict_answerability,
)
from ml.training.generator.model import Generator
from ml.training.generator.responses import Response, ResponseDecoder
from ml.training.generator.sentence_selection import build_selected_prompt
from ml.training.trainer.lora import copy_as_reference, prepare_for_training


class Rollout(NamedTuple):
    example: Example
    sequence: PromptCompletion
    response: Response


class Policy:
    """A generator in training, with a frozen reference to its initial weights."""

    def __init__(self, generator: Generator, settings: PolicySettings) -> None:
        self.generator, self.settings = generator, settings
        prepare_for_training(generator.model, settings)
        reference = create_backbone(copy_as_reference(generator.model), settings.precision)
        prepare_for_inference(reference.model, settings.precision)
        self.reference: Backbone | None = reference
        """None after training, which frees its memory."""
        self.refusal_decisions: dict[Example, bool | None] = {}
        self.selected_prompts: dict[Example, TokenIds] = {}

    def assign_refusal_decisions(self, examples: Sequence[Example]) -> None:
        """Record whether to refuse each example: by its label, else by the model's current score.

        Call this before training, since it also records the sentences that the head selects. The
        decision is None if there is no label and no gating.
        """
        for example in examples:
            label = example.ranking.answerable
            if label is not None or not self.generator.config.is_gated:
                self.refusal_decisions[example] = None if label is None else not label
            elif example not in self.refusal_decisions:
                question = isolate_ranking(example.question, example.ranking)
                prediction = predict_answerability(self.generator, question)[0].rankings[0]
                self.refusal_decisions[example] = decide_refusal(self.generator, prediction)
            self._select_sentences(example)

    def build_prompt(self, example: Example) -> TokenIds:
        """Return the example's prompt, with the sentences that the initial model selected."""
        return self.selected_prompts.get(example) or self.generator.prompt_builder.build_prompt(
            example.question, example.ranking
        )

    @torch.no_grad()
    def _select_sentences(self, example: Example) -> None:
        is_answered = (
            self.generator.config.selects_sentences and not self.refusal_decisions[example]
        )
        if is_answered and example not in self.selected_prompts:
            question = isolate_ranking(example.question, example.ranking)
            [features], _ = self.generator.encode_questions([question])
            self.selected_prompts[example] = build_selected_prompt(
                self.generator, question, question.rankings[0], features
            )

    @torch.no_grad()
    def compute_reference_log_probs(self, sequences: Sequence[PromptCompletion]) -> list[Tensor]:
        """Return each sequence's token log-probabilities under the reference model."""
        assert self.reference
        return self.reference.compute_log_probs(sequences)

    def sample_rollouts(
        self, examples: Sequence[Example], sample_count: int, include_greedy: bool = False
    ) -> list[list[Rollout]]:
        """Return `sample_count` rollouts per example, after the greedy one if `include_greedy`."""
        generator, was_training = self.generator, self.generator.model.training
        decisions, prompts, configs = [], [], []
        decoders = [ResponseDecoder(generator, example) for example in examples]
        for example, decoder in zip(examples, decoders, strict=True):
            should_refuse = self.refusal_decisions[example] if generator.config.is_gated else None
            config = decoder.build_config(should_refuse, self.settings.max_new_tokens)
            greedy = [config._replace(no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE)] * include_greedy
            decisions.append(should_refuse)
            prompts.append(self.build_prompt(example))
            configs.append(greedy + [config._replace(temperature=1)] * sample_count)
        # With activation checkpointing, a model in training mode has no key-value cache.
        generator.model.eval()
        batch_size = max(1, 2 * DEFAULT_BATCH_SIZE // (sample_count + include_greedy))
        completions = generate_completions(generator, prompts, configs, batch_size)
        generator.model.train(was_training)
        return [
            [
                Rollout(
                    example,
                    PromptCompletion(
                        prompts[index], completion, configs[index][0].get_forced_length(completion)
                    ),
                    decoders[index].decode_completion(completion, decisions[index]),
                )
                for completion in completions[index]
            ]
            for index, example in enumerate(examples)
        ]
