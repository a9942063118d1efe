"""A job's child process, which is killed when the attempt ends."""

import os
import selectors
import signal
import subprocess
from codecs import getincrementaldecoder
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from jobs.execution import JobContext

POLL_INTERVAL_SECONDS = 0.02


def run_child_process(
    context: JobContext,
    command: list[str],
    working_directory: Path,
    env: Mapping[str, str],
    on_line: Callable[[bytes], None],
) -> int:
    """Run `command` and return its exit code.

    Each line of standard output goes to `on_line`, and standard error to the job's log. Raises
    JobStoppedError, after killing the process tree, if the attempt must stop.
    """
    with subprocess.Popen(
        command,
        cwd=working_directory,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as child:
        try:
            assert child.stdout and child.stderr
            stdout, stderr = child.stdout.fileno(), child.stderr.fileno()
            relay_output(context, stdout, stderr, on_line, lambda: child.poll() is not None)
            return child.returncode
        finally:
            kill_process_tree(child)


def relay_output(
    context: JobContext,
    stdout: int,
    stderr: int,
    on_line: Callable[[bytes], None],
    has_finished: Callable[[], bool],
) -> None:
    """Pass lines of `stdout` to `on_line` and `stderr` to the job's log, until `has_finished()`.

    Raises JobStoppedError if the attempt must stop.
    """
    decoder, partial_line = getincrementaldecoder("utf-8")("replace"), b""
    with selectors.DefaultSelector() as selector:
        selector.register(stdout, selectors.EVENT_READ)
        selector.register(stderr, selectors.EVENT_READ)
        while True:
            context.raise_if_stopped()
            is_finished = has_finished()
            ready_pipes = selector.select(0.01 if is_finished else POLL_INTERVAL_SECONDS)
            if is_finished and not ready_pipes:
                return
            for pipe, _ in ready_pipes:
                chunk = os.read(pipe.fd, 65536)
                if not chunk:
                    selector.unregister(pipe.fd)
                elif pipe.fd == stderr:
                    context.write_log(decoder.decode(chunk))
                else:
                    *lines, partial_line = (partial_line + chunk).split(b"\n")
                    for line in lines:
                        on_line(line)


def kill_process_tree(child: subprocess.Popen[bytes]) -> None:
    """Kill `child`, its descendants (which may have left its process group) and that group."""
    with suppress(psutil.Error):
        is_alive = child.poll() is None
        for process in psutil.Process(child.pid).children(recursive=True) if is_alive else []:
            with suppress(psutil.Error):
                process.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child.pid, signal.SIGKILL)
