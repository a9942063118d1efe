"""Crowd studies: enrolment, slots, quotas and codes."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.test import Client
from django.urls import reverse
from django.utils.timezone import now

from annotation.models import Item, Lease, Membership, Study
from annotation.queues import leases
from annotation.queues.gold import draw_gold_items
from annotation.queues.participants import count_free_slots
from annotation.queues.services import update_queue
from annotation.studies import enroll_participant
from tests.support.factories import add_member
from tests.support.judging import (
    create_preference_queue,
    judge_all,
    judge_next,
    select_longer_response,
    select_shorter_response,
)

RETURN_URL = "https://platform.example/submissions/complete?cc=C0DE77"
SETTINGS = {"max_participants": 1, "screen_out_code": "0UT55", "return_url": RETURN_URL}
TERMS = {"consent": "Your choices are published.", "item_limit": 3, "completion_code": "C0DE77"}


@pytest.fixture
def manager(project, create_client):
    return create_client(add_member(project, "manager"))


@pytest.fixture
def queue(project):
    return create_preference_queue(project, pairs=5, overlap=2)


@pytest.fixture
def study(project, queue, manager):
    form = SETTINGS | TERMS | {"queue": queue.pk, "days": 1}
    manager.post(reverse("studies", args=[project.pk]), form)
    return Study.objects.get()


@pytest.fixture
def get_workbench(queue, create_client):
    """Return a function that gives the HTML of a user's workbench."""
    return lambda user: create_client(user).get(reverse("work", args=[queue.pk])).text


def post_consent(study, participant_id, client=None):
    form = {"participant_id": participant_id, "consent": True}
    return (client or Client()).post(reverse("study", args=[study.key]), form)


def get_detail_url(study):
    return reverse("study-detail", args=[study.queue.project_id, study.pk])


def complete_quota(study, user):
    for _ in range(study.item_limit):
        judge_next(study.queue, user, select_shorter_response)


def skip_all(queue, user):
    tokens = []
    while lease := leases.lease_next_item(queue, user).lease:
        leases.skip_item(lease.token, user)
        tokens.append(lease.token)
    return tokens


def expire_activity(queue):
    Membership.objects.update(last_active=now() - timedelta(minutes=queue.lease_minutes + 1))


def fail_practice(study, participant_id):
    judge_next(study.queue, add_member(study.queue.project), select_shorter_response)
    draw_gold_items(study.queue, "practice", 1)
    update_queue(study.queue, pass_percent=80)
    user = enroll_participant(study, participant_id)
    judge_all(study.queue, user, select_longer_response)
    return user


def test_completion_gives_the_code_and_return_url_and_keeps_the_slot(study, get_workbench):
    user = enroll_participant(study, "abc")
    assert "C0DE77" not in get_workbench(user)

    complete_quota(study, user)
    expire_activity(study.queue)
    update_queue(study.queue, paused=True)

    html = get_workbench(user)
    assert "<code>C0DE77</code>" in html and f'href="{RETURN_URL}"' in html
    assert count_free_slots(study) == 0


@pytest.mark.parametrize("parameter", ["PROLIFIC_PID", "workerId", "participant"])
def test_another_id_in_the_same_browser_gets_its_own_account(
    study, client, get_username, parameter
):
    Study.objects.update(max_participants=2)
    post_consent(study, "first", client)
    complete_quota(study, User.objects.get(username=get_username(client)))
    url = reverse("study", args=[study.key])

    assert client.get(url, {parameter: "FIRST"}).url == reverse("work", args=[study.queue_id])
    consent_page = client.get(url, {parameter: "second"}).text
    assert 'value="second"' in consent_page and "C0DE77" not in consent_page

    workbench = client.get(post_consent(study, "second", client).url).text
    assert get_username(client) == f"study{study.pk}:second" and "C0DE77" not in workbench


def test_an_id_enrols_once_in_a_queue_whatever_its_case(study, queue):
    Study.objects.update(max_participants=5)
    second_study = queue.studies.create(max_participants=5, expires=study.expires, **TERMS)
    enroll_participant(study, "abc111")

    for target in (study, second_study):
        form = post_consent(target, "ABC111").context["form"]
        assert "already started" in form.errors["participant_id"][0]
    assert Membership.objects.filter(study__isnull=False).count() == 1


def test_skipping_earns_no_code_until_half_of_the_items_are_judged(
    project, study, queue, get_workbench
):
    Study.objects.update(item_limit=5)
    user = enroll_participant(study, "abc")
    tokens = skip_all(queue, user)

    for token in tokens[:3]:
        html = get_workbench(user)
        assert "C0DE77" not in html and "Open the items that you skipped" in html
        assert count_free_slots(study) == 1
        leases.submit_judgment(token, user, {"choice": "tie"})

    assert "C0DE77" in get_workbench(user)


def test_a_finished_queue_gives_no_code_and_admits_nobody(project, study, queue, get_workbench):
    user = enroll_participant(study, "abc")
    for _ in range(queue.overlap):
        judge_all(queue, add_member(project))

    html = get_workbench(user)

    assert "C0DE77" not in html and "return the study" in html
    assert "All of its items have been judged" in post_consent(study, "late").text


def test_a_timed_out_slot_goes_to_the_replacement(study, queue, manager, get_workbench):
    idle_user = enroll_participant(study, "idle")
    with pytest.raises(ValidationError, match="no more participants"):
        enroll_participant(study, "early")

    expire_activity(queue)
    enroll_participant(study, "replacement")

    assert "Your slot has gone to someone else" in get_workbench(idle_user)
    assert "timed out" in manager.get(get_detail_url(study)).text

    expire_activity(queue)
    assert leases.lease_next_item(queue, idle_user).lease
    assert count_free_slots(study) == 0


def test_saving_a_draft_keeps_the_slot(study, queue):
    user = enroll_participant(study, "abc")
    lease = leases.lease_next_item(queue, user).lease
    expire_activity(queue)

    leases.save_draft(lease.token, user, {"choice": "tie"})

    assert count_free_slots(study) == 0


@pytest.mark.parametrize("actor", ["manager", "participant"])
def test_returning_frees_the_slot_and_the_held_item(
    project, study, queue, manager, create_client, get_workbench, actor
):
    user = enroll_participant(study, "abc")
    lease = leases.lease_next_item(queue, user).lease

    if actor == "manager":
        manager.post(reverse("study-release", args=[project.pk, study.pk, user.pk]))
    else:
        home_page = create_client(user).get(project.get_absolute_url()).text
        assert reverse("study-leave", args=[project.pk]) in home_page
        create_client(user).post(reverse("study-leave", args=[project.pk]))

    assert count_free_slots(study) == 1 and Item.objects.get(pk=lease.item_id).assigned_count == 0
    assert "You are no longer in this study" in get_workbench(user)
    with pytest.raises(ValidationError, match="has ended"):
        leases.submit_judgment(lease.token, user, {"choice": "tie"})


def test_leaving_after_completion_keeps_the_code(project, study, create_client, get_workbench):
    user = enroll_participant(study, "abc")
    complete_quota(study, user)

    create_client(user).post(reverse("study-leave", args=[project.pk]))

    assert "C0DE77" in get_workbench(user)


def test_a_manager_adds_slots_and_reopens_a_study(project, study, manager):
    enroll_participant(study, "first")
    manager.post(reverse("study-close", args=[project.pk, study.pk]))

    manager.post(get_detail_url(study), SETTINGS | {"max_participants": 2})
    assert post_consent(study, "second").status_code == 200
    manager.post(get_detail_url(study), SETTINGS | {"max_participants": 2, "days": 3})

    assert post_consent(study, "second").status_code == 302
    assert post_consent(study, "third").status_code == 200


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("return_url", "javascript:alert(1)"),
        ("return_url", "https://platform.example/complete?cc=OTHER"),
        ("screen_out_code", "c0de77"),
        ("max_participants", 0),
    ],
)
def test_an_invalid_setting_is_reported_beside_its_field(
    project, study, queue, manager, field, value
):
    form = SETTINGS | TERMS | {"queue": queue.pk, "days": 1, field: value}

    for url in (get_detail_url(study), reverse("studies", args=[project.pk])):
        assert list(manager.post(url, form).context["form"].errors) == [field]


def test_failing_practice_gives_the_screen_out_code_and_frees_the_slot(
    study, manager, get_workbench
):
    html = get_workbench(fail_practice(study, "abc"))

    assert "<code>0UT55</code>" in html and "complete?cc=0UT55" in html and "C0DE77" not in html
    assert count_free_slots(study) == 1
    assert "failed practice" in manager.get(get_detail_url(study)).text


@pytest.mark.parametrize(
    ("changes", "expected_text"),
    [
        ({"screen_out_code": ""}, "return the study"),
        ({"return_url": "https://platform.example/credit?token=1"}, "Enter this code"),
    ],
)
def test_a_screened_out_participant_never_gets_the_completion_url(
    study, get_workbench, changes, expected_text
):
    Study.objects.update(**changes)

    html = get_workbench(fail_practice(study, "abc"))

    assert expected_text in html and "platform.example" not in html


def test_the_quota_holds_across_two_tabs(project, study, queue):
    user = enroll_participant(study, "abc")
    skipped_lease = leases.lease_next_item(queue, user).lease
    leases.skip_item(skipped_lease.token, user)
    for _ in range(2):
        judge_next(queue, user, select_shorter_response)
    held_lease = leases.lease_next_item(queue, user).lease

    leases.submit_judgment(skipped_lease.token, user, {"choice": "tie"})
    with pytest.raises(ValidationError, match="all the items"):
        leases.submit_judgment(held_lease.token, user, {"choice": "tie"})

    assert project.judgments.count() == 3
    assert not Lease.objects.filter(state=Lease.State.HELD).exists()


@pytest.mark.parametrize(
    ("url", "expects_warning"), [("http://127.0.0.1:8000", True), ("https://lab.example", False)]
)
def test_the_page_warns_if_participants_cannot_reach_the_link(
    project, manager, settings, url, expects_warning
):
    settings.PUBLIC_URL = url

    page = manager.get(reverse("studies", args=[project.pk])).text

    assert ("its own machine only" in page) == expects_warning
