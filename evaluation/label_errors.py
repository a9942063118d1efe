"""Suspected label errors: the detectors' most confident errors."""

from typing import Any

from django.db.models import F
lazy import pandas as pd

from annotation.models import Item, Passage, Project, Question
from evaluation.filters import RowFilter
from evaluation.reports.caching import compute_once
lazy from evaluation.report_data import ReportData, predictions
lazy from evaluation.tables.detection import find_confident_errors

Record = dict[str, Any]


def find_label_errors(project: Project) -> pd.DataFrame:
    """Return each question's most confident error, in descending order of confidence."""
    return compute_once(_compute_errors, project.pk)


def describe_label_errors(records: list[Record]) -> list[Record]:
    """Return the `records` whose `question["row"]` exists, each with its `text` and `queued`."""
    records = [record for record in records if record["question"]["row"]]
    questions = [record["question"]["row"] for record in records]
    passages = {(p.question_id, p.key): p for p in Passage.objects.filter(question__in=questions)}
    items = Item.objects.filter(queue__kind="answerability", question__in=questions)
    queued = set(items.filter(completed_count__lt=F("overlap")).values_list("question", flat=True))
    for record, question in zip(records, questions, strict=True):
        record["text"] = _get_error_text(record, question, passages)
        record["queued"] = question.pk in queued
    return records


def _compute_errors(project_id: int) -> pd.DataFrame:
    sheets = predictions.read_prediction_sheets(
        RowFilter(Project.objects.get(pk=project_id)), any_split=True, only_scored=True
    )
    return find_confident_errors(ReportData(sheets.__getitem__))


def _get_error_text(
    record: Record, question: Question, passages: dict[tuple[int, str], Passage]
) -> str:
    """Return the text of the misclassified sentence or passage, or of a ranking's passages."""
    key, number = record["item"], ""
    if record["level"] == "sentence":
        key, _, number = key.rpartition(" #")
    keys = key.split(", ") if record["level"] == "ranking" else [key]
    matches = [
        passages[question.pk, passage_key]
        for passage_key in keys
        if (question.pk, passage_key) in passages
    ]
    if matches and number:
        start, end = matches[0].sentences[int(number) - 1]
        return matches[0].text[start:end]
    return " … ".join(passage.text for passage in matches)
