"""What a small model is shown in place of the stored history and the full tool schemas."""

import re
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_function

from ..checkpoints.calls import state_of
from ..nodes.state import is_from_user
from ..tools.traits import Builtin, trait
from .small_calls import is_held

_SHOWN_ARGUMENT_CHARS = 80
# Options without which a task cannot be done at all.
_KEPT = ("append", "background")
# Every further tool costs a small model accuracy and seconds, so these are offered only to a task that mentions them.
_FILES = r"\b(?:files|folders?|director|list|find|search|grep|which file)|文件夹|目录|列出|查找|搜索|哪[些个]文件"
_CUES = {
    "list_files": _FILES,
    "search_files": _FILES,
    "run_command": r"\b(?:run|execute|command|shell|install)|`|运行|执行|命令|安装",
    "fetch_url": r"https?://|\b(?:web|url|link)|网页|网址|链接",
    "search_web": r"\b(?:search|web|online|internet|news|google)|搜索|搜一下|网上|上网|新闻",
    # Told to forget a fact, it would store the fact again.
    "remember": r"\b(?:remember|(?:n't|not) forget|memori[sz]e)|记住|记下|[别要]忘",
    "ask_user": r"\bask\b|问我|询问",
    "read_result": r"read_result",
}


def shown_tools(tools: Sequence[Any]) -> list[Any]:
    """Advanced tools are left out, and Pawl's own are shortened. The user's stay as they were written."""
    kept = [tool for tool in tools if isinstance(tool, dict) or not trait(tool, "advanced")]
    return [_shortened(tool) if isinstance(tool, Builtin) else tool for tool in kept]


def called_for(tools: Sequence[Any], task: str, history: Sequence[AnyMessage]) -> list[Any]:
    """What the task mentions, and what the one before it used ("once more"). So the list stays the same through it."""
    starts = [at for at, message in enumerate(history) if is_from_user(message)][-2:]
    used = {message.name for message in history[starts[0] : starts[-1]] if message.type == "tool"} if starts else ()
    cues = [_CUES.get(tool.name, "") if isinstance(tool, Builtin) and tool.name not in used else "" for tool in tools]
    return [tool for tool, cue in zip(tools, cues, strict=True) if re.search(cue, task, re.IGNORECASE)]


def with_plain_results(reply: AIMessage, history: Sequence[AnyMessage], shown: Sequence[AnyMessage]) -> AIMessage:
    """A model that passes on a result may copy the call that it was shown with. That part is ours, and is taken off."""
    stored = {message.id: message.content for message in history if isinstance(message, ToolMessage)}
    plain = {
        str(message.content).strip(): stored[message.id] for message in shown if message.id and message.id in stored
    }
    calls = [
        {
            **call,
            "args": {
                name: plain.get(value.strip(), value) if isinstance(value, str) else value
                for name, value in call["args"].items()
            },
        }
        for call in reply.tool_calls
    ]
    return reply if calls == reply.tool_calls else reply.model_copy(update={"tool_calls": calls})


def _shortened(tool: Builtin) -> Builtin:
    """Without the options that are off by default, or the clauses that describe them."""
    schema = convert_to_openai_function(tool)["parameters"]
    shown = {name: field for name, field in schema["properties"].items() if field.get("default", True) or name in _KEPT}
    hidden = schema["properties"].keys() - shown.keys()
    if not hidden:
        return tool
    first, *clauses = re.split(r"(?=[,.;] )", tool.description)
    kept = [clause for clause in clauses if hidden.isdisjoint(re.findall(r"\w+", clause))]
    description = "".join([first, *kept]).rstrip(".") + "."
    return tool.model_copy(update={"description": description, "args_schema": {**schema, "properties": shown}})


def shown_history(messages: Sequence[AnyMessage]) -> list[AnyMessage]:
    """Each result names its call. A call that was held back is left out, or the model would copy its own guess."""
    held = {message.tool_call_id for message in messages if isinstance(message, ToolMessage) and is_held(message)}
    calls: dict[str | None, ToolCall] = {}
    shown: list[AnyMessage] = []
    for message in messages:
        if isinstance(message, AIMessage) and message.tool_calls:
            calls = {call["id"]: call for call in message.tool_calls if call["id"] not in held}
            message = message.model_copy(update={"tool_calls": list(calls.values())})
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            message = _with_call(message, calls[message.tool_call_id])
        if not is_held(message):
            shown.append(message)
    return shown


def _with_call(result: ToolMessage, call: ToolCall) -> ToolMessage:
    if not isinstance(result.content, str):
        return result
    if (plain := state_of(result).get("result")) is not None:
        # The notice of an edit reads as a refusal to a small model, and the call that it made is not the one that ran.
        return result.model_copy(update={"content": plain})
    if result.status == "error":
        return result
    arguments = ", ".join(str(value)[:_SHOWN_ARGUMENT_CHARS] for value in call["args"].values())
    return result.model_copy(update={"content": f"{call['name']}({arguments}) = {result.content}"})
