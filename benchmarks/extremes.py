"""Pages and commands at unusual sizes: a million items, 500 queues and 200 criteria.

Each figure is CPU time in seconds, on SQLite in a temporary installation.
"""

import json
import os
import resource
import subprocess
import sys
import time
from functools import partial
from itertools import product
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks.reports import PASSAGE, SENTENCES, create_simulated_project, insert_rows

SAMPLE_SIZE, QUEUE_COUNT, CRITERION_COUNT, OVERLAP = 1000, 500, 200, 3


def insert_series(model: Any, count: int, expressions: dict[str, str], **constants: Any) -> None:
    """Insert `count` rows. `expressions` are SQL in the row number `n`, which starts at 1."""
    from django.db import connection

    values = {
        field.column: field.get_db_prep_save(
            constants.get(field.attname, field.get_default()), connection
        )
        for field in model._meta.concrete_fields
        if field.column not in expressions and not field.primary_key
    }
    columns = ", ".join(map(connection.ops.quote_name, [*expressions, *values]))
    selected = ", ".join([*expressions.values(), *["%s"] * len(values)])
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {model._meta.db_table} ({columns}) WITH RECURSIVE series(n) AS "
            f"(SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {count}) "
            f"SELECT {selected} FROM series",
            list(values.values()),
        )


def create_large_project(size: int) -> None:
    """Create project 1, with `size` questions and pairs, and three finished leases for each."""
    from django.db import connection
    from django.utils.timezone import now

    from annotation import models

    project = models.Project.objects.create(name="large")
    for name in "ABCDE":
        project.systems.create(name=name)
        project.annotators.create(name=name, pseudonym=name)
    queue = project.queues.create(kind="preference", name="judged", overlap=OVERLAP)
    connection.disable_constraint_checking()
    question_columns = {"key": "'q' || n", "answerable": "n & 1"}
    insert_series(models.Question, size, question_columns, project_id=project.pk, split="train")
    passage = {"position": 0, "key": "p", "text": PASSAGE, "sentences": SENTENCES}
    insert_series(models.Passage, size, {"question_id": "n"}, **passage)
    insert_series(models.Ranking, size, {"question_id": "n"}, passages=[0])
    response_columns = {"ranking_id": "(n + 1) / 2", "system_id": "n %% 5 + 1"}
    insert_series(models.Response, 2 * size, response_columns, text="It opened in 1902.")
    insert_series(models.Pair, size, {"a_id": "2 * n - 1", "b_id": "2 * n"})
    item_columns = dict.fromkeys(("question_id", "subject", "sequence_number"), "n")
    counts = dict.fromkeys(("overlap", "assigned_count", "completed_count"), OVERLAP)
    insert_series(models.Item, size // OVERLAP, item_columns, queue_id=queue.pk, **counts)
    lease_columns = {"token": "1e9 + n", "item_id": "(n + 2) / 3", "annotator_id": "n %% 5 + 1"}
    lease = {"state": "done", "started": now(), "finished": now(), "seconds": 9}
    insert_series(
        models.Lease, size // OVERLAP * OVERLAP, lease_columns, queue_id=queue.pk, **lease
    )


def create_many_queues() -> int:
    """Return the id of a project with `QUEUE_COUNT` queues of 200 items."""
    from annotation.models import Item

    project = create_simulated_project("queues", {"answerability": 600})
    question_ids = list(project.questions.values_list("pk", flat=True))
    queues = [
        project.queues.create(kind="answerability", name=f"Queue {index}", criteria=[""])
        for index in range(QUEUE_COUNT)
    ]
    insert_rows(
        Item,
        (
            {"queue_id": queue.pk, "overlap": 1}
            | dict.fromkeys(("question_id", "subject", "sequence_number"), question_id)
            for queue, question_id in product(queues, question_ids)
        ),
    )
    return project.pk


def create_many_criteria() -> int:
    """Return the id of a project in which two people rate 50 responses on every criterion."""
    from annotation.models import Judgment, Response

    project, rng = create_simulated_project("criteria", {"rating": 750}), Random(0)
    keys = [f"criterion_{index}" for index in range(CRITERION_COUNT)]
    for key in keys:
        project.criteria.create(key=key, name=key)
    responses = Response.objects.filter(ranking__question__project=project)
    insert_rows(
        Judgment,
        (
            {"project_id": project.pk, "kind": "rating", "value": rng.randint(1, 5)}
            | {"question_id": question, "subject": subject, "criterion": key, "annotator_id": rater}
            for (subject, question), key, rater in product(
                responses.values_list("pk", "ranking__question"),
                keys,
                project.annotators.values_list("pk", flat=True)[:2],
            )
        ),
    )
    return project.pk


def measure_page(client: Any, path: str) -> float:
    start_time = time.process_time()
    response = client.get(path)
    assert response.status_code == 200 and response.getvalue(), path
    return round(time.process_time() - start_time, 2)


def measure_command(*arguments: str) -> float:
    cpu_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "candor", *arguments], check=True, stdout=sys.stderr)
    return round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before, 2)


@click.command(help=__doc__)
@click.option("--size", default=1_000_000, type=click.IntRange(1000), help="Questions and leases.")
def main(size: int) -> None:
    from candor.startup import start_application

    start_application()
    from django.contrib.auth.models import User
    from django.test import Client

    from annotation.judgments.registry import KIND_NAMES

    client = Client(headers={"host": "localhost"})
    client.force_login(User.objects.create_superuser("admin"))
    get_seconds = partial(measure_page, client)
    create_large_project(size)
    get_seconds("/projects/1/")
    sample_options = "--project", "large", "--limit", str(SAMPLE_SIZE)
    seconds = {
        "command start-up": measure_command("user", "add", "late"),
        **{
            f"sample {kind}": measure_command("queue", "create", kind, *sample_options)
            for kind in KIND_NAMES
        },
        "hours.csv": get_seconds("/projects/1/quality/hours.csv"),
        "first page of questions": get_seconds("/projects/1/questions/"),
        "last page of questions": get_seconds(f"/projects/1/questions/?page={size // 50}"),
        "home page with many queues": get_seconds(f"/projects/{create_many_queues()}/"),
    }
    warm_up = create_simulated_project("warm-up", {"rating": 750})
    get_seconds(f"/projects/{warm_up.pk}/report/")
    seconds["report with many criteria"] = get_seconds(
        f"/projects/{create_many_criteria()}/report/"
    )
    print(json.dumps(seconds))


if __name__ == "__main__":
    with TemporaryDirectory() as home:
        os.environ.pop("DATABASE_URL", None)
        os.environ.pop("CANDOR_STORAGE_URL", None)
        os.environ["CANDOR_HOME"] = home
        main()
