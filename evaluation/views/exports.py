"""The export page and its downloads."""

from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Count, Q, Sum
from django.http import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_GET

from annotation import audit
from annotation.db.counts import count_rows
from annotation.judgments.aggregation import get_valid_decisions
from annotation.judgments.counts import count_judgments
from annotation.models import Lease, Project, Response
from annotation.permissions import ProjectRequest, require_project_permission
from evaluation.exports import services as export_services
from evaluation.exports import writers

DESCRIPTIONS = {
    "preferences": "A row for each judgment of a pair. It imports again without loss. "
    "trl has a row for each resolved pair, without ties, identical responses or the test split.",
    "ratings": "A row for each score.",
    "labels": "Sentences, passages and rankings, with written answers and refusals.",
    "questions": "With their passages and rankings, as imports read them.",
    "responses": "What each system said.",
    "dataset": "Resolved labels and refusals in the Enhanced-CAsT-Answerability (ECA) format, "
    "with splits and a card. Chat rows are for fine-tuning elsewhere, without the test split.",
}
FORMAT_LABELS = {
    "csv": "CSV",
    "jsonl": "JSON Lines",
    "xlsx": "Excel",
    "parquet": "Parquet",
    "zip": "Zip",
    "messages": "Chat rows",
}


@require_GET
@require_project_permission("read")
def show_exports(request: ProjectRequest, project: Project) -> HttpResponseBase:
    """Return the export page, or with `?file=KIND.FORMAT` the download."""
    query, errors = request.GET, []
    if "file" in query:
        if query.get("names") and "manage" not in request.can:
            raise PermissionDenied("Only a manager may export annotators' names.")
        kind, _, output_format = query["file"].partition(".")
        where = [
            line for text in query.getlist("where") for line in text.splitlines() if line.strip()
        ]
        options = {"resolved": bool(query.get("resolved")), "names": bool(query.get("names"))}
        try:
            export = export_services.create_export(
                project, kind, output_format, where=where, user=request.user, **options
            )
            return export_services.build_download_response(export)
        except ValidationError as error:
            errors = error.messages
    context = {"kinds": _describe_export_kinds(project), "errors": errors, "query": query}
    return render(request, "evaluation/exports/index.html", context, status=400 if errors else 200)


@require_GET
@require_project_permission("manage")
def export_hours(request: ProjectRequest, project: Project) -> HttpResponseBase:
    """Return each annotator's items and hours by queue, including practice, gold and late work."""
    queues = {queue.pk: (queue.name, queue.kind) for queue in project.queues.all()}
    # Grouping by ids follows an index, whereas grouping by names would sort every lease.
    totals = list(
        Lease.objects.filter(queue__in=queues)
        .values_list("queue", "annotator")
        .annotate(Count("finished"), total=Sum("seconds", filter=Q(finished__isnull=False)))
    )
    annotators = {row.pk: (row.name, row.pseudonym) for row in project.annotators.all()}
    columns = dict.fromkeys(("annotator", "pseudonym", "queue", "kind", "items", "hours"), str)
    rows = sorted(
        (*annotators[annotator], *queues[queue], item_count, round((seconds or 0) / 3600, 4))
        for queue, annotator, item_count, seconds in totals
        if item_count
    )
    audit.record_audit_entry(request.user, "export", project, "hours, with names")
    chunks = writers.encode_csv(writers.ExportTable(dict(columns), rows))
    return export_services.build_download_response(
        export_services.Export("hours.csv", export_services.CONTENT_TYPES["csv"], chunks)
    )


def _describe_export_kinds(project: Project) -> list[dict[str, Any]]:
    questions = project.questions.filter(withdrawn=False)
    responses = Response.objects.filter(
        ranking__question__project=project, ranking__question__withdrawn=False
    )
    counts = {
        "preferences": count_judgments(project, "preference", any_origin=True),
        "ratings": count_judgments(project, "rating", any_origin=True),
        "questions": count_rows(questions),
        "responses": count_rows(responses),
    }
    decided_kinds = {
        export_kind
        for export_kind, kind in [("preferences", "preference"), ("ratings", "rating")]
        if get_valid_decisions(project, kind).exists()
    }
    return [
        {
            "name": kind,
            "title": "Data set" if kind == "dataset" else kind.capitalize(),
            "description": description,
            "count": counts.get(kind),
            "is_empty": not counts.get(kind, True) and kind not in decided_kinds,
            "formats": [
                (output_format, FORMAT_LABELS.get(output_format, output_format))
                for output_format in export_services.FORMATS_BY_KIND[kind]
            ],
        }
        for kind, description in DESCRIPTIONS.items()
        if counts["questions"]
    ]
