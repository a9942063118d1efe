"""The outputs of imported systems: their stored responses, with the project's current labels."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import batched
from typing import NamedTuple

from django.db.models import QuerySet

from annotation import models
from annotation.db.bulk import build_id_subquery
from annotation.judgments.labels import BATCH_SIZE, iter_labeled_questions
from annotation.models import Project, Response
from evaluation.report_data.outputs import Output
from ml.contracts.records import Question, Ranking

IMPORTED_STAGE = "imported"


class ImportedOutput(NamedTuple):
    system: str
    question: Question
    ranking: Ranking
    output: Output
    model_labelled: bool


def iter_imported_outputs(
    project: Project, responses: QuerySet[Response], judged_refusals: Mapping[int, bool]
) -> Iterator[ImportedOutput]:
    """Yield an output for each of `responses`, holding one batch of questions in memory."""
    system_names: dict[int | None, str] = dict(project.systems.values_list("pk", "name"))
    ids_by_question = defaultdict(list)
    for question_id, response_id in responses.values_list("ranking__question", "pk"):
        ids_by_question[question_id].append(response_id)
    for batch in batched(sorted(ids_by_question), BATCH_SIZE, strict=False):
        # Only ids filter a batch. Given the project too, SQLite would read all of it each time.
        ids = [response_id for question_id in batch for response_id in ids_by_question[question_id]]
        batch_responses = Response.objects.filter(pk__in=build_id_subquery(ids)).defer("extra")
        responses_by_ranking = defaultdict(list)
        for response in batch_responses.order_by("pk"):
            responses_by_ranking[response.ranking_id].append(response)
        questions = models.Question.objects.filter(pk__in=batch)
        for labeled in iter_labeled_questions(project, questions):
            for ranking in labeled.record.rankings:
                for response in responses_by_ranking[ranking.id]:
                    yield ImportedOutput(
                        system_names[response.system_id],
                        labeled.record,
                        ranking,
                        _build_output(response, judged_refusals.get(response.pk)),
                        labeled.model_labelled,
                    )


def _build_output(response: Response, judged_refusal: bool | None) -> Output:
    return Output(
        text=response.text,
        reported_refusal=response.refused,
        judged_refusal=judged_refusal,
        score=response.score,
        milliseconds=response.latency_ms,
        prompt_tokens=response.prompt_tokens,
        completion_tokens=response.completion_tokens,
        response_id=response.pk,
    )
