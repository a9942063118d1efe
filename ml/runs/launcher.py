"""The command and environment of a stage's process, and the interpretation of its exit."""

import os
import signal
import socket
import sys
from pathlib import Path
from typing import Any

import msgspec
from django.core.exceptions import ValidationError

from jobs.devices import get_devices_per_job
from jobs.execution import DISK_FULL_MESSAGE, JobCrashedError
from jobs.secret_variables import SECRET_VARIABLE_PREFIXES
from ml.contracts.results import OUTCOME_FILE

SPEC_FILE = "spec.json"
PYTHON_COMMAND = [sys.executable, "-P"]
STAGE_ARGUMENTS = ["-m", "ml", SPEC_FILE]
DISTRIBUTED_STAGES = ("sft", "reward", "dpo", "rloo")
# glibc otherwise unmaps every large tensor when it is freed, which causes page faults on reuse.
ALLOCATOR_VARIABLES = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}
# torchrun logs this for a process that was killed, and itself exits with code 1.
KILLED_LOG_TEXT = "Signal 9 (SIGKILL)"
KILLED_MESSAGE = (
    "The training process was killed repeatedly, most likely because it ran out of memory: "
    "lower batch_size or max_length, or choose a smaller model."
)


def build_command(stage: str) -> list[str]:
    process_count = get_devices_per_job()
    if process_count == 1 or stage not in DISTRIBUTED_STAGES:
        return [*PYTHON_COMMAND, *STAGE_ARGUMENTS]
    # Two jobs on one machine must not share torchrun's default port.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # Unlike `accelerate launch`, torchrun reads no saved config, which could name other GPUs.
    options = f"--nproc-per-node {process_count} --master-addr 127.0.0.1 --master-port {port}"
    torchrun_command = [*PYTHON_COMMAND, "-m", "torch.distributed.run", *options.split()]
    return [*torchrun_command, "--no-python", *PYTHON_COMMAND, *STAGE_ARGUMENTS]


def build_environment() -> dict[str, str]:
    return ALLOCATOR_VARIABLES | {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(SECRET_VARIABLE_PREFIXES)
    }


def read_outcome(output_directory: Path, exit_code: int, log_tail: str) -> dict[str, Any]:
    """Return the encoded `Outcome` of a stage that succeeded.

    Raises ValidationError for an error that the stage reported, and JobCrashedError if it exited
    without an outcome.
    """
    path = output_directory / OUTCOME_FILE
    outcome = msgspec.json.decode(path.read_bytes()) if path.exists() else None
    if outcome is not None and not outcome.get("error"):
        # JSON has no NaN: a metric that could not be computed arrives as null.
        metrics = outcome.get("figures", {}).items()
        return outcome | {"figures": {name: value for name, value in metrics if value is not None}}
    # Libraries raise different errors for a full disk, and the outcome may not have been written.
    if "No space left on device" in log_tail:
        raise ValidationError(DISK_FULL_MESSAGE)
    # The surviving processes report only the lost connection.
    if exit_code == -signal.SIGKILL or KILLED_LOG_TEXT in log_tail:
        raise JobCrashedError(KILLED_MESSAGE)
    if outcome:
        raise ValidationError(outcome["error"])
    raise JobCrashedError(f"The training process ended with code {exit_code}; the log may say why.")
