"""The served generator against transformers' batched `generate`, on the same prompts."""

from functools import partial
from itertools import batched
from typing import Any

from benchmarks.timing import measure_seconds
from ml.contracts.records import Question
from ml.serving.predictors import GeneratorPredictor, Query
from ml.training.common.batching import build_attention_mask, pad_rows
from ml.training.common.device import use_precision
from ml.training.common.pretrained import prepare_for_inference
from ml.training.generator import Generator
from ml.training.generator.inference import NO_REPEAT_NGRAM_SIZE

BATCH_SIZES = (1, 4, 8, 16, 32)


def compare_generation(source: str, questions: list[Question]) -> dict[str, Any]:
    """Return each side's seconds and generated tokens, both decoding greedily.

    The baseline gets token ids that are sorted by length. Candor's time includes tokenization,
    answerability scores, and the checks of each response. Passages that a prompt truncates are
    left out, because Candor would also score the remainder.
    """
    generator = Generator.load(source)
    model = prepare_for_inference(generator.model, "auto")
    predictor = GeneratorPredictor(generator)
    build_windows = generator.prompt_builder.build_windows
    questions = [row for row in questions if len(build_windows(row)[0]) == 1]
    prompts = [generator.prompt_builder.build_prompt(row, row.rankings[0]) for row in questions]
    prompts.sort(key=len)
    side = "right" if model.config.is_encoder_decoder else "left"
    token_counts = {}

    def run_baseline(batch_size: int, limit: int | None = None) -> None:
        token_counts["generate"] = 0
        for batch in batched(prompts[:limit], batch_size):
            input_ids = pad_rows(batch, side=side)
            with use_precision():
                output = model.generate(
                    input_ids=input_ids,
                    attention_mask=build_attention_mask(batch, side),
                    do_sample=False,
                    max_new_tokens=generator.config.max_new_tokens,
                    no_repeat_ngram_size=NO_REPEAT_NGRAM_SIZE,
                    eos_token_id=list(generator.stop_tokens),
                )
            for row in output[:, 1 if side == "right" else input_ids.shape[1] :].tolist():
                ends = (end for end, token in enumerate(row, 1) if token in generator.stop_tokens)
                token_counts["generate"] += next(ends, len(row))

    def run_candor(limit: int | None = None) -> None:
        queries = list(map(Query, questions[:limit]))
        for batch in batched(queries, predictor.batch_size):
            predictor.answer_queries(batch)
        token_counts["candor"] = sum(query.completion_token_count for query in queries)

    run_baseline(2, limit=2)
    run_candor(limit=2)
    sizes = [size for size in BATCH_SIZES if size <= len(questions)]
    baseline_seconds = {size: measure_seconds(partial(run_baseline, size)) for size in sizes}
    candor_seconds = measure_seconds(run_candor)
    return {
        "speedup": round(min(baseline_seconds.values()) / candor_seconds, 2),
        "candor_seconds": round(candor_seconds, 2),
        "generate_seconds": {size: round(value, 2) for size, value in baseline_seconds.items()},
        "tokens": token_counts,
        "questions": len(questions),
    }
