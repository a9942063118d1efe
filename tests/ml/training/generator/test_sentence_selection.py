import pytest
import torch
from msgspec import structs

from ml.contracts.errors import StageError
from ml.contracts.stages import STAGES
from ml.training.generator import GenerationOptions, Generator, generate_predictions, inference
from ml.training.generator.sentence_selection import (
    MIN_RANKING_COUNT,
    build_marked_prompt,
    keep_sentences,
    select_by_expected_f1,
    should_select_sentences,
)
from tests.ml.training.stage_runs import run_from_model, run_stage
from tests.ml.training.toy_data import (
    ANSWERS,
    REFUSAL,
    build_passage,
    build_questions,
    build_split,
)


@pytest.mark.parametrize(
    ("probabilities", "lengths", "expected"),
    [
        ([0.1, 0.9, 0.8], [10, 10, 10], [False, True, True]),
        ([0.2, 0.9, 0.1], [10, 10, 10], [False, True, False]),
        ([0.3, 0.3, 0.3], [10, 20, 30], [True, True, True]),
        ([0.0, 0.0], [10, 10], [True, False]),
    ],
)
def test_the_number_of_sentences_follows_the_confidence(probabilities, lengths, expected):
    mask = select_by_expected_f1(torch.tensor(probabilities), torch.tensor(lengths))

    assert mask.tolist() == expected


def test_kept_sentences_have_their_own_spans_and_the_title():
    passage = build_passage("p", ["river stone.", "gold é.", "cloud.", "gold."], "Mill")

    kept = keep_sentences(passage, passage.labels)

    assert kept.titled_text == "Mill\ngold é. gold."
    assert [kept.text[start:end] for start, end in kept.sentences] == ["gold é.", "gold."]


@pytest.mark.parametrize(
    ("answer", "count", "expected"),
    [("gold gold", MIN_RANKING_COUNT, True), ("gold gold", 20, False), ("1902", 300, False)],
)
def test_selection_is_the_default_for_many_answers_that_restate_evidence(answer, count, expected):
    questions = build_split(2 * count)
    for question in questions[::2]:
        question.rankings[0].answers = [answer]

    assert should_select_sentences(questions) is expected


def test_selection_needs_a_trained_head():
    with pytest.raises(StageError, match="select_sentences"):
        STAGES["sft"].parse_settings({"select_sentences": True, "lambda_cls": 0})


@pytest.fixture(scope="module")
def selecting_run(tmp_path_factory, base_models):
    settings = {"select_sentences": True, "max_steps": 80, "learning_rate": 1e-2}
    directory = tmp_path_factory.mktemp("selecting")
    return run_stage("sft", directory, build_questions(), base_models["decoder"], **settings)


@pytest.mark.slow
def test_answers_are_generated_from_the_selected_sentences(selecting_run, monkeypatch):
    generator, questions = Generator.load(selecting_run.model_directory, "float32"), build_split()
    generate_completions, answered_prompts = inference.generate_completions, []

    def record_prompts(generator, prompts, configs, *args, **kwargs):
        answered_prompts.extend(prompt for prompt, row in zip(prompts, configs, strict=True) if row)
        return generate_completions(generator, prompts, configs, *args, **kwargs)

    monkeypatch.setattr(inference, "generate_completions", record_prompts)
    unlabelled = [
        structs.replace(question, passages=[structs.replace(question.passages[0], labels=None)])
        for question in questions
    ]

    predictions = generate_predictions(generator, unlabelled, GenerationOptions(8))

    responses = [variants[0].rankings[0].responses[0] for variants in predictions]
    assert set(responses[::2]) <= set(ANSWERS) and set(responses[1::2]) == {REFUSAL.text}
    assert answered_prompts == [
        build_marked_prompt(generator, question, question.rankings[0])
        for question in questions[::2]
    ]


@pytest.mark.slow
def test_a_refused_ranking_streams_its_refusal_and_still_gets_a_forced_answer(selecting_run):
    generator, [question] = Generator.load(selecting_run.model_directory, "float32"), build_split(1)
    generator.config.target_rate_threshold, streamed = 1.1, []
    options = GenerationOptions(8, on_step=lambda decoder, tokens: streamed.append(tokens))

    [ranking] = next(generate_predictions(generator, [question], options))[0].rankings

    assert ranking.refused and ranking.answer in ANSWERS
    assert {tokens[0] for tokens in streamed} == {generator.refusal_token}


@pytest.mark.slow
def test_a_policy_keeps_selecting_sentences(tmp_path, selecting_run):
    run = run_from_model(
        "dpo", tmp_path, build_questions(), selecting_run, max_steps=2, max_new_tokens=8
    )

    assert Generator.load(run.model_directory).config.selects_sentences
    assert run.outcome.metrics["validation/f1"] == 1
