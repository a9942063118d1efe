"""The cost of a judgment, a page and a command as a project grows.

Server times are CPU times, so other load on the machine affects them little. The last line of
output is one JSON object.
"""

import json
import resource
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks.label_studio import measure_annotation
from benchmarks.web.simulated_judgments import insert_judgments
from tests.support.cluster.clients import JUDGMENTS_BY_KIND, Client
from tests.support.cluster.corpus import OVERLAP, write_pairs
from tests.support.cluster.hosts import CANDOR_COMMAND, Host, WebServer
from tests.support.cluster.servers import Server, run_postgres
from tests.support.manager_urls import list_manager_urls

PROJECT_OPTION = "--project", "timed"
JUDGMENTS_PER_CLIENT = 60
CLIENT_COUNT = 16
UNJUDGED_COUNT = 900


def measure_project(
    host: Host, size: int, kinds: list[str], servers: list[Server], seed: int
) -> dict[str, Any]:
    """Build a project with `size` items in a queue of each kind, and measure commands and pages."""
    write_pairs(host.home / "pairs.csv", size, seed)
    (admin,) = host.run_candor("user", "add", "admin", "--admin")["users"]
    commands = {
        "import": measure_command(
            host, "import", "preferences", host.home / "pairs.csv", *PROJECT_OPTION
        )
    }
    names = [f"annotator{index}" for index in range(CLIENT_COUNT)]
    users = host.run_candor("user", "add", *names, *PROJECT_OPTION, "--role", "annotator")["users"]
    host.execute_sql("""
        INSERT INTO annotation_annotator (project_id, user_id, name, pseudonym, is_excluded)
        SELECT 1, id, username, username, false FROM auth_user
        WHERE NOT is_superuser ORDER BY id""")
    for queue_id, kind in enumerate(kinds, 1):
        options = "--overlap", OVERLAP, "--limit", size
        commands[f"queue create {kind}"] = measure_command(
            host, "queue", "create", kind, *PROJECT_OPTION, *options
        )
        insert_judgments(host, queue_id, kind, UNJUDGED_COUNT)
    if servers:
        host.execute_sql("VACUUM ANALYZE")  # Autovacuum would have run during that many judgments.
    commands["doctor"] = measure_command(host, "doctor")
    commands["user add"] = measure_command(
        host, "user", "add", "late", *PROJECT_OPTION, "--role", "annotator"
    )
    if size <= 100_000:  # `benchmarks.files` and `benchmarks.reports` cover larger sizes.
        output_stem = host.home / "out"
        commands["export"] = measure_command(
            host, "export", "preferences", *PROJECT_OPTION, "-o", f"{output_stem}.csv"
        )
        commands["report"] = measure_command(host, "report", "leaderboard", *PROJECT_OPTION)
        commands["backup"] = measure_command(host, "backup", f"{output_stem}.zip")

    return measure_server(host, admin, users, kinds, servers) | {"command_cpu_s": commands}


def measure_server(
    host: Host,
    admin: dict[str, str],
    users: list[dict[str, str]],
    kinds: list[str],
    servers: list[Server],
) -> dict[str, Any]:
    """Start a web server, and measure its start-up, judgments, throughput and pages."""
    web, start_time = WebServer(host), time.monotonic()
    with web:
        manager = Client(web.url, admin)
        manager.send_request("GET", "/signin/")
        startup = {
            "seconds": round(time.monotonic() - start_time, 2),
            "cpu_s": get_cpu_seconds([web]),
        }
        startup["idle_mb"] = round(web.list_processes()[0].memory_info().rss / 2**20)
        clients = [Client(web.url, user) for user in users]
        for client in (manager, *clients[:OVERLAP]):
            client.sign_in()

        def measure_cpu_ms(action: Callable[..., object], *arguments: Any) -> float:
            cpu_before = get_cpu_seconds([web, *servers])
            action(*arguments)
            return 1000 * (get_cpu_seconds([web, *servers]) - cpu_before)

        judgments = {}
        for queue_id, kind in enumerate(kinds, 1):
            for interface in ("api", "page"):
                clients[0].submit_judgments(queue_id, kind, interface, 8)
                total_ms = sum(
                    measure_cpu_ms(
                        client.submit_judgments, queue_id, kind, interface, JUDGMENTS_PER_CLIENT
                    )
                    for client in clients[:OVERLAP]
                )
                judgments[f"{kind}/{interface}"] = round(
                    total_ms / JUDGMENTS_PER_CLIENT / OVERLAP, 1
                )
        # The server may have closed an idle connection. A closed client reconnects by itself.
        for client in clients:
            client.connection.close()
        start_time = time.monotonic()
        with ThreadPoolExecutor(CLIENT_COUNT) as pool:
            futures = [
                pool.submit(client.submit_judgments, 1, kinds[0], "api", JUDGMENTS_PER_CLIENT)
                for client in clients
            ]
        for future in futures:
            future.result()
        rate = CLIENT_COUNT * JUDGMENTS_PER_CLIENT / (time.monotonic() - start_time)
        manager.connection.close()
        manager.headers["Authorization"] = f"Token {manager.token}"
        pages = {
            path: round(median(measure_cpu_ms(manager.send_request, "GET", path) for _ in range(3)))
            for path in list_manager_urls()
        }
    return {
        "cpu_ms_per_judgment": judgments,
        f"judgments_per_s_with_{CLIENT_COUNT}": round(rate),
        "page_cpu_ms": dict(sorted(pages.items(), key=lambda page: -page[1])),
        "start": startup,
    }


def get_cpu_seconds(servers: list[Server]) -> float:
    return round(
        sum(
            sum(process.cpu_times()[:4])
            for server in servers
            for process in server.list_processes()
        ),
        2,
    )


def measure_command(host: Host, *arguments: Any) -> float:
    cpu_before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    host.run_command([*CANDOR_COMMAND, *arguments])
    return round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before, 2)


@click.command(help=__doc__)
@click.option("--size", "sizes", multiple=True, type=click.IntRange(1000), default=[1000, 100_000])
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(list(JUDGMENTS_BY_KIND)),
    help="Default: all.",
)
@click.option("--postgresql", is_flag=True, help="Use PostgreSQL, and include its CPU time.")
@click.option("--label-studio", type=click.Path(exists=True), help="Its executable.")
@click.option("--seed", default=0, help="Random seed of the texts.")
def main(
    sizes: list[int], kinds: list[str], postgresql: bool, label_studio: Path, seed: int
) -> None:
    kinds = sorted(kinds or JUDGMENTS_BY_KIND, key=lambda kind: kind != "preference")
    results: dict[int, Any] = {}
    for size in sizes:
        with ExitStack() as stack:
            directory = Path(stack.enter_context(TemporaryDirectory(prefix="candor-web-")))
            databases = [stack.enter_context(run_postgres())] if postgresql else []
            host = Host(
                directory / "home", databases[0].create_database("timed") if databases else {}
            )
            results[size] = measure_project(host, size, kinds, [*databases], seed)
            results[size]["command_cpu_s"]["--help"] = measure_command(host, "--help")
        if label_studio:
            single_client = measure_annotation(label_studio, size, 1)
            many_clients = measure_annotation(label_studio, size, CLIENT_COUNT)
            result = results[size]
            result["label_studio"] = {
                "alone": single_client,
                "crowd": many_clients,
                "times_our_cpu": round(
                    single_client["server_cpu_ms_per_judgment"] / get_max_judgment_cost(result), 1
                ),
                "times_its_rate": round(
                    result[f"judgments_per_s_with_{CLIENT_COUNT}"]
                    / many_clients["judgments_per_s"],
                    1,
                ),
            }
        click.echo(f"{size:,} items: {json.dumps(results[size], indent=2)}", err=True)
    costs = {size: get_max_judgment_cost(result) for size, result in results.items()}
    growth = round(costs[max(costs)] / costs[min(costs)], 2)
    print(json.dumps({"cpu_ms_per_judgment": costs, "growth": growth, "by_size": results}))


def get_max_judgment_cost(result: dict[str, Any]) -> float:
    return max(result["cpu_ms_per_judgment"].values())


if __name__ == "__main__":
    main()
