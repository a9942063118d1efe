import re
from collections.abc import Callable, Sequence
from typing import Any

from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

PAGE_SIZE = 50


def paginate_ids(
    request: HttpRequest,
    fetch_first_ids: Callable[[int], Sequence[int] | QuerySet[Any, int]],
    lookahead_pages: int = 200,
) -> dict[str, Any]:
    """Return the template context for the requested `page` of ids.

    `fetch_first_ids(n)` returns at most n ids. Only `lookahead_pages` pages from the requested one
    are counted, and `more` is True if the count reached that limit.
    """
    page_text = request.GET.get("page", "")
    page_number = int(page_text) if re.fullmatch("[1-9][0-9]{0,5}", page_text) else 1
    offset = PAGE_SIZE * (page_number - 1)
    max_count = offset + PAGE_SIZE * lookahead_pages
    first_ids = fetch_first_ids(max_count)
    # A queryset skips the earlier pages in the database. Past the end, the last page is shown.
    ids = [0] * offset + later_ids if (later_ids := list(first_ids[offset:])) else list(first_ids)
    return {"page": Paginator(ids, PAGE_SIZE).get_page(page_number), "more": len(ids) == max_count}
