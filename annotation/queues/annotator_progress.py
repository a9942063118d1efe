"""An annotator's completed and remaining item counts in a queue."""

from dataclasses import dataclass

from django.contrib.auth.models import User
from django.db.models import QuerySet

from annotation.db.prepared_queries import prepare_query
from annotation.judgments.registry import KIND_NAMES
from annotation.models import Lease, Membership, Project, Queue, QueueCursor
from annotation.queues.best_arm.state import load_best_arm_search
from annotation.queues.item_selection import count_available_items
from annotation.queues.participants import FINAL_STATUSES
from annotation.queues.practice import find_failed_annotators

MAX_COUNTED_ITEMS = 2000
MAX_LISTED_ITEMS, MIN_COUNTED_ITEMS = 20_000, 100
"""A list of queues counts about this many items in total, and at least this many in each."""


@dataclass(frozen=True)
class AnnotatorProgress:
    queue: Queue
    completed_count: int
    remaining_count: int
    """An upper bound, since other annotators can lease these items."""
    is_truncated: bool
    """Whether the remaining items were counted only up to a limit."""
    has_failed_practice: bool = False
    can_leave_study: bool = False


def get_annotator_progress(
    queue: Queue,
    cursor: QueueCursor,
    membership: Membership | None,
    max_count: int = MAX_COUNTED_ITEMS,
) -> AnnotatorProgress:
    """Return the progress at `cursor`, within the item limit of `membership`."""
    if not cursor.qualified and find_failed_annotators(queue, [cursor.annotator_id]):
        return AnnotatorProgress(
            queue,
            cursor.completed_count,
            remaining_count=0,
            is_truncated=False,
            has_failed_practice=True,
        )
    if membership and membership.is_participant and membership.status in FINAL_STATUSES:
        return AnnotatorProgress(
            queue, cursor.completed_count, remaining_count=0, is_truncated=False
        )
    held_count = len(_fetch_held_lease_ids(queue.pk, cursor.annotator_id))
    is_finished = queue.best_arm_state and load_best_arm_search(queue).get_result()
    available_count = 0 if is_finished else count_available_items(queue, cursor, max_count)
    remaining_count = held_count + available_count
    is_truncated = available_count == max_count
    if (
        membership
        and membership.item_limit
        and membership.item_limit - cursor.completed_count <= remaining_count
    ):
        remaining_count = max(membership.item_limit - cursor.completed_count, 0)
        is_truncated = False
    is_in_study = bool(membership and membership.is_participant and membership.study_id)
    return AnnotatorProgress(
        queue, cursor.completed_count, remaining_count, is_truncated, can_leave_study=is_in_study
    )


def list_annotator_progress(project: Project, user: User) -> list[AnnotatorProgress]:
    """Return the progress of `user` in each queue that they can access, ordered by kind."""
    membership = None if user.is_superuser else project.memberships.get(user=user)
    queues = project.queues.order_by("pk")
    if membership and membership.queue_id:
        queues = queues.filter(pk=membership.queue_id)
    annotator = project.annotators.filter(user=user).first()
    cursor_by_queue = (
        {cursor.queue_id: cursor for cursor in annotator.cursors.all()} if annotator else {}
    )
    # No annotator has the id 0, so this cursor matches no lease or judgment.
    default_cursor = QueueCursor(annotator_id=annotator.pk if annotator else 0)
    sorted_queues = sorted(queues, key=lambda queue: KIND_NAMES.index(queue.kind))
    count_per_queue = round(MAX_LISTED_ITEMS // max(1, len(sorted_queues)), -2)
    max_count = min(MAX_COUNTED_ITEMS, max(MIN_COUNTED_ITEMS, count_per_queue))
    return [
        get_annotator_progress(
            queue, cursor_by_queue.get(queue.pk, default_cursor), membership, max_count
        )
        for queue in sorted_queues
    ]


@prepare_query
def _fetch_held_lease_ids(queue_id: int, annotator_id: int) -> QuerySet[Lease, int]:
    leases = Lease.objects.filter(queue_id=queue_id, annotator_id=annotator_id)
    return leases.filter(expires__isnull=False).values_list("pk", flat=True)
