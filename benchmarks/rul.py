"""Every stage on SQuAD 2.0 and INSCIT, and Tables II, III, V and VII, made by `candor` commands.

DIRECTORY becomes a separate installation, and commands that finished in it are not run again.
After an interruption, delete the unfinished model on its page.
"""

from pathlib import Path

import click

from benchmarks.detector_tables import CALIBRATION_ONLY_OPTIONS
from benchmarks.installation import directory_argument, run_cached, run_candor
from benchmarks.model_outputs import import_rule_preferences, print_refusals
from benchmarks.public_data import (
    Row,
    data_option,
    read_question_rows,
)
from ml.contracts.stages import GENERATOR_STAGES

TEST_LIMIT = 200
SFT_COMMAND = "sft --base google/flan-t5-small --set max_length=384 --set validation_limit=120"
POLICY_OPTIONS = "--from sft-detector --set validation_limit=120 --set batch_size=4"
DETECTOR_MODELS = {"squad2-accurate": f"detector {CALIBRATION_ONLY_OPTIONS}"}
BASELINE_MODELS = {
    "zero-shot": f"{SFT_COMMAND} --set zero_shot=true",
    "squad-only": f"{SFT_COMMAND} --set lambda_cls=0 --set max_steps=19",
}
SFT_MODELS = {
    "sft": f"{SFT_COMMAND} --mix inscit --set drafts=true --set max_steps=150",
    "sft-detector": "sft --from sft --detector squad2-accurate --set epochs=0 --set lambda_cls=0",
}
SAMPLE_COUNTS = {"train": 300, "validation": 50, "test": 150}
PREFERENCE_MODELS = {
    "reward": "reward --set epochs=1 --set max_length=256",
    "dpo": f"dpo {POLICY_OPTIONS} --set epochs=1 --set learning_rate=1e-4",
    "rloo": f"rloo {POLICY_OPTIONS} --reward reward --set max_steps=39",
}
ACCURATE_MODELS = {
    "accurate": "sft --base google/flan-t5-base --detector squad2-accurate --set epochs=0 "
    "--set lambda_cls=0 --set detector_share=0.6 --set refusal_rate=0.9 --set validation_limit=600",
}
PARTS = "baselines", "loop", "accurate"


def train_and_evaluate(
    directory: Path, models: dict[str, str], test_limit: int = TEST_LIMIT
) -> None:
    for name, arguments in models.items():
        output = run_cached(
            directory, name, "train", *f"{arguments} --name {name} --project squad2 --wait".split()
        )
        click.echo(output)
        if arguments.split()[0] in GENERATOR_STAGES:
            command = f"evaluate {name} --project squad2 --limit {test_limit} --wait"
            run_cached(directory, f"evaluate-{name}", *command.split())


def run_full_loop(directory: Path, data_directory: Path, rows: list[Row]) -> None:
    inscit_path = str(data_directory / "inscit/questions.jsonl")
    run_cached(
        directory, "import-inscit", "import", "questions", inscit_path, "--project", "inscit"
    )
    train_and_evaluate(directory, DETECTOR_MODELS | SFT_MODELS)
    for split, count in SAMPLE_COUNTS.items():
        command = f"generate sft-detector --project squad2 --split {split} --limit {count}"
        run_cached(directory, f"generate-{split}", *command.split(), "--samples", "3", "--wait")
    import_rule_preferences(directory, "squad2", rows)
    train_and_evaluate(directory, PREFERENCE_MODELS)
    print_refusals(directory, "rloo", rows)


def evaluate_on_cast(directory: Path, data_directory: Path) -> None:
    """Print Table I. It needs only scores, so one token is generated per response."""
    project_option = "--project", "cast"
    run_cached(
        directory,
        "import-cast",
        "import",
        "questions",
        str(data_directory / "cast/questions.jsonl"),
        *project_option,
    )
    options = "--set", "max_new_tokens=1", "--set", "timed=0", "--wait"
    run_cached(directory, "evaluate-sft-on-cast", "evaluate", "sft", *project_option, *options)
    click.echo(run_candor(directory, "report", "detection", *project_option, "--format", "md"))


@click.command(help=__doc__)
@directory_argument
@data_option
@click.option("--part", "parts", multiple=True, type=click.Choice(PARTS), default=PARTS)
def main(directory: Path, data_directory: Path, parts: tuple[str, ...]) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    rows, source = (
        read_question_rows(data_directory, "squad2"),
        str(data_directory / "squad2/questions.jsonl"),
    )
    run_cached(directory, "import-squad2", "import", "questions", source, "--project", "squad2")
    if "baselines" in parts:
        train_and_evaluate(directory, BASELINE_MODELS)
    if "loop" in parts:
        run_full_loop(directory, data_directory, rows)
        evaluate_on_cast(directory, data_directory)
    if "accurate" in parts:
        train_and_evaluate(directory, DETECTOR_MODELS | ACCURATE_MODELS, len(rows))
        print_refusals(directory, "accurate", rows)
        command = f"evaluate squad2-accurate --project squad2 --limit {TEST_LIMIT} --wait"
        run_cached(directory, "evaluate-squad2-accurate", *command.split())
    for table in ("generation", "ablation", "by-type", "latency"):
        click.echo(run_candor(directory, "report", table, "--project", "squad2", "--format", "md"))


if __name__ == "__main__":
    main()
