"""Validators of an endpoint's fields. No message quotes the value, which may contain a key."""

import json
import re
from typing import Any
from urllib.parse import urlsplit

from django.core.exceptions import ValidationError

from jobs.secret_variables import SECRET_VARIABLE_PREFIXES

RESERVED_PARAMETERS = ("model", "messages", "stream", "n", "response_format")


def validate_base_url(url: str) -> None:
    """Raise ValidationError unless `url` is an HTTP(S) base URL without credentials."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", url):
        raise ValidationError("Enter an http or https URL, such as http://127.0.0.1:8080/v1.")
    if "@" in parts.netloc or "?" in url or "#" in url:
        raise ValidationError(
            "The URL must have no user, password, query or fragment. "
            "Put the key in an environment variable."
        )
    if parts.path.rstrip("/").endswith("/chat/completions"):
        raise ValidationError("Enter the base URL, without /chat/completions.")


def validate_api_key_env(name: str) -> None:
    """Raise ValidationError unless `name` can be the environment variable of an API key."""
    # Upper case only, because keys such as `hf_...` are valid variable names too.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise ValidationError(
            "Enter the upper-case name of an environment variable, such as OPENAI_API_KEY, "
            "and not the key itself."
        )
    if name.startswith(SECRET_VARIABLE_PREFIXES):
        raise ValidationError("That variable is one of Candor's own secrets. Use another.")


def validate_parameters(parameters: Any) -> None:
    """Raise ValidationError unless `parameters` is a JSON object without a reserved field."""
    if not isinstance(parameters, dict):
        raise ValidationError('Enter a JSON object, such as {"top_p": 0.9}.')
    if reserved_names := [name for name in RESERVED_PARAMETERS if name in parameters]:
        raise ValidationError(f'Candor sets the field "{reserved_names[0]}" itself. Remove it.')
    for name in ("max_tokens", "max_completion_tokens"):
        if not isinstance(parameters.get(name), int | None):
            raise ValidationError(f'"{name}" must be an integer or null.')
    try:
        json.dumps(parameters, allow_nan=False)
    except ValueError:
        raise ValidationError("JSON has no NaN or Infinity. Enter a finite number.") from None
