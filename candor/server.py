"""The HTTP server: waitress, with a separate thread pool for each class of request.

One event loop holds every connection, so an idle connection costs no thread, and neither does a
request that waits for its pool. Slow requests can therefore delay only requests of their own class.
"""

import re
import resource
import socket
import sys
import time
from copy import copy
from dataclasses import dataclass
from typing import Any
from wsgiref.types import WSGIApplication

from waitress import create_server as create_waitress_server
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer
from waitress.task import ThreadedTaskDispatcher

# macOS refuses a higher soft limit, whatever the hard limit is.
MAX_FILE_DESCRIPTORS = 10_240
# A request thread gives up the GIL at every query, and waits this long for a CPU-bound thread
# (a report, an export) to return it. Python's default of 5 ms adds up to a second for one submit.
GIL_SWITCH_INTERVAL_SECONDS = 0.0005
SHUTDOWN_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class ThreadPool:
    name: str
    thread_count: int
    url_pattern: str
    """Matched at the start of `PATH?QUERY`."""
    max_buffered_bytes: int = 16 * 2**20
    """The thread blocks when the client is this far behind. Past 1 MB the buffer is a file."""


PROJECT_PREFIX = r"(/api/v1)?/projects/\d+"
REPORT_PATHS = r"reports?[/.]|comparison|plans/|refusal-queue|label-errors|jobs/evaluate"
THREAD_POOLS = (
    ThreadPool("annotation", 6, r"/(work|static|api/v1/(queues|leases))/|/healthz"),
    ThreadPool("reports", 3, rf"{PROJECT_PREFIX}/({REPORT_PATHS})"),
    # An export reads the database while it streams, so it never waits for a slow client.
    ThreadPool("exports", 2, rf"{PROJECT_PREFIX}/exports/([^?]|\?(.*&)?file=)", sys.maxsize),
    # A model can exceed the temporary directory's free space, and its download runs no query.
    ThreadPool("model downloads", 3, rf"{PROJECT_PREFIX}/(models|jobs)/\d+/(download|predictions)"),
    ThreadPool("pages", 6, ""),
)


def select_thread_pool(url: str) -> ThreadPool:
    """Return the first pool whose pattern matches `url`. The last pool matches every URL."""
    return next(pool for pool in THREAD_POOLS if re.match(pool.url_pattern, url))


class RoutingDispatcher:
    """Implements waitress's task dispatcher interface over THREAD_POOLS."""

    def __init__(self) -> None:
        self.dispatchers = {pool: ThreadedTaskDispatcher() for pool in THREAD_POOLS}
        for pool, dispatcher in self.dispatchers.items():
            dispatcher.set_thread_count(pool.thread_count)

    def add_task(self, channel: HTTPChannel) -> None:
        request = channel.requests[0]
        # A malformed request may have no path.
        pool = select_thread_pool("" if request.error else f"{request.path}?{request.query}")
        channel.adj = copy(channel.adj)
        channel.adj.outbuf_high_watermark = pool.max_buffered_bytes
        self.dispatchers[pool].add_task(channel)

    def shutdown(self) -> None:
        """Wait up to SHUTDOWN_TIMEOUT_SECONDS for running requests, and cancel queued ones."""
        for dispatcher in self.dispatchers.values():
            dispatcher.set_thread_count(0)
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        for dispatcher in self.dispatchers.values():
            dispatcher.shutdown(timeout=max(deadline - time.monotonic(), 0.1))


def create_server(
    application: WSGIApplication, listener: socket.socket, **options: Any
) -> BaseWSGIServer:
    """Return a server on `listener`, to be started with `run()`. `options` are waitress's.

    This raises the process's file descriptor limit and shortens its GIL switch interval.
    """
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    return create_waitress_server(
        application,
        sockets=[listener],
        _dispatcher=RoutingDispatcher(),
        # The other half is for buffer files, stored files and database connections.
        connection_limit=raise_file_descriptor_limit() // 2,
        # select() cannot watch a descriptor above 1023.
        asyncore_use_poll=True,
        **options,
    )


def raise_file_descriptor_limit() -> int:
    """Raise the soft limit toward MAX_FILE_DESCRIPTORS, and return the number that may be used."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    target = MAX_FILE_DESCRIPTORS
    if hard_limit != resource.RLIM_INFINITY:
        target = min(target, hard_limit)
    if soft_limit != resource.RLIM_INFINITY and soft_limit < target:
        resource.setrlimit(resource.RLIMIT_NOFILE, (target, hard_limit))
    return target
