"""Adds items to a queue: inline, or in a job where that would delay an HTTP response."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import batched
from random import Random
from typing import Any

import msgspec
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.http import Http404

from annotation.corpus.search import find_questions
from annotation.db.write_throttle import WriteThrottle
from annotation.judgments.registry import Candidate, get_kind
from annotation.models import Passage, Project, Question, Queue, Response
from annotation.projects.services import require_unarchived
from annotation.queues import slots
from annotation.queues.best_arm.state import (
    BestArmConfig,
    build_best_arm_state,
    find_compared_systems,
)
from annotation.queues.locks import lock_queue
from annotation.queues.pairing import create_missing_pairs
from annotation.queues.sampling import Selection, sample_candidates
from jobs.execution import JobContext
from jobs.models import Job
from jobs.services import discard_job, enqueue_job

BATCH_SIZE, MAX_INLINE_ROWS = 1000, 20_000


def select_candidates(
    project: Project,
    kind: str,
    selection: Selection,
    all_pairs: bool,
    existing_subjects: Iterable[int] = (),
) -> list[Candidate]:
    """Return the sample for `selection`, after creating any pairs that a preference queue needs."""
    if kind != "preference":
        return sample_candidates(project, kind, selection, existing_subjects)
    create_pairs = partial(create_missing_pairs, project, selection, all_pairs)
    return sample_candidates(project, kind, selection, existing_subjects, create_pairs)


def require_candidates(candidates: list[Candidate], kind: str, selection: Selection) -> None:
    """Raise ValidationError, with a hint, if `candidates` is empty."""
    if not candidates:
        is_filtered = selection.split or selection.systems or selection.search or selection.only_new
        hint = "Widen the selection." if is_filtered else get_kind(kind).empty_hint
        raise ValidationError(f"There is nothing for a queue of kind {kind}. {hint}")


def populate_queue(
    queue: Queue,
    candidates: list[Candidate],
    report_progress: Callable[[int], None] = lambda stored_count: None,
) -> int:
    """Add `candidates` in short transactions, refresh `queue`, and return how many were added.

    A candidate that has been withdrawn or undone since it was chosen is left out.
    """
    added_count, short_transaction = 0, WriteThrottle()
    if queue.best_arm_state:
        # The confidence sequences assume exchangeable items, which a stratified order is not.
        Random(queue.pk).shuffle(candidates)
    for index, batch in enumerate(batched(candidates, BATCH_SIZE, strict=False)):
        report_progress(index * BATCH_SIZE)
        with short_transaction():
            locked_queue = lock_queue(queue.pk)
            require_unarchived(locked_queue.project)
            added_count += slots.enqueue_candidates(
                locked_queue, _filter_available(queue.kind, batch)
            )
            queue.refresh_from_db()
    return added_count


def _filter_available(kind: str, candidates: Sequence[Candidate]) -> list[Candidate]:
    subjects = get_kind(kind).subject_model.objects.filter(
        pk__in=[candidate.subject for candidate in candidates]
    )
    questions = Question.objects.filter(
        pk__in=[candidate.question for candidate in candidates], withdrawn=False
    )
    subject_ids = set(subjects.values_list("pk", flat=True))
    question_ids = set(questions.values_list("pk", flat=True))
    return [
        candidate
        for candidate in candidates
        if candidate.subject in subject_ids and candidate.question in question_ids
    ]


def add_items(queue: Queue, selection: Selection, requested_by: User | None = None) -> int | None:
    """Add the selection's items that are not yet in `queue`, and return their count.

    If `requested_by` waits for an HTTP response in a large project, a job adds them and this
    returns None. Raises ValidationError while an earlier job is still adding items.
    """
    if requested_by and is_large_project(queue.project):
        start_population_job(queue, selection, requested_by)
        return None
    require_unarchived(queue.project)
    _require_idle(queue)
    return store_selection(queue, selection, _select_missing_candidates(queue, selection))


def _select_missing_candidates(queue: Queue, selection: Selection) -> list[Candidate]:
    existing_subjects = queue.items.values_list("subject", flat=True)
    return select_candidates(
        queue.project, queue.kind, selection, bool(queue.best_arm_state), existing_subjects
    )


def store_selection(
    queue: Queue,
    selection: Selection,
    candidates: list[Candidate],
    report_progress: Callable[[int], None] = lambda stored_count: None,
) -> int:
    """Record `selection` on `queue`, add `candidates`, and return how many were added.

    The first candidates of an adaptive comparison determine its systems.
    """
    systems = (
        find_compared_systems(candidates)
        if queue.best_arm_state and not queue.best_arm_state["systems"]
        else []
    )
    with transaction.atomic():
        locked_queue = lock_queue(queue.pk)
        if (stored_selection := msgspec.to_builtins(selection)) not in locked_queue.selections:
            locked_queue.selections.append(stored_selection)
        if locked_queue.best_arm_state and not locked_queue.best_arm_state["systems"]:
            locked_queue.best_arm_state["systems"] = systems
        locked_queue.save(update_fields=["selections", "best_arm_state"])
        queue.refresh_from_db()
    added_count = populate_queue(queue, candidates, report_progress)
    enqueue_questions_without_passages(queue, [selection])
    return added_count


def enqueue_questions_without_passages(queue: Queue, selections: Iterable[Selection]) -> None:
    """Add to the downstream queue, if any, the selected questions that have no passages.

    They have no sentence to label, so they never become items of `queue` itself.
    """
    downstream_queue = (
        Queue.objects.filter(pk=queue.downstream_queue_id).first()
        if queue.downstream_queue_id
        else None
    )
    if downstream_queue is None:
        return
    has_passages = Exists(Passage.objects.filter(question=OuterRef("pk")))
    for selection in selections:
        questions = find_questions(queue.project, selection.split, selection.search)
        questions = questions.filter(~has_passages, withdrawn=False)
        candidates = get_kind(downstream_queue.kind).iter_candidates(queue.project, questions, ())
        included = [
            candidate
            for candidate in candidates
            if not (selection.only_new and candidate.has_imported_values)
        ]
        populate_queue(downstream_queue, included[: selection.limit])


def is_large_project(project: Project) -> bool:
    """Return whether sampling needs a job. Even a small sample may read every candidate."""
    responses = Response.all_objects.filter(ranking__question__project=project)
    return (
        project.questions.all()[MAX_INLINE_ROWS:].exists() or responses[MAX_INLINE_ROWS:].exists()
    )


@transaction.atomic
def start_population_job(queue: Queue, selection: Selection, user: User) -> None:
    """Enqueue a job that adds `selection` to `queue`. Raises ValidationError if one is active."""
    locked_queue = lock_queue(queue.pk)
    require_unarchived(locked_queue.project)
    _require_idle(locked_queue)
    arguments = {"queue": queue.pk, "before": _get_item_count(locked_queue), "selection": selection}
    title = f"Add items to {queue}"
    queue.job = enqueue_job(
        "populate_queue", msgspec.to_builtins(arguments), title=title, user=user
    )
    queue.save(update_fields=["job"])


@transaction.atomic
def stop_population_job(queue: Queue) -> None:
    """Cancel and delete the job that adds items to `queue`. The items that it has added stay."""
    if job_id := lock_queue(queue.pk).job_id:
        discard_job(job_id)


def run_job(
    job_context: JobContext, queue: int, before: int, selection: dict[str, Any], race: Any = None
) -> None:
    """Add `selection` to the queue with the id `queue`, which had `before` items at enqueue time.

    The parameter names are stored in job rows. Jobs of release 0.1.0 pass a `BestArmConfig` as
    `race`.
    """
    # Deleting the queue also deletes this job, so there is nothing to report.
    with suppress(Http404):
        with transaction.atomic():
            target_queue = lock_queue(queue)
            require_unarchived(target_queue.project)
            if race and not target_queue.best_arm_state:
                target_queue.best_arm_state = build_best_arm_state(BestArmConfig(**race))
                target_queue.overlap, target_queue.max_overlap = 1, 0
                target_queue.save(update_fields=["best_arm_state", "overlap", "max_overlap"])
        _add_remaining_items(
            job_context, target_queue, msgspec.convert(selection, Selection), before
        )


def _add_remaining_items(
    job_context: JobContext, queue: Queue, selection: Selection, initial_count: int
) -> None:
    remaining = selection
    # Items that an interrupted attempt added count towards the limit.
    if job_context.job.attempt > 1 and selection.limit:
        remaining_count = selection.limit - (_get_item_count(queue) - initial_count)
        if remaining_count <= 0:
            return
        remaining = replace(selection, limit=remaining_count)
    job_context.report_progress(0, 0, "Choosing items")
    candidates = _select_missing_candidates(queue, remaining)
    if not _get_item_count(queue):
        require_candidates(candidates, queue.kind, selection)
    store_selection(
        queue,
        selection,
        candidates,
        lambda stored_count: job_context.report_progress(stored_count, len(candidates), "Storing"),
    )


def _get_item_count(queue: Queue) -> int:
    return queue.progress_counts.get("items", 0)


def _require_idle(queue: Queue) -> None:
    if queue.job_id and Job.objects.filter(pk=queue.job_id, state__in=Job.ACTIVE).exists():
        raise ValidationError("Items are still being added. Wait for that, or stop it.")
