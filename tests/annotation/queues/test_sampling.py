from collections import Counter

import pytest

from annotation.models import Pair, Project, Question
from annotation.queues import sampling
from annotation.queues.population import select_candidates
from annotation.queues.sampling import Selection
from annotation.queues.services import create_queue, update_queue
from tests.support.factories import add_question, add_response


@pytest.fixture
def questions(project, monkeypatch):
    """Return the questions of a project that is sampled from pools of ten."""
    monkeypatch.setattr(sampling, "MAX_SCANNED_QUESTIONS", 10)
    monkeypatch.setattr(sampling, "MIN_POOL_SIZE", 10)
    monkeypatch.setattr(sampling, "POOL_GROWTH", 2)
    return [
        add_question(project, passages=["It opened."], answerable=bool(index % 2))
        for index in range(60)
    ]


def sample_question_ids(project, kind="answerability", **options):
    candidates = select_candidates(project, kind, Selection(**options), all_pairs=False)
    return [candidate.question for candidate in candidates]


def test_a_seed_fixes_a_pooled_sample_and_seeds_cover_the_project(project, questions):
    samples = [sample_question_ids(project, limit=4, seed=seed) for seed in range(30)]

    assert samples[0] == sample_question_ids(project, limit=4, seed=0)
    assert all(len(set(sample)) == 4 for sample in samples)
    counts = Counter(question_id for sample in samples for question_id in sample)
    assert len(counts) > 45 and max(counts.values()) < 8


def test_a_pool_omits_other_projects_other_splits_and_withdrawn_questions(project, questions):
    ids = [question.pk for question in questions]
    other_project = Project.objects.create(name="other")
    Question.objects.filter(pk__in=ids[1::6]).update(project=other_project)
    Question.objects.filter(pk__in=ids[2::6]).update(split="test")
    Question.objects.filter(pk__in=ids[3::6]).update(withdrawn=True)

    sampled_ids = {
        question_id
        for seed in range(10)
        for question_id in sample_question_ids(project, split="train", limit=4, seed=seed)
    }

    assert sampled_ids and sampled_ids <= {*ids[::6], *ids[4::6], *ids[5::6]}


def test_the_few_new_questions_of_a_large_project_come_first(project, questions):
    create_queue(project, "answerability")
    new_ids = {add_question(project).pk for _ in range(3)}

    assert set(sample_question_ids(project, limit=4)[:3]) == new_ids


def test_only_the_pool_is_paired(project, questions):
    for question in questions:
        add_response(question, "alpha")
        add_response(question, "beta")

    assert len(sample_question_ids(project, "preference", limit=4)) == 4
    assert Pair.objects.count() == 10


def test_a_queue_whose_selection_has_a_null_split_can_feed_a_writing_queue(project):
    add_question(project)
    add_question(project, passages=[])
    queue = create_queue(project, "answerability")
    project.queues.update(selections=[queue.selections[0] | {"split": None}])

    update_queue(queue, feed=True)

    assert queue.downstream_queue.items.count() == 1
