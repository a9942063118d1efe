"""The URLs that a manager can GET, in a project that has a queue and no model."""

SEARCH_QUERIES = "e", "777:", "zzzzzz", "what+is+the", "e&split=test"
STAGES = "detector", "sft", "reward", "dpo", "rloo", "generate"


def list_manager_urls(project: int = 1, queue: int = 1, question: int = 1) -> list[str]:
    site_paths = (
        "",
        "account/",
        "accounts/",
        "accounts/log/",
        "workers/",
        "endpoints/",
        "webhooks/",
        "api/v1/users",
        "api/v1/audit-log",
        "api/v1/me",
        "api/v1/projects",
    )
    pages = (
        *("", "imports/", "exports/", "settings/", "settings/criteria/new/"),
        *("questions/", "questions/?page=500", "questions/?split=test", f"questions/{question}/"),
        *(f"questions/?search={query}" for query in SEARCH_QUERIES),
        *("queues/", "queues/new/", "queues/new/race/"),
        *(f"queues/{queue}/{part}" for part in ("", "settings/", "items/")),
        *("review/", "quality/", "people/", "people/log/", "people/studies/"),
        *("models/", "models/try/", f"models/assist/{queue}/", "report/", "report/errors/"),
        *(f"models/judge/{queue}/", "quality/hours.csv"),
        *(f"models/new/{stage}/" for stage in STAGES),
    )
    endpoints = (
        *("", "/members", "/imports", "/queues", f"/queues/{queue}", "/desks"),
        *("/judgments/preference", "/judgments/rating", "/jobs", "/models", "/frozen-reports"),
        *("/invitations", "/studies", "/criteria", "/questions", "/review", "/audit-log"),
        *("/annotators", "/annotators/metrics?kind=preference", f"/queues/{queue}/gold"),
    )
    return [
        *(f"/{path}" for path in (*site_paths, f"work/{queue}/", f"work/{queue}/history/")),
        *(f"/projects/{project}/{page}" for page in pages),
        *(f"/api/v1/projects/{project}{endpoint}" for endpoint in endpoints),
    ]
