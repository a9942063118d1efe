"""Selects an annotator's next item, in time that does not grow with the queue."""

from dataclasses import dataclass
from math import ceil
from random import SystemRandom
from secrets import randbelow

from django.db.models import Exists, F, OuterRef, QuerySet
from django.utils.timezone import now

from annotation.db.prepared_queries import prepare_query
from annotation.models import Item, Judgment, Lease, Queue, QueueCursor
from annotation.queues.best_arm.algorithm import SystemPair
from annotation.queues.best_arm.state import encode_system_pair, load_best_arm_search
from annotation.queues.practice import (
    find_failed_annotators,
    get_practice_items,
    get_unscored_items,
)

LOOKAHEAD_COUNT = 8
MAX_RETRY_SECONDS = 10


@dataclass(frozen=True)
class NoItemAvailable:
    """The reason that an annotator gets no item.

    `reason` is `finished`, `wait`, `paused`, `limit`, `unqualified` or `closed`; or `no_place` for
    a crowd participant whose study has ended for them or is full.
    """

    reason: str
    retry_after: int | None = None


def select_next_item(queue: Queue, cursor: QueueCursor) -> Item | NoItemAvailable:
    """Return the next item, or why there is none. Advances `cursor` without saving it."""
    if (
        queue.has_gold_items
        and not cursor.qualified
        and (practice_item := _select_practice_item(queue, cursor))
    ):
        return practice_item
    items = (
        _select_best_arm_items(queue, cursor)
        if queue.best_arm_state
        else _select_sequential_items(queue, cursor)
    )
    if isinstance(items, NoItemAvailable):
        return items
    is_gold_due = queue.has_gold_items and randbelow(100) < queue.gold_percent
    if is_gold_due and (gold_item := _get_items_with_role(queue, cursor, Item.Role.GOLD).first()):
        return gold_item
    # Consecutive responses to one question would be rated relative to each other.
    return next((item for item in items if item.question_id != cursor.last_question), items[0])


def get_available_items(queue: Queue, cursor: QueueCursor) -> QuerySet[Item]:
    """Return the work items past `cursor` that have a free slot and are new to its annotator."""
    free_items = _get_unseen_items(queue, cursor).filter(assigned_count__lt=F("overlap"))
    return free_items.filter(role=Item.Role.WORK, sequence_number__gt=cursor.sequence_number)


def count_available_items(queue: Queue, cursor: QueueCursor, max_count: int) -> int:
    """Return the number of `get_available_items`, or `max_count` if there are more."""
    options = queue.kind, tuple(queue.criteria), max_count
    return len(_fetch_available_ids(queue.pk, options, cursor.annotator_id, cursor.sequence_number))


def _select_sequential_items(queue: Queue, cursor: QueueCursor) -> list[Item] | NoItemAvailable:
    items = _fetch_next_items(
        queue.pk, (queue.kind, *queue.criteria), cursor.annotator_id, cursor.sequence_number
    )
    cursor.sequence_number = items[0].sequence_number - 1 if items else queue.last_sequence_number
    return items or _explain_unavailability(queue, cursor)


def _select_best_arm_items(queue: Queue, cursor: QueueCursor) -> list[Item] | NoItemAvailable:
    search = load_best_arm_search(queue)
    if search.get_result():
        return NoItemAvailable("finished")

    def fetch_items(system_pair: SystemPair) -> list[Item]:
        return _fetch_system_pair_item(
            queue.pk, cursor.annotator_id, encode_system_pair(system_pair)
        )

    random_pair = search.draw_random_pair(SystemRandom())
    if random_pair and (items := fetch_items(random_pair)):
        return items
    for system_pair in search.get_needed_pairs():
        if items := fetch_items(system_pair):
            items[0].is_adaptively_sampled = True
            return items
    return _explain_unavailability(queue, cursor)


@prepare_query
def _fetch_next_items(
    queue_id: int, kind_and_criteria: tuple[str, ...], annotator_id: int, sequence_number: int
) -> QuerySet[Item]:
    queue = Queue(pk=queue_id, kind=kind_and_criteria[0], criteria=kind_and_criteria[1:])
    cursor = QueueCursor(annotator_id=annotator_id, sequence_number=sequence_number)
    return get_available_items(queue, cursor).order_by("sequence_number")[:LOOKAHEAD_COUNT]


@prepare_query
def _fetch_available_ids(
    queue_id: int,
    options: tuple[str, tuple[str, ...], int],
    annotator_id: int,
    sequence_number: int,
) -> QuerySet[Item, int]:
    kind, criteria, max_count = options
    cursor = QueueCursor(annotator_id=annotator_id, sequence_number=sequence_number)
    items = get_available_items(Queue(pk=queue_id, kind=kind, criteria=criteria), cursor)
    # Without ORDER BY, PostgreSQL prefers a table scan to the index of free items.
    return items.order_by("sequence_number").values_list("pk", flat=True)[:max_count]


@prepare_query
def _fetch_system_pair_item(queue_id: int, annotator_id: int, pair_index: int) -> QuerySet[Item]:
    queue = Queue(pk=queue_id, kind="preference", criteria=[""])
    items = get_available_items(queue, QueueCursor(annotator_id=annotator_id)).filter(
        system_pair_index=pair_index, system_pair_index__isnull=False
    )
    return items.order_by("sequence_number")[:1]


class _CorrelatedExists(Exists):
    """A per-row EXISTS. Without OFFSET, PostgreSQL may first read all of an annotator's rows."""

    template = "EXISTS(%(subquery)s OFFSET 0)"


def _get_unseen_items(queue: Queue, cursor: QueueCursor) -> QuerySet[Item]:
    leases = Lease.objects.filter(item=OuterRef("pk"), annotator_id=cursor.annotator_id)
    judgments = Judgment.all_objects.filter(
        subject=OuterRef("subject"),
        kind=queue.kind,
        annotator_id=cursor.annotator_id,
        criterion__in=queue.criteria,
        current=True,
    )
    return Item.objects.filter(
        ~_CorrelatedExists(leases.exclude(state=Lease.State.EXPIRED)),
        ~_CorrelatedExists(judgments),
        queue_id=queue.pk,
    )


def _get_items_with_role(queue: Queue, cursor: QueueCursor, role: str) -> QuerySet[Item]:
    return (
        _get_unseen_items(queue, cursor)
        .filter(expected__isnull=False, role=role)
        .order_by("sequence_number")
    )


def _select_practice_item(queue: Queue, cursor: QueueCursor) -> Item | NoItemAvailable | None:
    """Return the next practice item, the reason for a failure, or None if work may begin."""
    # Without a pass mark, nobody needs to repeat what they have already judged or skipped.
    remaining_items = (
        get_unscored_items(queue, cursor.annotator_id)
        if queue.pass_percent
        else _get_items_with_role(queue, cursor, Item.Role.PRACTICE)
    )
    if item := remaining_items.first():
        return item
    if not get_practice_items(queue).exists():
        return None
    if find_failed_annotators(queue, [cursor.annotator_id]):
        return NoItemAvailable("unqualified")
    cursor.qualified = True
    return None


def _explain_unavailability(queue: Queue, cursor: QueueCursor) -> NoItemAvailable:
    expiry_by_item = dict(
        queue.leases.filter(expires__isnull=False).values_list("item_id", "expires")
    )
    held_items = _get_unseen_items(queue, cursor).filter(pk__in=expiry_by_item, role=Item.Role.WORK)
    expiry_times = [
        expiry
        for item in held_items.values_list("pk", flat=True)
        if (expiry := expiry_by_item[item])
    ]
    if not expiry_times:
        return NoItemAvailable("finished")
    seconds_to_expiry = ceil((min(expiry_times) - now()).total_seconds())
    return NoItemAvailable("wait", min(max(seconds_to_expiry, 1), MAX_RETRY_SECONDS))
