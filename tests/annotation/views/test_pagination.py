import pytest

from annotation.views.pagination import PAGE_SIZE, paginate_ids


@pytest.mark.parametrize(
    ("page", "expected_number", "expects_more"),
    [("", 1, True), ("0", 1, True), ("3", 3, True), ("5", 5, False), ("999", 5, False)],
)
def test_a_page_holds_its_own_ids(rf, page, expected_number, expects_more):
    ids = range(1, 4 * PAGE_SIZE + 8)

    context = paginate_ids(rf.get("/", {"page": page}), lambda count: ids[:count], 2)

    start = (expected_number - 1) * PAGE_SIZE
    assert list(context["page"]) == list(ids[start : start + PAGE_SIZE])
    assert context["more"] == expects_more
