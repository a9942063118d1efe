"""Creates pairs for responses that were imported or generated without any."""

from collections import defaultdict
from itertools import batched, combinations
from random import Random

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from annotation.models import Pair, Project, Question, Response
from annotation.queues.locks import lock_project
from annotation.queues.sampling import Selection

MAX_PAIRS_PER_RANKING = 45
"""All pairs of ten responses. A ranking with more responses gets a random sample of its pairs."""
MAX_RESPONSES_PER_RANKING = 200
BATCH_SIZE = 200


def create_missing_pairs(
    project: Project, selection: Selection, complete: bool, questions: QuerySet[Question]
) -> None:
    """Pair each unpaired response with its ranking's others; if `complete`, every response."""
    responses = Response.objects.filter(ranking__question__in=questions)
    if selection.systems:
        responses = responses.filter(system__name__in=selection.systems)
    unpaired_responses = responses
    for side, other_side in [] if complete else [("a", "b"), ("b", "a")]:
        pairs = Pair.all_objects.filter(**{side: OuterRef("pk")})
        if selection.systems:
            pairs = pairs.filter(**{f"{other_side}__system__name__in": selection.systems})
        unpaired_responses = unpaired_responses.exclude(Exists(pairs))
    unpaired_ids_by_ranking: dict[int, set[int]] = defaultdict(set)
    for ranking_id, response_id in unpaired_responses.values_list("ranking_id", "pk").iterator():
        unpaired_ids_by_ranking[ranking_id].add(response_id)

    rng, rankings, created_count = Random(selection.seed), sorted(unpaired_ids_by_ranking), 0
    rng.shuffle(rankings)
    for ranking_ids in batched(rankings, BATCH_SIZE, strict=False):
        # A balanced sample needs more pairs than its limit, but not every possible pair.
        if selection.limit and created_count >= 10 * selection.limit:
            return
        batch = {ranking_id: unpaired_ids_by_ranking[ranking_id] for ranking_id in ranking_ids}
        created_count += _create_pairs(project, batch, selection, rng)


@transaction.atomic
def _create_pairs(
    project: Project,
    unpaired_ids_by_ranking: dict[int, set[int]],
    selection: Selection,
    rng: Random,
) -> int:
    # The shared lock blocks an undo, and does not block annotators.
    lock_project(project.pk, exclusive=False)
    # Serializes concurrent calls, which could otherwise store the same pair in both orders.
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)
    responses = Response.objects.filter(ranking__in=unpaired_ids_by_ranking).order_by("pk")
    if selection.systems:
        responses = responses.filter(system__name__in=selection.systems)
    response_ids_by_ranking = defaultdict(list)
    for ranking_id, response_id in responses.values_list("ranking_id", "pk"):
        response_ids_by_ranking[ranking_id].append(response_id)
    existing_pairs = set(
        map(
            frozenset,
            Pair.all_objects.filter(a__ranking__in=unpaired_ids_by_ranking).values_list("a", "b"),
        )
    )
    new_pairs = []
    for ranking_id, response_ids in response_ids_by_ranking.items():
        missing_pairs = [
            pair
            for pair in combinations(
                rng.sample(response_ids, min(len(response_ids), MAX_RESPONSES_PER_RANKING)), 2
            )
            if frozenset(pair) not in existing_pairs
            and not unpaired_ids_by_ranking[ranking_id].isdisjoint(pair)
        ]
        new_pairs += rng.sample(missing_pairs, min(len(missing_pairs), MAX_PAIRS_PER_RANKING))
    return len(Pair.objects.bulk_create(Pair(a_id=a, b_id=b) for a, b in new_pairs))
