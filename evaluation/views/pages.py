"""The report, a table's own page, and freezing."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_GET, require_POST

from annotation.models import Project
from annotation.permissions import ProjectRequest, require_project_permission
from evaluation.forms import FilterForm, list_judge_switches, list_removable_conditions
from evaluation.renderers.files import get_methods_text
from evaluation.reports import freezing
from evaluation.reports.services import MAX_LIVE_JUDGMENTS, Report, exceeds_live_limit
from evaluation.tables import TABLES
from evaluation.views.query import build_scope_context, parse_frozen_id, parse_report_query


@require_GET
@require_project_permission("read")
def show_report(request: ProjectRequest, project: Project) -> HttpResponse:
    """Return the page of all tables, or the progress of a report that is being frozen."""
    if (frozen_id := parse_frozen_id(request)) is not None:
        frozen_report = get_object_or_404(project.frozen_reports, pk=frozen_id)
        if not frozen_report.sha256:
            return render(
                request,
                "evaluation/reports/freezing.html",
                {"frozen": frozen_report, "job": frozen_report.job},
            )
    frozen_reports = project.frozen_reports.select_related("job").defer("job__log").order_by("-pk")
    is_over_limit = frozen_id is None and exceeds_live_limit(project)
    context = {
        "frozen_reports": frozen_reports,
        "exceeds_live_limit": is_over_limit,
        "max_live_judgments": MAX_LIVE_JUDGMENTS,
    }
    return _render_with_filter(
        request,
        "evaluation/reports/report.html",
        context,
        None if is_over_limit else _build_report_context,
    )


@require_GET
@require_project_permission("read")
def show_table(request: ProjectRequest, project: Project, table: str) -> HttpResponse:
    """Return the page of one table with all its plots and panels, or raise Http404."""
    if table not in TABLES:
        raise Http404
    context: dict[str, Any] = {"detailed": True}
    if not TABLES[table].is_assistable:
        context["judge_switches"] = []
    return _render_with_filter(
        request, "evaluation/reports/table.html", context, _build_table_context, table
    )


@require_POST
@require_project_permission("read")
def freeze_report(request: ProjectRequest, project: Project) -> HttpResponse:
    """Queue the freezing job and redirect to its report."""
    title, where = request.POST.get("title", ""), request.POST.getlist("where")
    names, assisted_by = "manage" in request.can, request.POST.getlist("assisted_by")
    return redirect(
        freezing.start_freeze_job(project, title, where, request.user, names, assisted_by)
    )


@require_POST
@require_project_permission("manage")
def delete_frozen_report(request: ProjectRequest, project: Project, frozen: int) -> HttpResponse:
    """Delete the frozen report with its files, and redirect to the live report."""
    frozen_report = get_object_or_404(project.frozen_reports, pk=frozen)
    freezing.delete_frozen_report(frozen_report, request.user)
    messages.success(request, f'"{frozen_report}" is deleted.')
    return redirect("report", project.pk)


def _build_report_context(report: Report) -> dict[str, Any]:
    sections = report.get_sections(detailed=False)
    return build_scope_context(report) | {
        "sections": [section for section in sections if section.result.rows],
        "empty_sections": [section for section in sections if not section.result.rows],
        "methods": get_methods_text(report, sections),
    }


def _build_table_context(report: Report, table: str) -> dict[str, Any]:
    return build_scope_context(report) | {"section": report.get_section(table)}


def _render_with_filter(
    request: ProjectRequest,
    template: str,
    context: dict[str, Any],
    build_context: Callable[..., dict[str, Any]] | None,
    *arguments: str,
) -> HttpResponse:
    """Render `template`. An invalid filter is shown beside its conditions, with status 400."""
    filter_form, assisted_by = FilterForm(request), request.GET.getlist("assisted_by")
    if filter_form.is_valid():
        where = dict.fromkeys([*request.GET.getlist("where"), *filter_form.get_conditions()])
        query = {"where": list(where), "assisted_by": assisted_by}
        return redirect(f"{request.path}?{urlencode(query, doseq=True)}")
    context = {
        "form": filter_form,
        "conditions": list_removable_conditions(request),
        "judge_switches": list_judge_switches(request),
        "linked": True,
    } | context
    try:
        if build_context:
            context |= parse_report_query(request).compute(build_context, *arguments)
    except ValidationError as error:
        return render(request, template, context | {"errors": error.messages}, status=400)
    return render(request, template, context)
