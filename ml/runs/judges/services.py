"""Starting a judge's job, and storing its judgments."""

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from random import Random
from typing import Any

import msgspec
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError

from annotation import snapshots
from annotation.judgments.registry import get_kind
from annotation.models import Item, Project, Queue
from annotation.projects.services import require_unarchived
from annotation.queues import model_judgments
from annotation.queues.model_judgments import Judge, ModelJudgment
from annotation.queues.pairing import create_missing_pairs
from annotation.queues.sampling import Selection
from annotation.queues.services import get_current_guidelines
from ml.endpoints.calls import CallEstimate, build_limit_error
from ml.endpoints.models import Endpoint
from ml.runs import model_registry
from ml.runs import services as run_services
from ml.runs.endpoint_registry import find_endpoint
from ml.runs.errors import ArgumentError
from ml.runs.judges import endpoint, trained
from ml.runs.judges.prompts import PROMPTS_BY_KIND
from ml.runs.models import Predictor, Run

PROMPT_VERSION_LENGTH = 12


def get_judge_stages(kind: str) -> tuple[str, ...]:
    """Return the stages of the predictors that can judge `kind`."""
    trained_stage = trained.STAGES_BY_KIND.get(kind)
    return (Endpoint.stage, trained_stage) if trained_stage else (Endpoint.stage,)


def start_judge(
    project: Project,
    name: str,
    *,
    kind: str = "",
    queue: Queue | None = None,
    all_items: bool = False,
    limit: int | None = None,
    settings: Mapping[str, Any] = {},
    user: User | None = None,
    confirmed_estimate: str | None = None,
) -> Run:
    """Start and return a run in which the endpoint or model `name` judges items that it has not.

    It follows the guidelines and criteria of `queue`, by default the newest queue of `kind`. It
    judges the project's items if `all_items` is set or `queue` is None, and else the queue's;
    `limit` takes a uniform random sample. Raises ValidationError if there is no item or the
    predictor cannot judge the kind, and as `start_prediction_run` does.
    """
    require_unarchived(project)
    all_items, queue = all_items or queue is None, _select_queue(project, kind, queue)
    predictor, stages = model_registry.find_predictor(name), get_judge_stages(queue.kind)
    if predictor.stage not in stages:
        raise ArgumentError(
            "from",
            f'"{name}" is {run_services.describe_stage(predictor.stage)}, and a judge of the kind '
            f"{queue.kind} is {' or '.join(map(run_services.describe_stage, stages))}.",
        )
    question_by_subject = _list_subjects(queue, all_items)
    if isinstance(predictor, Endpoint):
        with run_services.convert_stage_errors():
            endpoint_settings = endpoint.JUDGE_STAGE.parse_settings(settings)
        judge = _build_endpoint_judge(predictor, queue, endpoint_settings.temperature)
    else:
        judge = Judge(name, queue.kind, _compute_version(name, str(predictor.job.created)))
    subject_ids, notes = _sample_subjects(queue, predictor, judge, question_by_subject, limit)
    sample = {subject_id: question_by_subject[subject_id] for subject_id in subject_ids}

    def create_snapshot(directory: str) -> snapshots.Snapshot:
        records: Iterable[msgspec.Struct]
        if isinstance(predictor, Endpoint):
            # Checked before the prompts are built, which takes several queries for each item.
            calls_per_item = 2 if queue.kind == "preference" else 1
            if len(sample) * calls_per_item > endpoint_settings.max_calls:
                raise build_limit_error(endpoint_settings.max_calls)
            records = endpoint.iter_judge_items(queue, sample)
        else:
            records = trained.iter_input_questions(project, queue.kind, sample)
        data = snapshots.store_snapshot(records, directory).data
        return snapshots.Snapshot(data, len(set(sample.values())), notes)

    return run_services.start_prediction_run(
        Run.Purpose.JUDGE,
        f"Judge {queue.kind} items with {name}",
        predictor,
        project,
        create_snapshot,
        settings=settings,
        user=user,
        confirmed_estimate=confirmed_estimate,
        estimate_calls=partial(endpoint.estimate_judge_stage, judge),
        queue=queue if queue.pk else None,
        judge_data=msgspec.to_builtins(judge),
        restart_values={"limit": limit, "items": "project" if all_items else "queue"},
    )


def estimate_judge(project: Project, name: str, **options: Any) -> CallEstimate:
    """Return the calls that `start_judge` would make to the endpoint `name`, and start nothing."""
    return run_services.estimate_run(
        partial(start_judge, project, find_endpoint(name).name, **options)
    )


def iter_judgments(run: Run) -> Iterator[ModelJudgment]:
    """Yield the judgments in the predictions of a judge's run."""
    if run.spec.models:
        return trained.iter_trained_judgments(run)
    return snapshots.read_lines(run.predictions, ModelJudgment)


def store_judgments(run: Run) -> None:
    """Store the judgments in the run's predictions. Repeating it adds nothing.

    Call it before the job's final transaction, so that annotators are not blocked meanwhile.
    """
    judgments = list(iter_judgments(run))
    model_judgments.store_model_judgments(run.project, run.judge, judgments)
    name = model_judgments.find_annotator_name(run.project, run.judge)
    judged_ids = set(model_judgments.get_judged_subject_ids(run.project, name, run.judge.kind))
    run.stored_counts = {"judged": sum(row.subject in judged_ids for row in judgments)}
    if judgments:
        note = f'The judgments are stored under the annotator "{name}".'
        run.result_data["notes"] = [note, *run.outcome.notes]


def _select_queue(project: Project, kind: str, queue: Queue | None) -> Queue:
    """Return the queue whose guidelines and criteria apply. It is unsaved if there is none."""
    if queue is None and not kind:
        raise ValidationError("Name the kind of work or a queue.")
    if queue and kind not in ("", queue.kind):
        raise ValidationError(f'The kind of the queue "{queue}" is {queue.kind}, not {kind}.')
    if queue := queue or project.queues.filter(kind=kind).order_by("pk").last():
        return queue
    keys = project.criteria.order_by("pk").values_list("key", flat=True)
    criteria = list(keys) or get_kind(kind).get_default_criteria(project)
    return Queue(project=project, kind=kind, criteria=criteria)


def _list_subjects(queue: Queue, all_items: bool) -> dict[int, int]:
    """Return the question id of each subject. Raises ValidationError if there is none."""
    project, kind = queue.project, get_kind(queue.kind)
    if all_items:
        questions = project.questions.filter(withdrawn=False)
        if queue.kind == "preference":
            create_missing_pairs(project, Selection(), complete=False, questions=questions)
        candidates = kind.iter_candidates(project, questions, ())
        question_by_subject = {candidate.subject: candidate.question for candidate in candidates}
    else:
        items = queue.items.exclude(role=Item.Role.WITHDRAWN)
        question_by_subject = dict(items.values_list("subject", "question"))
    if not question_by_subject:
        hint = kind.empty_hint if all_items else f'Add items to "{queue}" first.'
        raise ValidationError(f"There is no {queue.kind} item to judge. {hint}")
    return question_by_subject


def _sample_subjects(
    queue: Queue, predictor: Predictor, judge: Judge, subject_ids: Iterable[int], limit: int | None
) -> tuple[list[int], list[str]]:
    """Return at most `limit` subjects that `judge` may still judge, and notes on the choice."""
    project, notes, remaining_ids = queue.project, [], sorted(subject_ids)
    # The order is the same for every judge, so judges with the same limit can be compared.
    Random("judge").shuffle(remaining_ids)
    name = model_judgments.find_annotator_name(project, judge)
    excluded_ids_by_reason = {
        f'"{name}" has judged them': set(
            model_judgments.get_judged_subject_ids(project, name, judge.kind)
        )
    }
    if not isinstance(predictor, Endpoint):
        reason = "the model was trained on their labels, so it would only repeat them"
        excluded_ids_by_reason[reason] = trained.get_training_subject_ids(predictor, project)
    elif queue.pk:
        notes.append(f'It follows the guidelines and criteria of the queue "{queue}".')
    for reason, excluded_ids in excluded_ids_by_reason.items():
        if excluded_count := len(excluded_ids.intersection(remaining_ids)):
            notes.append(f"Items left out because {reason}: {excluded_count:,}.")
            remaining_ids = [pk for pk in remaining_ids if pk not in excluded_ids]
    if name != judge.model_name:
        notes.append(
            f'The annotator "{judge.model_name}" has judgments that did not come from this '
            f'prompt, so this judge is "{name}".'
        )
    return remaining_ids[:limit], notes


def _build_endpoint_judge(predictor: Endpoint, queue: Queue, temperature: float | None) -> Judge:
    guidelines = get_current_guidelines(queue) if queue.pk else ""
    instructions = PROMPTS_BY_KIND[queue.kind].build_instructions(queue, guidelines)
    version = _compute_version(predictor.system_identity, instructions, temperature)
    return Judge(predictor.name, queue.kind, version, instructions, queue.guidelines_version)


def _compute_version(*definition: object) -> str:
    return sha256(json.dumps(definition).encode()).hexdigest()[:PROMPT_VERSION_LENGTH]
