"""`candor queue`."""

from typing import Any

import click
lazy from django.conf import settings
lazy from django.urls import reverse

from candor.cli.base import (
    SPLIT_CHOICE,
    json_option,
    print_result,
    project_option,
    require_application,
)
lazy from annotation.judgments.registry import KIND_NAMES
lazy from annotation.projects.services import find_project
lazy from annotation.queues.best_arm.state import BestArmConfig
lazy from annotation.queues.sampling import Selection
lazy from annotation.queues.services import create_queue


@click.group()
def queue() -> None:
    """Create annotation queues."""


@queue.command()
@click.argument("kind", metavar="answerability|writing|preference|rating")
@project_option
@click.option("--overlap", type=int, default=1, show_default=True, help="Judgments per item.")
@click.option(
    "--most-overlap",
    "max_overlap",
    default=0,
    help="Maximum overlap, for items whose annotators disagree.",
)
@click.option(
    "--race",
    "is_best_arm",
    is_flag=True,
    help="Best-arm identification: choose pairs adaptively until the best system is known.",
)
@click.option("--confidence", default=0.95, show_default=True, help="Confidence level for --race.")
@click.option("--margin", default=0.05, show_default=True, help="Equivalence margin for --race.")
@click.option("--limit", type=click.IntRange(1, 10**9), help="Take a balanced random sample.")
@click.option("--name", default="", help="The name shown to annotators.")
@click.option("--split", type=SPLIT_CHOICE)
@click.option("--system", "systems", multiple=True, help="Only these systems' responses.")
@click.option("--search", default="", help="Only questions with these words, or this id.")
@click.option("--only-new", is_flag=True, help="Exclude items that are already judged or queued.")
@click.option("--seed", type=int, default=0, show_default=True)
@json_option
@require_application
def create(
    kind: str,
    project: str,
    overlap: int,
    max_overlap: int,
    is_best_arm: bool,
    confidence: float,
    margin: float,
    name: str,
    split: str | None,
    as_json: bool,
    **selection_options: Any,
) -> None:
    """Create a queue. Items that are not yet judged or queued come first."""
    kind = click.Choice(KIND_NAMES).convert(kind, None, None)
    best_arm_config = BestArmConfig(confidence, margin) if is_best_arm else None
    new_queue = create_queue(
        find_project(project),
        kind,
        Selection(split or "", **selection_options),
        name,
        overlap,
        max_overlap=max_overlap,
        best_arm_config=best_arm_config,
    )
    item_count = new_queue.items.count()
    url = settings.PUBLIC_URL + reverse("work", args=[new_queue.pk])
    summary = f'Queue {new_queue.pk}, "{new_queue.name}", has {item_count:,} items. '
    summary += f"Annotators work at {url}"
    print_result(as_json, {"id": new_queue.pk, "items": item_count, "url": url}, summary)
