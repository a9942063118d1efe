"""Stratified sampling of the subjects that go into a queue."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from random import Random

from django.db.models import QuerySet

from annotation.corpus.search import find_questions
from annotation.db.bulk import build_id_subquery
from annotation.judgments.aggregation import build_valid_judgment_filter
from annotation.judgments.registry import Candidate, get_kind
from annotation.models import Item, Judgment, Project, Question, Queue

MAX_SCANNED_QUESTIONS = 20_000
"""A limited sample of a larger project is drawn from a random pool of its questions."""
MIN_POOL_SIZE = 5000
POOL_GROWTH = 5
"""A pool is this multiple of the limit, and the next one this multiple of the last."""

type Strata = dict[Hashable, list[Candidate]]


@dataclass(frozen=True)
class Selection:
    split: str = ""
    systems: Sequence[str] = ()
    search: str = ""
    """Words of the question, or its id, or its conversation's."""
    only_new: bool = False
    """Omit subjects that are judged, have imported values, or are in a queue of the same kind."""
    limit: int | None = None
    seed: int = 0
    is_targeted: bool = False
    """Set where the caller chose the subjects by their content, instead of sampling them."""


def is_targeted_queue(queue: Queue) -> bool:
    """Return True if any item of `queue` was chosen by its content: by a search, or by a report."""
    return any(
        selection.get("search") or selection.get("is_targeted") for selection in queue.selections
    )


def sample_candidates(
    project: Project,
    kind: str,
    selection: Selection,
    excluded_subjects: Iterable[int] = (),
    create_subjects: Callable[[QuerySet[Question]], None] = lambda questions: None,
) -> list[Candidate]:
    """Return the selection in a seeded random order, new subjects first.

    Every prefix of the new subjects, and of the others, is balanced over strata.
    `create_subjects` is called with each pool of questions before it is read.
    """
    excluded_ids, rng = set(excluded_subjects), Random(selection.seed)
    for questions in _iter_question_pools(project, selection):
        create_subjects(questions)
        new_strata, known_strata = _build_strata(project, kind, selection, questions, excluded_ids)
        if sum(map(len, new_strata.values())) >= (selection.limit or 0):
            break
    groups = [new_strata] if selection.only_new else [new_strata, known_strata]
    candidates = chain.from_iterable(
        _interleave_strata(list(strata.values()), rng) for strata in groups
    )
    return list(islice(candidates, selection.limit))


def _iter_question_pools(project: Project, selection: Selection) -> Iterator[QuerySet[Question]]:
    """Yield growing uniform samples of the selected questions, and then all of them."""
    ids = Question.all_objects.filter(project=project).order_by("pk").values_list("pk", flat=True)
    if selection.limit and not selection.search and ids[MAX_SCANNED_QUESTIONS:].exists():
        id_range, rng = range(ids[0], ids.reverse()[0] + 1), Random(selection.seed)
        size = max(MIN_POOL_SIZE, POOL_GROWTH * selection.limit)
        draw_count = size
        while 2 * draw_count < len(id_range):
            # With the project or the split in this query, SQLite would read all of that index.
            rows = Question.objects.filter(
                pk__in=build_id_subquery(sorted(rng.sample(id_range, draw_count)))
            ).values_list("pk", "project_id", "split", "withdrawn")
            pool_ids = [
                pk
                for pk, project_id, split, withdrawn in rows
                if project_id == project.pk and selection.split in ("", split) and not withdrawn
            ]
            if 2 * len(pool_ids) >= size:
                yield Question.objects.filter(pk__in=build_id_subquery(pool_ids))
            draw_count *= POOL_GROWTH
    yield find_questions(project, selection.split, selection.search).filter(withdrawn=False)


def _build_strata(
    project: Project,
    kind: str,
    selection: Selection,
    questions: QuerySet[Question],
    excluded_ids: set[int],
) -> tuple[Strata, Strata]:
    """Return the new candidates of `questions`, and the others."""
    is_valid = build_valid_judgment_filter(project.pk, project.use_model_judgments)
    items = Item.objects.filter(question__in=questions, queue__kind=kind)
    judgments = Judgment.objects.filter(is_valid, question__in=questions, kind=kind)
    known_subjects = {
        *items.values_list("subject", flat=True),
        *judgments.values_list("subject", flat=True),
    }
    new_strata: Strata = defaultdict(list)
    known_strata: Strata = defaultdict(list)
    for candidate in get_kind(kind).iter_candidates(project, questions, selection.systems):
        if candidate.subject not in excluded_ids:
            strata = (
                known_strata
                if candidate.has_imported_values or candidate.subject in known_subjects
                else new_strata
            )
            strata[candidate.stratum].append(candidate)
    return new_strata, known_strata


def _interleave_strata(strata: list[list[Candidate]], rng: Random) -> Iterator[Candidate]:
    for stratum in strata:
        rng.shuffle(stratum)
    while strata:
        # In a fixed rotation, an item's position would reveal its system.
        rng.shuffle(strata)
        yield from (stratum.pop() for stratum in strata)
        strata = [stratum for stratum in strata if stratum]
