"""Uses of a benchmark model's responses: model-labelled preferences, and sampled refusals."""

import json
import random
import sqlite3
from collections import defaultdict
from contextlib import closing
from itertools import combinations
from pathlib import Path

import click

from benchmarks.installation import run_cached, run_candor
from benchmarks.public_data import Row, parse_squad_question, write_json_lines
from ml.text.refusal_templates import build_template_refusal
from ml.text.token_f1 import compute_best_f1

TIE_MARGIN = 0.05


def import_rule_preferences(directory: Path, project: str, rows: list[Row]) -> None:
    """Import model-labelled preferences: of two samples, the one with the higher F1 wins.

    The reference is the question's answers or, if it has none, its template refusal.
    """
    samples_by_question = defaultdict(list)
    exported = run_candor(
        directory, "export", "responses", "--project", project, "--format", "jsonl"
    )
    for response in map(json.loads, exported.rstrip("\n").split("\n")):
        samples_by_question[response["question_id"]].append(response)
    preferences = []
    for row in rows:
        for first, second in combinations(samples_by_question[row["id"]], 2):
            question = parse_squad_question(row)
            references = row.get("answers") or [
                build_template_refusal(question, question.rankings[0]).text
            ]
            margin = compute_best_f1(first["response"], references)
            margin -= compute_best_f1(second["response"], references)
            preferences.append(
                {
                    "question_id": row["id"],
                    "context": first["context"],
                    "system_a": first["system"],
                    "response_a": first["response"],
                    "system_b": second["system"],
                    "response_b": second["response"],
                    "winner": "tie" if abs(margin) < TIE_MARGIN else "ab"[margin < 0],
                    "annotator": "f1-rule",
                    "origin": "model",
                }
            )
    path = str(write_json_lines(directory / "preferences.jsonl", preferences))
    run_cached(directory, "import-preferences", "import", "preferences", path, "--project", project)
    # The project's settings page has this option, and the command line does not.
    with closing(sqlite3.connect(directory / "home/candor.sqlite3")) as database, database:
        database.execute("UPDATE annotation_project SET use_model_judgments = 1")


def print_refusals(directory: Path, name: str, rows: list[Row]) -> None:
    """Print the model's first ten refusals of randomly drawn unanswerable test questions."""
    unanswerable = [row for row in rows if row["split"] == "test" and not row.get("answers")]
    sample = random.Random(0).sample(unanswerable, 20)
    sample_path = write_json_lines(directory / "asked.jsonl", sample)
    output = run_cached(directory, f"ask-{name}", "ask", name, str(sample_path))
    refusals = [
        (row["question"], prediction["response"])
        for row, prediction in zip(sample, map(json.loads, output.splitlines()), strict=True)
        if not prediction["answerable"]
    ]
    click.echo(f"{name} refuses {len(refusals)} of {len(sample)}.\n")
    for question, text in refusals[:10]:
        click.echo(f"| {question} | {text} |")
