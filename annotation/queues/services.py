"""Creates, updates and deletes queues."""

from collections.abc import Collection
from typing import Any

import msgspec
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Q

from annotation import audit
from annotation.corpus.systems import get_visible_systems
from annotation.db.bulk import build_id_subquery
from annotation.db.write_throttle import WriteThrottle
from annotation.judgments.registry import get_kind
from annotation.models import Item, Lease, Project, Queue
from annotation.projects.services import require_unarchived
from annotation.queues import counters, population
from annotation.queues.best_arm.state import (
    BestArmConfig,
    build_best_arm_state,
    find_compared_systems,
)
from annotation.queues.item_deletion import delete_items
from annotation.queues.locks import lock_project, lock_queue
from annotation.queues.recounts import schedule_recount
from annotation.queues.sampling import Selection
from annotation.queues.validation import validate_settings
from jobs.services import discard_job

DELETE_BATCH_SIZE = 2000


def create_queue(
    project: Project,
    kind: str,
    selection: Selection | None = None,
    name: str = "",
    overlap: int = 1,
    guidelines: str = "",
    max_overlap: int = 0,
    best_arm_config: BestArmConfig | None = None,
    requested_by: User | None = None,
) -> Queue:
    """Create and return a queue with the items of `selection`.

    Disputed items get up to `max_overlap` judgments. `best_arm_config` makes the queue an adaptive
    comparison. If `requested_by` waits for an HTTP response in a large project, the queue starts
    empty and a job populates it. Raises ValidationError for invalid settings, or if the selection
    has no items.
    """
    require_unarchived(project)
    settings = {"overlap": overlap, "max_overlap": max_overlap, "guidelines": guidelines}
    _validate_new_queue(project, kind, settings | ({"name": name} if name else {}))
    if best_arm_config and (kind != "preference" or overlap > 1):
        raise ValidationError(
            "An adaptive comparison must be a preference queue with an overlap of 1."
        )
    selection = selection or Selection()
    system_names = set(get_visible_systems(project).values_list("name", flat=True))
    if unknown_names := set(selection.systems) - system_names:
        raise ValidationError(f'This project has no system "{min(unknown_names)}".')
    search_state = best_arm_config and build_best_arm_state(best_arm_config)
    job_user = requested_by if requested_by and population.is_large_project(project) else None
    candidates = []
    if not job_user:
        # Checked before the queue exists, so that an error leaves none behind.
        candidates = population.select_candidates(project, kind, selection, bool(best_arm_config))
        population.require_candidates(candidates, kind, selection)
        if best_arm_config:
            find_compared_systems(candidates)
    with transaction.atomic():
        queue = create_empty_queue(
            project, kind, name, overlap, max_overlap=max_overlap, best_arm_state=search_state
        )
        set_guidelines(queue, guidelines)
        if job_user:
            population.start_population_job(queue, selection, job_user)
            return queue
    population.store_selection(queue, selection, candidates)
    return queue


@transaction.atomic
def create_empty_queue(
    project: Project, kind: str, name: str = "", overlap: int = 1, **fields: Any
) -> Queue:
    """Create and return a queue without items. The default name is the kind and a number."""
    require_unarchived(lock_project(project.pk, exclusive=False))
    name = name or f"{kind.capitalize()} {project.queues.filter(kind=kind).count() + 1}"
    criteria = get_kind(kind).get_default_criteria(project)
    return project.queues.create(kind=kind, name=name, overlap=overlap, criteria=criteria, **fields)


def update_queue(queue: Queue, **settings: Any) -> None:
    """Change the settings that `validation.get_setting_names` lists, and refresh `queue`.

    `feed` says whether `queue` has a downstream writing queue. Raises ValidationError, keyed by
    setting name, for invalid values.
    """
    with transaction.atomic():
        require_unarchived(lock_queue(queue.pk).project)
        queue.refresh_from_db()
        validate_settings(queue, settings)
        if (overlap := settings.pop("overlap", queue.overlap)) > queue.overlap:
            _raise_overlap(queue, overlap)
        raises_max_overlap = settings.get("max_overlap", 0) > queue.max_overlap
        if "guidelines" in settings:
            set_guidelines(queue, settings.pop("guidelines"))
        has_downstream = settings.pop("feed", queue.downstream_queue is not None)
        adds_downstream = has_downstream and queue.downstream_queue is None
        if adds_downstream:
            name = f"Writing after {queue}"[:100]
            settings["downstream_queue"] = create_empty_queue(queue.project, "writing", name)
        elif not has_downstream:
            settings["downstream_queue"] = None
        if settings.get("pass_percent", 0) > queue.pass_percent:
            # Everyone's practice score is compared with the new mark at their next item.
            queue.cursors.update(qualified=False)
        Queue.objects.filter(pk=queue.pk).update(**settings)
        if adds_downstream or raises_max_overlap:
            schedule_recount(queue.project, queue.items.filter(completed_count=F("overlap")))
        queue.refresh_from_db()
    if adds_downstream:
        # Earlier releases stored a null split for a queue from the command line.
        selections = [
            msgspec.convert(stored | {"split": stored.get("split") or ""}, Selection)
            for stored in queue.selections
        ]
        population.enqueue_questions_without_passages(queue, selections)


def _raise_overlap(queue: Queue, overlap: int) -> None:
    """Give each item `overlap` slots. The caller holds the queue's lock."""
    extended_ids = list(queue.items.filter(overlap__gt=queue.overlap).values_list("pk", flat=True))
    with counters.track_progress(queue, queue.items.all()):
        queue.items.filter(overlap__lt=overlap).update(overlap=overlap, agreement=None, tied=False)
    # Every item has a free slot again, so every cursor restarts.
    queue.cursors.update(sequence_number=0)
    queue.overlap = overlap
    queue.save(update_fields=["overlap"])
    excess_item_ids = queue.leases.filter(state=Lease.State.SURPLUS).values("item")
    is_stale = Q(pk__in=excess_item_ids) | Q(pk__in=build_id_subquery(extended_ids))
    schedule_recount(queue.project, queue.items.filter(is_stale))


@transaction.atomic
def set_guidelines(queue: Queue, text: str) -> None:
    """Store a new version if the text differs. Each judgment records the version that it saw."""
    locked_queue = lock_queue(queue.pk)
    if text != get_current_guidelines(locked_queue):
        queue.guidelines_version = locked_queue.guidelines_version + 1
        queue.guidelines.create(version=queue.guidelines_version, text=text)
        queue.save(update_fields=["guidelines_version"])


def get_current_guidelines(queue: Queue) -> str:
    """Return the Markdown text of the current version, or "" if there is none."""
    latest = queue.guidelines.filter(version=queue.guidelines_version)
    return latest.values_list("text", flat=True).first() or ""


def enqueue_for_relabeling(project: Project, question_ids: Collection[int]) -> Queue:
    """Add the questions to the project's relabelling queue, and return that queue."""
    require_unarchived(project)
    queue = project.queues.filter(kind="answerability", name="Relabelling").first()
    queue = queue or create_empty_queue(project, "answerability", "Relabelling")
    questions = project.questions.filter(pk__in=question_ids, withdrawn=False)
    population.populate_queue(
        queue, list(get_kind("answerability").iter_candidates(project, questions, ()))
    )
    return queue


def get_gold_subject_ids(project: Project, kind: str) -> set[int]:
    """Return the subject ids of gold and practice items, which training snapshots must omit."""
    items = Item.objects.filter(queue__project=project, queue__kind=kind, expected__isnull=False)
    return set(items.values_list("subject", flat=True))


def delete_queue(queue: Queue, user: User | None = None, study_ids: Collection[int] = ()) -> None:
    """Delete a queue, and with it the crowd studies whose deletion `study_ids` confirms.

    Items are deleted in short transactions, so an interruption leaves a paused queue with fewer
    items. Raises ValidationError if someone has judged in it, or if it has any other study.
    """
    short_transaction = WriteThrottle()
    while True:
        with short_transaction():
            locked_queue = _lock_deletable_queue(queue, study_ids)
            if locked_queue.job_id:
                discard_job(locked_queue.job_id)
            # A paused queue without leases accepts no judgment between these transactions.
            Queue.objects.filter(pk=queue.pk).update(paused=True)
            leased_item_ids = locked_queue.leases.values_list("item", flat=True)
            item_ids = list(locked_queue.items.values_list("pk", flat=True)[:DELETE_BATCH_SIZE])
            delete_items(queue.pk, [*leased_item_ids, *item_ids])
            if len(item_ids) < DELETE_BATCH_SIZE:
                audit.record_audit_entry(
                    user, "delete", locked_queue.project, f"the queue {locked_queue}"
                )
                locked_queue.delete()
                return


def _lock_deletable_queue(queue: Queue, study_ids: Collection[int]) -> Queue:
    # Exclusive, because the deletion also updates the queue that feeds this one.
    require_unarchived(lock_project(queue.project_id))
    locked_queue = lock_queue(queue.pk)
    if locked_queue.leases.filter(finished__isnull=False).exists():
        raise ValidationError("Annotators have judged in this queue. Pause it instead.")
    if study := locked_queue.studies.exclude(pk__in=study_ids).order_by("pk").first():
        raise ValidationError(
            f'Deleting "{locked_queue}" also deletes its crowd study {study.pk} (completion code '
            f'"{study.completion_code}"). Confirm that on the queue\'s page, or with '
            f"`?delete_study={study.pk}` in the API."
        )
    return locked_queue


def _validate_new_queue(project: Project, kind: str, settings: dict[str, Any]) -> None:
    try:
        validate_settings(Queue(project=project, kind=kind), settings)
    except ValidationError as error:
        # Not keyed by setting, since each caller offers different settings under its own names.
        raise ValidationError(error.messages) from None
