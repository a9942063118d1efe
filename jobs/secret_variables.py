"""Importable before Django is set up, as `candor model serve` needs."""

SECRET_VARIABLE_PREFIXES = (
    "CANDOR_SECRET_KEY",
    "CANDOR_OIDC_",
    "DATABASE_URL",
    "REDIS_URL",
    "AWS_",
)
"""Candor's own credentials, which neither a child process nor an endpoint receives."""
