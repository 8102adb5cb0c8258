import os

import pytest
from command import Command
from hypothesis import settings
from scripted import Provider

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Nothing listens on port 9, so a test that forgets to script a service fails on loopback.
NOWHERE = "http://127.0.0.1:9"
# The command, a server, a browser, and programs from npm.
SLOW_FIXTURES = {"pawl", "serve", "browser", "node_packages"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`-m "not slow"` is the fast tier. A test that is slow for a reason not seen here carries the mark itself."""
    for item in items:
        uses_slow_parts = SLOW_FIXTURES.intersection(item.fixturenames) or item.get_closest_marker("real_model")
        if uses_slow_parts or item.path.parent.name == "e2e":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path_factory):
    """No test sees the keys, settings or threads of whoever runs it."""
    for name in os.environ:
        if name.startswith(("PAWL_", "OPENAI_", "LANGSMITH_", "LANGCHAIN_", "OTEL_")) or name.endswith(
            ("_API_KEY", "_API_BASE", "_API_URL", "_BASE_URL")
        ):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PAWL_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("PAWL_SEARCH_URL", NOWHERE)
    monkeypatch.setenv("PAWL_WEATHER_URL", NOWHERE)
    monkeypatch.setenv("PAWL_GEOCODING_URL", NOWHERE)


@pytest.fixture
def provider(monkeypatch):
    """A scripted provider that the product is pointed at."""
    with Provider() as scripted:
        monkeypatch.setenv("PAWL_BASE_URL", scripted.url)
        monkeypatch.setenv("PAWL_MODEL", "scripted")
        yield scripted


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path.resolve()


@pytest.fixture
def pawl(workspace):
    return Command(workspace)
