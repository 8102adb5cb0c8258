"""The real command with the real embedded model: no key, no endpoint, nothing scripted."""

import pytest

from pawl import local_model

pytestmark = pytest.mark.real_model


def digits(text):
    return text.replace(",", "")


def test_a_sum_is_answered_from_a_real_call(pawl):
    done = pawl("run", "What is 47 * 89?")
    assert "✓ calculate" in done.stderr
    assert "4183" in digits(done.stdout)


def test_a_result_is_written_after_approval_and_the_thread_goes_on(pawl, workspace):
    paused = pawl.json("run", "work out 321*123 and write it to result.txt", code=3)
    [request] = paused["pending"]
    assert (request["tool"], request["args"]) == ("write_file", {"path": "result.txt", "content": "39483"})
    assert not (workspace / "result.txt").exists()

    pawl("approve", request["id"])
    assert (workspace / "result.txt").read_text() == "39483"
    assert "39483" in digits(pawl("run", "-t", paused["thread_id"], "what number did you write?").stdout)


def test_a_llama_cpp_server_works_through_base_url(pawl):
    server = local_model()
    key = {"PAWL_API_KEY": server.openai_api_key.get_secret_value()}
    # The server samples at its own temperature, so only what the tool gave is certain.
    done = pawl("run", "--base-url", server.openai_api_base, "Use the calculate tool to work out 47 * 89.", env=key)
    assert "embedded" not in done.stderr
    assert any(line.startswith("✓ calculate") and line.endswith("4183") for line in done.stderr.splitlines())
    assert done.stdout.strip()
