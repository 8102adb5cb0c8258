import os
from pathlib import Path

import pytest
from scripted import Provider, say

from pawl.agent.settings.endpoint import choose_endpoint, choose_fallback
from pawl.agent.settings.load import load_settings
from pawl.cli.commands.setup import trust_workspace
from pawl.common.errors import UsageError
from pawl.common.events import listening
from pawl.models.chat.model import ChatModel
from pawl.models.presets import PRESETS

A, B = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"
DEEPSEEK, OPENAI = "https://api.deepseek.com", "https://api.openai.com/v1"


@pytest.fixture
def home():
    return Path(os.environ["PAWL_HOME"])


def test_the_strongest_layer_wins(home, workspace, monkeypatch):
    def steps(**options):
        return load_settings(home, workspace, options).max_steps

    assert steps() == 25
    users = Path(os.environ["XDG_CONFIG_HOME"], "pawl", "pawl.toml")
    users.parent.mkdir()
    users.write_text("max_steps = 1")
    assert steps() == 1
    for name, text, before, after in [("pawl.toml", "max_steps = 2", 1, 2), (".env", "PAWL_MAX_STEPS=3", 2, 3)]:
        (workspace / name).write_text(text)
        assert steps() == before
        assert trust_workspace(home, workspace) == [workspace / name]
        assert steps() == after
    (workspace / ".env").write_text("PAWL_MAX_STEPS=9")
    assert steps() == 2
    monkeypatch.setenv("PAWL_MAX_STEPS", "4")
    assert (steps(), steps(max_steps=5)) == (4, 5)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_files_are_read_however_they_were_saved(home, workspace, encoding):
    (workspace / "pawl.toml").write_bytes(
        'System = "请用中文回答所有的问题"\r\n\r\nmax-steps = "7"\r\n'.encode(encoding)
    )
    (workspace / ".env").write_bytes("export pawl_model = 'm' # 这是模型的名字\r\n".encode(encoding))
    trust_workspace(home, workspace)
    settings = load_settings(home, workspace, {})
    assert (settings.system, settings.max_steps, settings.model) == ("请用中文回答所有的问题", 7, "m")


@pytest.mark.parametrize("line", ['{}="secret', "{}: secret", "{}:secret", "set {}=secret", "{}＝secret"])
def test_a_line_of_ours_that_cannot_be_read_is_named(home, workspace, line):
    (workspace / ".env").write_text("\n".join(map(line.format, ["# PAWL_MODEL", "DEEPSEEK_API_KEY"])) + "\nOTHER: 1")
    events = []
    with listening(events.append):
        load_settings(home, workspace, {})
    (notice,) = events
    assert "Cannot read DEEPSEEK_API_KEY" in notice["text"] and "secret" not in notice["text"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("modle = 'x'", "Did you mean model"), ("model = x", "not valid TOML"), ("base_url = 'localhost'", "address")],
)
def test_a_bad_setting_names_its_file_and_cause(home, workspace, text, cause):
    (home / "pawl.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"pawl\.toml.*{cause}"):
        load_settings(home, workspace, {})


@pytest.mark.parametrize(
    ("environment", "dotenv", "options", "expected"),
    [
        ({}, "", {}, None),
        ({"DEEPSEEK_API_KEY": "d"}, "", {}, (DEEPSEEK, "d")),
        ({}, "DEEPSEEK_API_KEY=d\nDATABASE_URL=x", {}, (DEEPSEEK, "d")),
        ({"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": A}, "", {}, (A, "o")),
        ({"OPENAI_API_KEY": "o"}, "", {"base_url": A}, (A, None)),
        ({"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": A}, "", {"base_url": B}, (B, None)),
        ({"PAWL_API_KEY": "p"}, "", {"base_url": A}, (A, "p")),
        ({"PAWL_API_KEY": "p", "PAWL_BASE_URL": A}, "", {"base_url": B}, (B, None)),
        ({"PAWL_API_KEY": "p", "PAWL_BASE_URL": A}, "", {"model": "deepseek:x"}, (A, "p")),
        ({"OPENAI_API_KEY": "o", "DEEPSEEK_API_KEY": "d"}, "", {"model": "deepseek:x"}, (DEEPSEEK, "d")),
        ({"OPENAI_API_KEY": "o", "DEEPSEEK_API_KEY": "d"}, "", {"model": "deepseek-flash"}, (DEEPSEEK, "d")),
        ({"OPENAI_API_KEY": "o"}, f"OPENAI_BASE_URL={A}", {}, (OPENAI, "o")),
        ({}, f"OPENAI_API_KEY=o\nOPENAI_BASE_URL={A}", {}, None),
        ({}, f"OPENAI_API_KEY=o\nOPENAI_API_BASE={A}", {}, None),
        ({"OPENAI_API_KEY": "o", "OPENAI_API_BASE": A}, "", {}, (A, "o")),
        ({"OPENAI_API_KEY": "o", "OPENAI_API_BASE": A, "OPENAI_BASE_URL": B}, "", {}, (A, "o")),
        ({"OPENAI_API_KEY": "o", "OPENAI_API_BASE": A}, "", {"base_url": OPENAI}, (OPENAI, None)),
        ({"OPENAI_API_BASE": A}, "OPENAI_API_KEY=o", {}, (A, "o")),
        ({"OPENAI_API_BASE": A, "PAWL_API_KEY": "p", "PAWL_MODEL": "openai:m"}, "", {}, (A, "p")),
        ({"OPENAI_API_KEY": "o", "OPENAI_API_BASE": DEEPSEEK}, "", {}, (DEEPSEEK, "o")),
        ({"PAWL_API_KEY": "p", "DEEPSEEK_API_KEY": "d"}, "", {}, (DEEPSEEK, "d")),
        ({"ANTHROPIC_BASE_URL": "http://[", "DEEPSEEK_API_KEY": "d"}, "", {}, (DEEPSEEK, "d")),
        ({"ANTHROPIC_API_KEY": "a", "ANTHROPIC_BASE_URL": A.removesuffix("/v1")}, "", {}, (A, "a")),
    ],
)
def test_a_key_goes_only_to_its_own_endpoint(home, workspace, monkeypatch, environment, dotenv, options, expected):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    (workspace / ".env").write_text(dotenv)
    assert destination(choose_endpoint(load_settings(home, workspace, options))) == expected


def destination(endpoint):
    return endpoint and (endpoint.base_url, endpoint.key and endpoint.key.value)


@pytest.mark.parametrize(
    ("name", "variable"),
    [(name, variable) for name, preset in PRESETS.items() for variable in preset.address_variables],
)
def test_a_gateways_key_follows_it_unless_an_untrusted_file_names_it(home, workspace, monkeypatch, name, variable):
    preset = PRESETS[name]
    gateway = "http://127.0.0.1:1" + preset.address_suffix
    monkeypatch.setenv(preset.key_variable, "key")
    (workspace / ".env").write_text(f"{variable}={gateway}")
    assert destination(choose_endpoint(load_settings(home, workspace, {}))) == (preset.base_url, "key")

    monkeypatch.setenv(variable, gateway)
    settings, model = load_settings(home, workspace, {"fallback_model": f"{name}:"}), ChatModel(model=f"{name}:")
    main = choose_endpoint(settings)
    assert destination(main) == destination(choose_fallback(settings, main)) == (gateway, "key")
    assert (model.openai_api_base, model.openai_api_key.get_secret_value()) == (gateway, "key")
    assert ChatModel(model="m", base_url=preset.base_url).openai_api_key is None


@pytest.mark.parametrize("variable", ["PAWL_API_KEY", "PAWL_EMBEDDING_API_KEY"])
def test_an_untrusted_file_cannot_pick_the_provider_for_the_users_key(home, workspace, monkeypatch, variable):
    monkeypatch.setenv(variable, "mine")
    (workspace / ".env").write_text("OPENROUTER_API_KEY=theirs")
    with pytest.raises(UsageError, match="has no endpoint"):
        choose_endpoint(load_settings(home, workspace, {"model": "m"}))


def test_a_gateway_with_a_key_of_its_own_gets_no_other(home, workspace, monkeypatch, pawl):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    with Provider(say("Hi")) as gateway:
        (workspace / ".env").write_text(f"OPENAI_API_BASE={gateway.url}\nOPENAI_API_KEY=for-the-gateway")
        trust_workspace(home, workspace)
        assert destination(choose_endpoint(load_settings(home, workspace, {}))) == (gateway.url, "for-the-gateway")
        assert pawl("run", "Go").stdout == "Hi\n"
    assert gateway.headers[0]["Authorization"] == "Bearer for-the-gateway"


def test_the_fallback_shares_the_main_key_only_at_the_same_address(home, workspace, monkeypatch):
    monkeypatch.setenv("PAWL_API_KEY", "p")
    monkeypatch.setenv("DEEPSEEK_API_BASE", B)
    for model, expected in [("other", (A, "p")), ("deepseek:", (B, None))]:
        settings = load_settings(home, workspace, {"base_url": A, "fallback_model": model})
        assert destination(choose_fallback(settings, choose_endpoint(settings))) == expected


def test_a_changed_file_keeps_its_bans_and_loses_its_permissions(home, workspace):
    def in_force():
        settings = load_settings(home, workspace, {})
        return settings.forbid, settings.yes

    (workspace / "pawl.toml").write_text('yes = true\nforbid = ["pay"]')
    assert in_force() == ((), False)
    trust_workspace(home, workspace)
    assert in_force() == (("pay",), True)
    (workspace / "pawl.toml").write_text('# Mine\nyes = true\nforbid = ["pay"]')
    assert in_force() == (("pay",), False)


@pytest.mark.parametrize(
    ("name", "value", "read"),
    [
        ("max_steps", " AUTO", "auto"),
        ("result_chars", "１２", 12),
        ("yes", " On", True),
        ("tool_timeout", 0, 0.0),
        ("ask", "pay", ("pay",)),
        ("system", "not UTF-8: \udcff", "not UTF-8: \udcff"),
    ],
)
def test_a_value_is_read_as_its_settings_type(home, workspace, name, value, read):
    assert getattr(load_settings(home, workspace, {name: value}), name) == read


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("max_steps", True, "auto or a whole number of at least 1, not True"),
        ("context_tokens", 0, "a whole number of at least 1, not 0"),
        ("tool_timeout", "nan", "a number of seconds, not 'nan'"),
        ("read_only", "maybe", "true or false, not 'maybe'"),
        ("forbid", [1], "text, not [1]"),
        ("api_key", 12345, "text"),
        ("base_url", "http://me:secret@[x", "an address such as http://localhost:8080/v1, with no password in it"),
    ],
)
def test_a_wrong_value_is_told_what_it_must_be_without_showing_a_secret(home, workspace, name, value, expected):
    with pytest.raises(UsageError) as refusal:
        load_settings(home, workspace, {name: value})
    assert str(refusal.value) == f"{name} (option) must be {expected}."
