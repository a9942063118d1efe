"""A project's crowd studies: the managers' pages, and a participant's request to leave."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from annotation.accounts.public_url import has_loopback_url
from annotation.forms.accounts import StudyEditForm, StudyForm
from annotation.models import Project, Study
from annotation.permissions import ProjectRequest, require_project_permission
from annotation.queues import participants
from annotation.studies import (
    close_study,
    create_study,
    get_participants,
    summarize_study,
    update_study,
)

PAGE_SIZE = 100


@require_project_permission("manage")
def list_studies(request: ProjectRequest, project: Project) -> HttpResponse:
    form = StudyForm(project, request.POST or None)
    if form.is_valid():
        create_study(**form.cleaned_data)
        messages.success(request, "The study is open. Give its link to your platform.")
        return redirect("studies", project.pk)
    project_studies = Study.objects.filter(queue__project=project).select_related("queue__project")
    rows = [summarize_study(study) for study in project_studies.order_by("-pk")]
    context = {"rows": rows, "form": form, "is_loopback_url": has_loopback_url()}
    return render(request, "annotation/accounts/studies.html", context)


@require_project_permission("manage")
def manage_study(request: ProjectRequest, project: Project, study: int) -> HttpResponse:
    """List a study's participants, and edit its settings."""
    instance = get_object_or_404(Study, pk=study, queue__project=project)
    form = StudyEditForm(instance, request.POST or None)
    if form.is_valid():
        update_study(instance, **form.cleaned_data)
        messages.success(request, "The study's settings are saved.")
        return redirect("study-detail", project.pk, study)
    search = request.GET.get("q", "")[:150]
    memberships = get_participants(instance).filter(user__username__icontains=search)
    page = Paginator(memberships.order_by("-pk"), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {
        "row": summarize_study(instance),
        "form": form,
        "search": search,
        "page": page,
        "participants": [
            (member, participants.is_timed_out(instance.queue, member)) for member in page
        ],
    }
    return render(request, "annotation/accounts/study_detail.html", context)


@require_project_permission("manage")
@require_POST
def close_enrollment(request: ProjectRequest, project: Project, study: int) -> HttpResponse:
    close_study(get_object_or_404(Study, pk=study, queue__project=project))
    messages.success(request, "The study is closed. Those who have started may finish.")
    return redirect("studies", project.pk)


@require_project_permission("manage")
@require_POST
def release_participant(
    request: ProjectRequest, project: Project, study: int, participant: int
) -> HttpResponse:
    membership = get_object_or_404(project.memberships, study=study, user=participant)
    participants.release_slot(membership)
    messages.success(request, f"The slot of {membership.user} is free. Their work still counts.")
    return redirect("study-detail", project.pk, study)


@require_POST
@require_project_permission("annotate")
def leave_study(request: ProjectRequest, project: Project) -> HttpResponse:
    membership = get_object_or_404(
        project.memberships, user=request.user, study__isnull=False, queue__isnull=False
    )
    participants.leave_study(membership)
    return redirect("work", membership.queue_id)
