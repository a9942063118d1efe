from urllib.parse import urlsplit

from django.conf import settings


def has_loopback_url() -> bool:
    """Return whether the links that Candor gives out work on this machine only."""
    return urlsplit(settings.PUBLIC_URL).hostname in ("127.0.0.1", "localhost", "::1")
