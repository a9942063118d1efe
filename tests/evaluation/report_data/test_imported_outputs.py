import pytest
from django.db import connection

from evaluation.imported_systems import get_imported_responses
from evaluation.report_data import imported
from tests.support.factories import add_question, add_response


@pytest.mark.skipif(connection.vendor != "sqlite", reason="It counts SQLite's instructions.")
def test_reading_imported_outputs_takes_linear_work(project, monkeypatch):
    monkeypatch.setattr(imported, "BATCH_SIZE", 2)

    def count_instructions(added_count):
        for _ in range(added_count):
            add_response(add_question(project, passages=["It opened."]))
        instructions = []
        connection.connection.set_progress_handler(lambda: instructions.append(1), 1)
        try:
            responses = get_imported_responses(project)
            outputs = list(imported.iter_imported_outputs(project, responses, {}))
        finally:
            connection.connection.set_progress_handler(None, 1)
        return len(instructions) / len(outputs)

    assert count_instructions(10) * 1.2 > count_instructions(50)
