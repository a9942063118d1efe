"""From the CLAP NQ file to a joint model, a DPO policy and their tables, by `candor` commands.

DIRECTORY becomes a separate installation, and commands that finished in it are not run again.
After an interruption, delete the unfinished model on its page.
"""

from pathlib import Path

import click

from benchmarks.installation import directory_argument, run_cached, run_candor
from benchmarks.model_outputs import import_rule_preferences, print_refusals
from benchmarks.public_data import data_option, read_question_rows

PROJECT_OPTION = "--project", "clapnq"


@click.command(help=__doc__)
@directory_argument
@data_option
@click.option("--base", default="google/flan-t5-small", show_default=True)
@click.option("--epochs", default=1.0, show_default=True, help="Of SFT.")
@click.option("--samples", "sample_count", default=400, help="Questions that get preferences.")
@click.option("--test-limit", default=1000, help="Test questions to evaluate on.")
def main(
    directory: Path,
    data_directory: Path,
    base: str,
    epochs: float,
    sample_count: int,
    test_limit: int,
) -> None:
    def run_job(cache_key: str, command: str, *arguments: str) -> None:
        options = *arguments, *PROJECT_OPTION, "--wait"
        click.echo(run_cached(directory, cache_key, *command.split(), *options))

    directory.mkdir(parents=True, exist_ok=True)
    rows = read_question_rows(data_directory, "clapnq")
    source = str(data_directory / "clapnq/questions.jsonl")
    run_cached(directory, "import-clapnq", "import", "questions", source, *PROJECT_OPTION)
    run_job("sft", f"train sft --name sft --set epochs={epochs}", "--base", base)
    run_job("evaluate-sft", f"evaluate sft --limit {test_limit} --set timed=5")
    print_refusals(directory, "sft", rows)
    for split, count in (("train", sample_count), ("validation", sample_count // 4)):
        run_job(f"generate-{split}", f"generate sft --split {split} --limit {count} --samples 3")
    import_rule_preferences(directory, "clapnq", rows)
    run_job("dpo", "train dpo --name dpo --from sft --set epochs=1")
    run_job("evaluate-dpo", f"evaluate dpo --limit {test_limit} --set timed=5")
    for table in ("detection", "generation", "ablation", "latency"):
        click.echo(run_candor(directory, "report", table, *PROJECT_OPTION, "--format", "md"))


if __name__ == "__main__":
    main()
