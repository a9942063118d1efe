"""The real command line, with no worker alive, on a real trainer."""

import json
import re
import subprocess
import sys
from ast import literal_eval

import httpx2
import psutil
import pytest

TEXTS = ["The mill opened in 1902. It ground barley.", "The bridge is made of stone."]


def write_questions(path, count):
    questions = [
        {
            "id": f"q{number}",
            "split": "test" if number % 4 == 3 else "train",
            "question": f"When did mill {number} open?",
            "passages": [
                {"id": "mill", "text": TEXTS[0], "evidence": [[0, 10]]},
                {"id": "bridge", "text": TEXTS[1], "evidence": []},
            ],
            "rankings": [["mill"], ["bridge"]],
        }
        for number in range(count)
    ]
    path.write_text("\n".join(map(json.dumps, questions)))
    return path


@pytest.mark.slow
def test_a_detector_is_trained_asked_exported_and_served_and_a_failure_prints_its_error(
    candor, home_env, chat_server, tmp_path
):
    tiny_models = pytest.importorskip("tests.ml.training.tiny_models")
    base = tiny_models.save_tiny_model(tmp_path / "base", "encoder", TEXTS)
    candor("import", "questions", write_questions(tmp_path / "all.jsonl", 12), "--project", "mills")
    train_arguments = [
        "train",
        "detector",
        "--project",
        "mills",
        "--name",
        "finder",
        "--wait",
        "--json",
    ]

    home_env["CANDOR_CHECKPOINT_SECONDS"] = "soon"
    failed = candor(*train_arguments, "--base", base, check=False)
    del home_env["CANDOR_CHECKPOINT_SECONDS"]
    assert failed.returncode == 1
    assert json.loads(failed.stdout)["error"] in failed.stderr

    trained = json.loads(candor(*train_arguments, "--base", base, "--set", "max_steps=2").stdout)
    assert (trained["state"], trained["figures"]["steps"]) == ("done", 2)

    questions_path = write_questions(tmp_path / "ask.jsonl", 2)
    card_question = {
        "question": "When did the mill open?",
        "passages": [{"id": "m", "text": TEXTS[0]}],
    }
    questions_path.write_text(f"{questions_path.read_text()}\n{json.dumps(card_question)}")
    home_env["CANDOR_KEEP_ALIVE_SECONDS"] = "60"
    output = candor("ask", "finder", questions_path).stdout
    [process_file] = (tmp_path / "home" / "resident").rglob("process")
    resident = psutil.Process(int(process_file.read_text().split()[0]))
    assert candor("ask", "finder", questions_path).stdout == output
    assert process_file.read_text().startswith(f"{resident.pid} ")
    resident.kill()
    first, second, card_answer = map(json.loads, output.splitlines())
    assert (first["id"], second["id"]) == ("q0", "q1")
    assert first["answerable"] == (first["score"] >= first["threshold"])
    assert [(passage["id"], len(passage["sentences"])) for passage in first["passages"]] == [
        ("mill", 2),
        ("bridge", 1),
    ]
    assert "response" not in first

    exported = tmp_path / "exported"
    candor("model", "export", "finder", "-o", exported)
    code = re.search("```python(.*?)```", (exported / "README.md").read_text(), re.S)[1]
    code += "import ml; assert ml.__file__.startswith(__import__('os').getcwd())"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=exported, text=True)
    assert literal_eval(printed) == {key: card_answer[key] for key in ("answerable", "score")}
    assert "transformers==" in (exported / "requirements.txt").read_text()
    assert "is not empty" in candor("model", "export", "finder", "-o", exported, check=False).stderr

    unused_home = tmp_path / "unused"
    command = [sys.executable, "-m", "candor", "model", "serve", exported, "--port", "0"]
    # A gate imports more modules, none of which may need Django's settings.
    command += ["--upstream", chat_server.url, "--upstream-model", "big"]
    env = home_env | {"CANDOR_HOME": str(unused_home)}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(
                match[1] for line in server.stderr if (match := re.search(r"at (http\S+/v1)", line))
            )
            served_lines = [
                httpx2.post(f"{url}/answerability", content=line, timeout=60).json()
                for line in questions_path.read_text().splitlines()
            ]
        finally:
            server.terminate()
        assert server.wait(60) == 0
    assert served_lines == [first, second, card_answer | {"id": "q1"}]
    assert url.startswith("http://127.0.0.1:") and not unused_home.exists()
