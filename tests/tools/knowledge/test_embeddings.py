import pytest
from scripted import Provider, Raw, error

from pawl.agent.knowledge import open_knowledge
from pawl.agent.settings.home import data_folder
from pawl.agent.settings.load import load_settings
from pawl.common.errors import PawlError, UsageError
from pawl.common.events import listening

TOPICS = [("cat", "kitten"), ("car", "vehicle"), ("rain", "storm")]


class Embedder(Provider):
    """An `/embeddings` endpoint with a dimension for each topic. `faults` are answered first."""

    def __init__(self):
        super().__init__()
        self.faults, self.topics = [], TOPICS

    def answer(self, path, headers, body):
        self.requests.append(body)
        self.headers.append(headers)
        if fault := self.faults and self.faults.pop(0):
            return fault
        vectors = [[sum(word in text for word in topic) for topic in self.topics] for text in body["input"]]
        data = [{"index": at, "embedding": vector} for at, vector in enumerate(vectors)]
        return Raw({"data": data[::-1]}) if path == "/v1/embeddings" else error(404, "no such path")


@pytest.fixture
def server():
    with Embedder() as embedder:
        yield embedder


@pytest.fixture
def opened(workspace, server):
    (workspace / "a.md").write_text("# One\nA cat sleeps.\n# Two\nA car stalls, code E42.\n# Three\nThe rain falls.")
    usual = {"embedding_model": "small", "embedding_base_url": server.url}
    return lambda **options: open_knowledge(load_settings(data_folder(), workspace, usual | options))


def searched(base, query):
    notices = []
    with listening(lambda event: notices.append(event["text"])):
        return [hit.heading for hit in base.search(query)], " ".join(notices)


def test_search_uses_both_meaning_and_words(opened):
    base = opened()
    assert base.add("a.md").embedded == 3
    assert [base.search(query)[0].heading for query in ("kitten", "storm", "E42")] == ["One", "Three", "Two"]


def test_only_changed_passages_are_embedded_and_other_readers_see_them(opened, workspace, server):
    reader = opened()
    reader.add("a.md")
    reader.search("kitten")
    (workspace / "a.md").write_text("# New\nA cat purrs.\n\n\n# Three\nThe rain falls.")
    assert opened().add("a.md").embedded == 1
    assert "purrs" in server.requests[-1]["input"][0]
    assert reader.search("kitten")[0].heading == "New"
    assert reader.search("storm")[0].line == 5


@pytest.mark.parametrize(("model", "topics"), [("other", TOPICS[::-1]), ("small", [("none",), *TOPICS])])
def test_vectors_of_two_models_never_meet(opened, server, model, topics):
    opened().add("a.md")
    server.topics, base = topics, opened(embedding_model=model)
    assert searched(base, "kitten") == ([], "Passages with no vector from this model: 3. Run `pawl kb add`.")
    assert base.add().embedded == 3
    assert base.search("kitten")[0].heading == "One"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (error(401, "bad key hunter2hunter2"), r"bad key \*\*\*.*Check embedding_api_key"),
        (Raw(b"<html>"), "gave no vector"),
        (Raw({"data": []}), "gave no vector"),
        (Raw(b'{"data": [{"embedding": [NaN]}]}'), "not finite"),
    ],
)
def test_a_failing_model_leaves_search_by_words(opened, server, fault, message):
    base, server.faults = opened(embedding_api_key="hunter2hunter2"), [fault] * 2
    with pytest.raises(PawlError, match=message):
        base.add("a.md")
    found, notice = searched(base, "stalls")
    assert found == ["Two"]
    assert "by words alone" in notice
    assert base.add("a.md").embedded == 3


def test_embedding_retries_and_goes_on_where_it_stopped(opened, workspace, server):
    (workspace / "a.md").write_text("".join(f"# {number}\ncat\n" for number in range(25)))
    server.faults = [None, error(429, "slow down", headers={"Retry-After": "0"}), None, error(400, "no")]
    with pytest.raises(PawlError, match="The text is indexed"):
        opened().add("a.md")
    assert opened().add("a.md").embedded == 15


def test_a_key_goes_only_where_it_belongs(opened, server):
    def key_sent(**options):
        opened(model="chat", api_key="chat-key", **options).add("a.md")
        return server.headers[-1]["Authorization"]

    elsewhere = "http://127.0.0.1:9/v1"
    assert key_sent(base_url=server.url, embedding_base_url=None) == "Bearer chat-key"
    assert key_sent(base_url=server.url) == "Bearer chat-key"
    assert key_sent(base_url=elsewhere, embedding_api_key="own") == "Bearer own"
    (data_folder() / "pawl.toml").write_text(f'embedding_base_url = "{elsewhere}"\nembedding_api_key = "stored"')
    assert key_sent(base_url=elsewhere) is None
    with pytest.raises(PawlError, match="cannot be reached"):
        opened(embedding_base_url=elsewhere).add("a.md")


def test_a_name_needs_an_endpoint(opened):
    with pytest.raises(UsageError, match="PAWL_EMBEDDING_BASE_URL"):
        opened(embedding_base_url=None)


@pytest.mark.real_model
def test_the_local_model_finds_meaning_across_languages(opened, workspace):
    sections = {
        "1": "员工出差产生的住宿费和交通费，凭发票向财务部申请报销。",
        "2": "Everyone gets twenty days of paid leave a year.",
        "3": "The office printer is on the second floor. " * 20,
        "4": "机房温度超过三十度时会自动报警。",
    }
    (workspace / "a.md").write_text("".join(f"# {name}\n{text}\n" for name, text in sections.items()))
    base = opened(embedding_model="local")
    base.add("a.md")
    questions = ["Who refunds hotel costs?", "每年能休多少天假", "在哪里打印", "server room overheating"]
    assert [base.search(question)[0].heading for question in questions] == list(sections)
