"""The real command with the real embedded model: no key, no endpoint, nothing scripted."""

import pytest
import xllamacpp

from pawl.models.local.files import model_file
from pawl.models.local.model import DEFAULT_MODEL

pytestmark = pytest.mark.real_model


def digits(text):
    return text.replace(",", "")


def test_a_sum_is_answered_from_a_real_call(pawl):
    done = pawl("run", "What is 47 * 89?")
    assert "✓ calculate" in done.stderr
    assert "4183" in digits(done.stdout)
    [thread] = pawl.json("threads")
    assert ".gguf" not in pawl("trace", thread["thread_id"], "--json").stdout


def test_a_result_is_written_after_approval_and_the_thread_goes_on(pawl, workspace):
    paused = pawl.json("run", "work out 321*123 and write it to result.txt", code=3)
    [request] = paused["pending"]
    assert request["tool"] == "write_file"
    assert (request["args"]["path"], request["args"]["content"]) == ("result.txt", "39483")
    assert not (workspace / "result.txt").exists()

    pawl("approve", request["id"])
    assert (workspace / "result.txt").read_text() == "39483"
    assert "39483" in digits(pawl("run", "-t", paused["thread_id"], "what number did you write?").stdout)


def test_a_question_about_the_project_lists_its_files(pawl, workspace):
    (workspace / "marigold.txt").write_text("A flower.")
    done = pawl("run", "What is in this project?")
    assert "✓ list_files" in done.stderr
    assert "marigold.txt" in done.stdout


def test_a_llama_cpp_server_works_through_base_url(pawl):
    settings = xllamacpp.CommonParams()
    settings.model.path = str(model_file(DEFAULT_MODEL))
    settings.n_ctx, settings.hostnames, settings.port = 8192, ["127.0.0.1"], 0
    settings.sampling.temp = 0  # Pawl sends no temperature to a server that it does not know
    server = xllamacpp.Server(settings)
    done = pawl("run", "--base-url", f"{server.listening_address}/v1", "What is 47 * 89?")
    assert "embedded" not in done.stderr
    assert "✓ calculate" in done.stderr
    assert "4183" in digits(done.stdout)
