"""Health checks of an installation. Each returns a state, and a message with any remedy."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit
from uuid import uuid4

from django.conf import settings
from django.core import checks
from django.core.exceptions import ValidationError
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection

from annotation.accounts.public_url import has_loopback_url
from annotation.integrity.invariants import find_violations
from annotation.integrity.repair import repair_project
from annotation.models import Project
from candor.startup import start_application
from jobs.devices import can_train, find_gpu_errors, get_worker_specs, list_gpus
from jobs.installer import get_unfinished_install
from jobs.models import JobQueue, Worker
from ml.runs import storage as run_storage
lazy from annotation.db.sqlite_wal import has_checkpoint_race
lazy from jobs.broker import SQLITE_FILE, app

CheckState = Literal["ok", "warning", "failed"]
Finding = tuple[CheckState, str]
MIN_FREE_BYTES = 2**30


@dataclass(frozen=True)
class CheckResult:
    name: str
    state: CheckState
    detail: str


def check_database() -> Finding:
    start_application()
    name = connection.settings_dict["NAME"]
    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            (quick_check_result,) = cursor.execute("PRAGMA quick_check(1)").fetchone()
        if quick_check_result != "ok":
            return "failed", f"{name} is damaged ({quick_check_result}). Restore a backup."
        if has_checkpoint_race():
            return "warning", (
                f"{name} is intact. Before 3.51.3, SQLite can in rare cases lose a write when "
                "several processes use a file. Upgrade Python's SQLite, or use PostgreSQL."
            )
    return "ok", f"{connection.display_name}, {name}"


def check_and_repair_data() -> Finding:
    """Check each project's invariants, and repair the projects that break one."""
    state: CheckState = "ok"
    messages = []
    for project in Project.objects.order_by("pk"):
        if not (violations := find_violations(project)):
            continue
        archive_path = repair_project(project, violations)
        messages.append(f'Repaired "{project}", which had {"; ".join(map(str, violations))}.')
        if archive_path:
            messages.append(f"Judgments and decisions that had no subject moved to {archive_path}.")
        if remaining_violations := find_violations(project):
            messages.append(
                f"It still has {'; '.join(map(str, remaining_violations))}. Restore a backup."
            )
        state = "failed" if remaining_violations or state == "failed" else "warning"
    return state, " ".join(messages) or "every project's queues and judgments are consistent"


def check_broker() -> Finding:
    with app.connection_for_write() as broker_connection:
        broker_connection.ensure_connection(max_retries=0)
    if not settings.REDIS_URL:
        return "ok", f"SQLite, {SQLITE_FILE}"
    return "ok", f"Redis at {urlsplit(settings.REDIS_URL).netloc.rpartition('@')[2]}"


def check_storage() -> Finding:
    location, probe = settings.STORAGE_URL or settings.MEDIA_ROOT, uuid4().hex
    name = default_storage.save(f"probe-{probe}", ContentFile(probe.encode()))
    try:
        if b"".join(run_storage.stream_file(name)) != probe.encode():
            return "failed", f"{location} returned different bytes than were written."
    finally:
        default_storage.delete(name)
    return "ok", f"{location} can be written and read"


def check_stored_files() -> Finding:
    """Check that storage has every file that a job or a model references."""
    referenced_names = run_storage.get_referenced_files()
    missing_names = referenced_names - set(run_storage.list_files(run_storage.ROOT))
    # Query again: a model may have been deleted while storage was listed.
    if missing_names := missing_names & run_storage.get_referenced_files():
        return "failed", (
            f"Storage lacks {len(missing_names):,} of the jobs' {len(referenced_names):,} files, "
            f"such as {min(missing_names)}. Every machine needs the same CANDOR_STORAGE_URL."
        )
    return (
        "ok",
        f"storage has every file that a job or a model points to ({len(referenced_names):,})",
    )


def check_disk_space() -> Finding:
    free_bytes = shutil.disk_usage(settings.HOME).free
    message = f"{free_bytes / 2**30:,.1f} GiB free in {settings.HOME}"
    return (
        ("ok", message)
        if free_bytes >= MIN_FREE_BYTES
        else ("warning", f"{message}. A model may not fit.")
    )


def check_workers() -> Finding:
    worker_counts = Counter(Worker.get_live_workers().values_list("queue", flat=True))
    message = ", ".join(f"{worker_counts[queue]} on the {queue} queue" for queue in JobQueue)
    if all(worker_counts[queue] for queue in JobQueue):
        return "ok", message
    return "warning", f"{message}. Jobs wait until `candor serve` or `candor worker` runs."


def check_devices() -> Finding:
    if install := get_unfinished_install():
        return "warning", install.message
    if not can_train():
        return "warning", 'This machine cannot train. For that, pip install ".[ml]" in a checkout.'
    if errors := find_gpu_errors():
        return "failed", " ".join([*errors.values(), "Such a GPU takes no jobs."])
    return "ok", "trains on " + "; ".join(spec.device for spec in get_worker_specs(JobQueue.GPU))


def check_settings() -> Finding:
    is_loopback = has_loopback_url()
    check_messages = checks.run_checks(include_deployment_checks=settings.BEHIND_TLS)
    warnings = [
        message.msg
        for message in check_messages
        if message.is_serious(checks.WARNING) and not message.is_silenced()
    ]
    if not is_loopback and not settings.BEHIND_TLS:
        warnings.append(
            "Passwords cross the network unencrypted: put TLS in front, and set CANDOR_URL."
        )
    if settings.STORAGE_URL and not os.environ.get("CANDOR_SECRET_KEY"):
        warnings.append(
            "Web processes share sessions only if they have the same CANDOR_SECRET_KEY."
        )
    if settings.STORAGE_URL and not settings.REDIS_URL:
        warnings.append("Without REDIS_URL, workers on other machines start jobs late.")
    return ("warning", " ".join(warnings)) if warnings else ("ok", f"serves {settings.PUBLIC_URL}")


CHECKS: dict[str, Callable[[], Finding]] = {
    "database": check_database,
    "data": check_and_repair_data,
    "broker": check_broker,
    "storage": check_storage,
    "files": check_stored_files,
    "disk": check_disk_space,
    "workers": check_workers,
    "devices": check_devices,
    "settings": check_settings,
}
DEPENDENCIES = {"data": ("database",), "files": ("database", "storage"), "workers": ("database",)}


def run_checks() -> list[CheckResult]:
    """Run every check and return the results. A check is skipped if a dependency failed."""
    results: dict[str, CheckResult] = {}
    finding: Finding
    for name, check in CHECKS.items():
        failed_dependencies = [
            dependency
            for dependency in DEPENDENCIES.get(name, ())
            if results[dependency].state == "failed"
        ]
        try:
            finding = (
                ("warning", f"Not checked without the {failed_dependencies[0]}.")
                if failed_dependencies
                else check()
            )
        except ValidationError as error:
            finding = "failed", " ".join(error.messages)
        except Exception as error:  # Clients raise their own types; later checks must still run.
            finding = "failed", " ".join(str(error).split())
        results[name] = CheckResult(name, *finding)
    return list(results.values())


def run_training_checks() -> list[CheckResult]:
    """Return a check for each stage on the CPU and on each GPU, from `ml.training.diagnostics`."""
    if not can_train():
        return [CheckResult("devices", "failed", check_devices()[1])]
    command = [sys.executable, "-P", "-m", "ml.training.diagnostics", "--json", *list_gpus()]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    checks = [CheckResult(**json.loads(line)) for line in process.stdout.splitlines()]
    if process.returncode and all(check.state == "ok" for check in checks):
        checks.append(CheckResult("devices", "failed", process.stderr.strip().rpartition("\n")[2]))
    return checks
