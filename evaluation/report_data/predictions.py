"""Sheets of systems' outputs.

Predictions have the labels of their snapshot, and imported responses the current labels.
"""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

from annotation import models
from annotation.db.bulk import build_id_subquery
from evaluation.filters import RowFilter
from evaluation.imported_systems import get_imported_responses
from evaluation.refusal_decisions import get_judged_refusals
from evaluation.report_data import Sheet, baselines
from evaluation.report_data.imported import IMPORTED_STAGE, iter_imported_outputs
from evaluation.report_data.outputs import (
    OUTPUT_COLUMNS,
    Output,
    build_output_row,
    build_ranking_score_row,
)
from evaluation.report_data.source import describe_ignored_conditions
from evaluation.text import format_list
from ml.contracts.records import Question, Ranking
from ml.contracts.results import CallSummary, Prediction, RankingPrediction
from ml.runs.evaluations import Evaluation, get_latest_evaluations

SheetRow = dict[str, Any]
# Each sheet also has `system`, `variant` and `question`. Yes and no are 1 and 0; unknown is NaN.
COLUMNS: dict[str, dict[str, type]] = {
    "scores": {
        **{"level": str, "item": str, "type": str},
        **{"label": float, "score": float, "decision": float},
    },
    "outputs": OUTPUT_COLUMNS,
    "baselines": OUTPUT_COLUMNS,
    "rewards": {
        **{"pair": int, "answerable": float, "chosen": float, "rejected": float},
        **{"chosen_length": float, "rejected_length": float},
    },
}


def read_prediction_sheets(
    row_filter: RowFilter, any_split: bool = False, only_scored: bool = False
) -> dict[str, Sheet]:
    """Return the sheets by name.

    Unless the filter or `any_split` selects splits, evaluations are of the test split. Imported
    systems were not trained on the project, so they are scored on every split, except beside a
    test evaluation, with which they then share their questions. `only_scored` leaves out the
    imported responses whose score is no probability.
    """
    project = row_filter.project
    latest_evaluations = get_latest_evaluations(project)
    is_default_split = not (any_split or row_filter.get_conditions("split"))
    system_evaluations = [
        evaluation
        for evaluation in latest_evaluations
        if row_filter.accepts("system", evaluation.system)
    ]
    evaluations = [
        evaluation
        for evaluation in system_evaluations
        if row_filter.accepts("split", evaluation.split)
        and (not is_default_split or evaluation.split == "test")
    ]
    responses = row_filter.apply(get_imported_responses(project))
    if only_scored:
        responses = responses.filter(score__range=(0, 1))
    imported_systems = set(responses.values_list("system__name", flat=True).distinct())
    if is_default_split and any(evaluation.split == "test" for evaluation in latest_evaluations):
        responses = responses.filter(ranking__question__split="test")

    builder = _SheetBuilder(row_filter)
    for evaluation, question, prediction, rankings in _iter_predictions(row_filter, evaluations):
        builder.add_prediction(evaluation, question, prediction, rankings)
    is_model_labelled: dict[tuple[str, str], bool] = {}
    for imported in iter_imported_outputs(project, responses, builder.judged_refusals):
        builder.add_output(imported.system, imported.question, imported.ranking, imported.output)
        key = imported.system, imported.question.split
        is_model_labelled[key] = is_model_labelled.get(key, False) or imported.model_labelled
    descriptions = [
        *map(_describe_evaluation, evaluations),
        *(_describe_imported(*key, flag) for key, flag in sorted(is_model_labelled.items())),
    ]

    applied = {str(condition) for condition in row_filter.get_conditions("system")}
    filtered_model = models.Ranking if evaluations else models.Response
    ignored = [
        text for text in row_filter.get_ignored_conditions(filtered_model) if text not in applied
    ]
    notes = describe_ignored_conditions(ignored, "predictions") if descriptions else []
    if omitted_systems := sorted(
        imported_systems.union(evaluation.system for evaluation in system_evaluations)
        - {description["system"] for description in descriptions}
    ):
        notes.append(
            f"Evaluated only on another split, so filter by split: {format_list(omitted_systems)}."
        )
    return {"models": Sheet(pd.DataFrame(descriptions), notes)} | builder.build_sheets()


class _SheetBuilder:
    """Accumulates the rows of the sheets in `COLUMNS`."""

    def __init__(self, row_filter: RowFilter) -> None:
        self.row_filter = row_filter
        self.judged_refusals = get_judged_refusals(row_filter.project)
        judged_responses = models.Response.objects.filter(
            pk__in=build_id_subquery(list(self.judged_refusals))
        ).exclude(system__identity="")
        # A prediction has no response id, so it matches a stored response by its content.
        self.judged_refusals_by_content = {
            (system, ranking_id, text): self.judged_refusals[pk]
            for pk, system, ranking_id, text in judged_responses.values_list(
                "pk", "system__name", "ranking_id", "text"
            )
        }
        self.rows_by_sheet: dict[str, list[SheetRow]] = {name: [] for name in COLUMNS}
        self.baseline_ranking_ids: set[int] = set()

    def add_prediction(
        self,
        evaluation: Evaluation,
        question: Question,
        prediction: Prediction,
        rankings: list[tuple[Ranking, RankingPrediction]],
    ) -> None:
        system, variant = evaluation.system, prediction.variant
        thresholds = evaluation.thresholds.get(variant, {})
        for row in _iter_passage_scores(question, prediction, thresholds):
            self._add_row("scores", system, question, row, variant)
        for ranking, predicted in rankings:
            refused = predicted.refused
            if refused is None and predicted.score is not None:
                refused = predicted.score < thresholds.get("ranking", 0.5)
            if refused is not None and (variant or not predicted.responses):
                self._add_ranking_score(
                    system, question, ranking, predicted.score, refused, variant
                )
            if variant:
                continue
            output = _build_output(predicted)
            output.judged_refusal = self.judged_refusals_by_content.get(
                (system, ranking.id, output.text or "")
            )
            self.add_output(system, question, ranking, output)
            for row in _iter_reward_rows(ranking, predicted):
                self._add_row("rewards", system, question, row)
            if evaluation.stage == "detector" and refused is not None:
                quotation = baselines.quote_best_sentences(question, ranking, prediction)
                output = Output(quotation, refused, forced_answer=quotation, score=predicted.score)
                row = build_output_row(ranking, output)
                self._add_row("baselines", system + baselines.QUOTING_SUFFIX, question, row)
                self._add_constant_baselines(question, ranking)

    def add_output(self, system: str, question: Question, ranking: Ranking, output: Output) -> None:
        row = build_output_row(ranking, output)
        self._add_row("outputs", system, question, row)
        if "refused" in row:
            self._add_ranking_score(system, question, ranking, output.score, row["refused"])
            self._add_constant_baselines(question, ranking)

    def build_sheets(self) -> dict[str, Sheet]:
        sheets = {}
        for name, columns in COLUMNS.items():
            types = {"system": str, "variant": str, "question": str, **columns}
            frame = pd.DataFrame(self.rows_by_sheet[name], columns=list(types))
            sheets[name] = Sheet(frame.astype(types))
        return sheets

    def _add_row(
        self, sheet_name: str, system: str, question: Question, row: SheetRow, variant: str = ""
    ) -> None:
        keys = {"system": system, "variant": variant, "question": question.id}
        self.rows_by_sheet[sheet_name].append(keys | row)

    def _add_ranking_score(
        self,
        system: str,
        question: Question,
        ranking: Ranking,
        score: float | None,
        refused: bool,
        variant: str = "",
    ) -> None:
        if ranking.answerable is not None:
            row = build_ranking_score_row(question, ranking, score, refused)
            self._add_row("scores", system, question, row, variant)

    def _add_constant_baselines(self, question: Question, ranking: Ranking) -> None:
        if ranking.answerable is not None and ranking.id not in self.baseline_ranking_ids:
            self.baseline_ranking_ids.add(ranking.id)
            for name, output in baselines.iter_constant_outputs(question, ranking):
                self._add_row("baselines", name, question, build_output_row(ranking, output))


def _iter_predictions(
    row_filter: RowFilter, evaluations: list[Evaluation]
) -> Iterator[tuple[Evaluation, Question, Prediction, list[tuple[Ranking, RankingPrediction]]]]:
    selected_ids = None
    if evaluations and row_filter.texts:
        ranking_rows = models.Ranking.objects.filter(question__project=row_filter.project)
        selected_ids = set(row_filter.apply(ranking_rows).values_list("pk", flat=True))
    for evaluation in evaluations:
        questions = {question.id: question for question in evaluation.questions()}
        for prediction in evaluation.predictions():
            question = questions[prediction.id]
            ranking_by_id = {
                r.id: r for r in question.rankings if selected_ids is None or r.id in selected_ids
            }
            if ranking_by_id:
                pairs = [
                    (ranking_by_id[p.id], p) for p in prediction.rankings if p.id in ranking_by_id
                ]
                yield evaluation, question, prediction, pairs


def _describe_evaluation(evaluation: Evaluation) -> SheetRow:
    return {
        "system": evaluation.system,
        "stage": evaluation.stage,
        "split": evaluation.split,
        "model_labelled": evaluation.model_labelled,
        "snapshot": evaluation.snapshot.sha256,
        "model_url": evaluation.model_url,
        "job_url": evaluation.job_url,
        "base": evaluation.base,
        "settings": json.dumps(evaluation.settings, sort_keys=True),
    }


def _describe_imported(system: str, split: str, model_labelled: bool) -> SheetRow:
    return {
        "system": system,
        "stage": IMPORTED_STAGE,
        "split": split,
        "model_labelled": model_labelled,
        **dict.fromkeys(["snapshot", "model_url", "job_url", "base"], ""),
        "settings": "{}",
    }


def _iter_passage_scores(
    question: Question, prediction: Prediction, thresholds: dict[str, float]
) -> Iterator[SheetRow]:
    def build_row(level: str, item: str, label: bool, score: float) -> SheetRow:
        values = level, item, "", label, score, score >= thresholds.get(level, 0.5)
        return dict(zip(COLUMNS["scores"], values, strict=True))

    passages = {passage.id: passage for passage in question.passages}
    for predicted in prediction.passages:
        passage = passages[predicted.id]
        if passage.answerable is not None:
            yield build_row("passage", predicted.id, passage.answerable, predicted.score)
        for index, (label, score) in enumerate(
            zip(passage.labels or [], predicted.sentences, strict=False)
        ):
            if label is not None:
                yield build_row("sentence", f"{predicted.id} #{index + 1}", label, score)


def _build_output(predicted: RankingPrediction) -> Output:
    call = predicted.calls[0] if predicted.calls else CallSummary("ok")
    return Output(
        text=predicted.responses[0] if predicted.responses else None,
        reported_refusal=predicted.refused,
        forced_answer=predicted.answer,
        score=predicted.score,
        milliseconds=predicted.milliseconds,
        prompt_tokens=call.prompt_tokens,
        completion_tokens=call.completion_tokens,
        failure="" if call.status == "ok" else call.status,
    )


def _iter_reward_rows(ranking: Ranking, predicted: RankingPrediction) -> Iterator[SheetRow]:
    for pair in ranking.preferences:
        if not pair.tie and pair.id in predicted.rewards:
            lengths = len(pair.chosen), len(pair.rejected)
            values = pair.id, ranking.answerable, *predicted.rewards[pair.id], *lengths
            yield dict(zip(COLUMNS["rewards"], values, strict=True))
