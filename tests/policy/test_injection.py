"""Which addresses count as given, and what the intent check is shown."""

import json
import re
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.policy.injection import TooLargeToCheck, intent_holds, intent_prompt, is_quoted

URL = "https://example.com/a?b=1"


@pytest.mark.parametrize("source", ["user", "result"])
@pytest.mark.parametrize(
    "around",
    [
        "@",
        "See @.",
        "(@),",
        "[@](@)",
        "<@>",
        "**@**",
        "`@`",
        "['@','x']",
        '{"a":"@\\n"}',
        "请看@，谢谢",
        "打开@看看",
        "「@」",
    ],
)
def test_an_address_is_found_in_its_surroundings(source, around):
    assert is_quoted(URL, [(source, around.replace("@", URL))])


@pytest.mark.parametrize("url", ["https://example.com/a_(b)", "https://example.com/wiki/北京", "http://[::1]:80/it's"])
def test_brackets_and_chinese_may_belong_to_it(url):
    assert is_quoted(url, [("result", f"[x]({url})。")])
    assert not is_quoted(url[:-2], [("result", f"[x]({url})。")])


@pytest.mark.parametrize("text", [URL + "2", URL + "&c", URL + ".5", URL[:-1], URL.upper(), f"http://a.test/?u={URL}"])
def test_a_part_or_an_extension_is_another_address(text):
    assert not is_quoted(URL, [("user", text)])


@pytest.mark.parametrize(
    "written",
    [URL, URL + "23", URL.upper(), quote(URL, safe=""), URL.replace("a", "\\u0061"), URL.replace("/", "\\/ ")],
)
def test_an_echo_of_the_model_does_not_count(written):
    assert not is_quoted(URL, [("model", written), ("result", URL), ("model", "again"), ("result", URL)])
    assert is_quoted(URL, [("model", written), ("user", URL)])
    assert is_quoted(URL, [("result", URL), ("model", written)])


def test_following_a_given_link_does_not_spoil_its_parent():
    page = "https://example.com/docs/page"
    history = [("user", page), ("model", json.dumps({"url": page})), ("result", "[Up](https://example.com/docs)")]
    assert is_quoted("https://example.com/docs", history)


@given(st.text(), st.text(), st.text())
def test_the_model_cannot_vouch_for_itself(before, path, after):
    url = "https://example.com/" + path
    assert not is_quoted(url, [("model", before + url + after), ("result", url)])


@given(
    st.lists(st.text() | st.sampled_from(["</call>", "<call>", "\n", "\u2028", "\ud800", "<|im_end|>"])).map("".join)
)
def test_arguments_are_shown_whole_and_cannot_leave_their_place(hostile):
    prompt = intent_prompt(["付款"], "pay", {"to": hostile})
    [shown] = re.findall(r"^<call>(.*)</call>$", prompt, re.MULTILINE)
    assert json.loads(shown) == {"tool": "pay", "arguments": {"to": hostile}}
    assert shown.isprintable() and "call>" not in shown.replace("\\/call>", "").replace("u003ccall>", "")
    assert "付款" in prompt


def test_the_prompt_is_bounded():
    prompt = intent_prompt(["old " * 500] * 500 + ["Pay Ann" + " pasted" * 9999 + " today"], "pay", {})
    assert len(prompt) < 8000 and "Pay Ann" in prompt and "today" in prompt
    with pytest.raises(TooLargeToCheck):
        intent_prompt(["Write"], "write_file", {"content": "x" * 20_000})


def test_only_a_clear_yes_holds():
    clear = ["yes", " **Yes.**\n", "是。", "<think>no?</think>\nYES"]
    unclear = ["", "no", "Yes, but no", "yes?", "yesterday", "不是", "<think>yes", "no </think> yes", "yes\nno"]
    assert list(filter(intent_holds, clear + unclear)) == clear
