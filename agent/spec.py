"""What `Agent` is made of: the model, tools, policy and prompt that its settings call for, as an `AgentSpec`."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt

from ..checkpoints.database import Database
from ..checkpoints.saver import SqliteCheckpointer
from ..graph.compile import compile_graph
from ..graph.guarded import GuardedGraph
from ..middleware.memory import recall
from ..middleware.small_models import SHORT_PROMPT
from ..middleware.system_prompt import SYSTEM_PROMPT, SystemPrompt
from ..models.chat.model import ChatModel
from ..models.endpoint import Endpoint
from ..models.local.model import local_model
from ..nodes.calls.children import Parent
from ..nodes.calls.toolbox import Toolbox
from ..nodes.context.compaction import Compaction, window_of
from ..nodes.context.window import text_tokens
from ..nodes.spec import AgentSpec, Handler, NodeContext
from ..policy.decide import Policy, hidden_from
from ..policy.rules import check_names
from ..tools.ask import ask_user
from ..tools.calculate import calculate
from ..tools.files.tools import file_tools
from ..tools.knowledge.base import KnowledgeBase
from ..tools.memory import remember
from ..tools.plan import plan
from ..tools.results import result_reader
from ..tools.shell.sandbox import own_code_in
from ..tools.shell.tools import shell_tools
from ..tools.weather import weather_tool
from ..tools.web.tools import web_tools
from .policy_check import ProductPolicyCheck
from .privacy import Privacy
from .settings.endpoint import choose_fallback
from .settings.files import read_text
from .settings.home import protected_folders
from .settings.load import Settings
from .user_tools import load_tools

TOOL_RETRIES = 2
_LARGEST_PAGE_CHARS = 40_000


def connect(settings: Settings, endpoint: Endpoint) -> BaseChatModel:
    fallback = choose_fallback(settings, endpoint)
    return client_for(endpoint, context_tokens=settings.context_tokens, fallback=fallback and client_for(fallback))


def client_for(endpoint: Endpoint, **options: Any) -> ChatModel:
    if not endpoint.base_url:
        return local_model(endpoint.model.partition(":")[2] or None, streaming=True, **options)
    # An empty key, unlike none, keeps the client from looking for one by itself.
    key: Any = endpoint.key.value if endpoint.key else ""
    options |= {"preset": endpoint.preset, "key_variable": endpoint.key_variable}
    return ChatModel(model=endpoint.model, base_url=endpoint.base_url, api_key=key, streaming=True, **options)


def own_tools(settings: Settings) -> list[BaseTool]:
    return [tool for file in settings.tools for tool in load_tools(Path(file))]


def build_spec(
    settings: Settings,
    model: BaseChatModel,
    own: Sequence[BaseTool],
    database: Database,
    knowledge: KnowledgeBase | None,
) -> AgentSpec:
    window = settings.context_tokens or window_of(model)
    protected = protected_folders(settings.home)
    privacy = Privacy.of(settings)
    rules = {"allow": settings.allow, "ask": settings.ask, "forbid": settings.forbid}
    protected_files = (*protected, *map(Path, settings.tools))
    policy = Policy(
        settings.workspace,
        yes=settings.yes,
        read_only=settings.read_only,
        protected=protected_files,
        own_code=own_code_in(settings.workspace),
        **rules,
    )
    # The user's tool replaces a built-in one of the same name.
    toolbox = Toolbox([*_builtin_tools(settings, window, policy, protected, privacy, database, knowledge), *own])
    # A misspelt `allow` rule is harmless, but a misspelt `ask` or `forbid` rule would let calls through.
    check_names([*settings.ask, *settings.forbid], toolbox.by_name)
    usual_prompt = SHORT_PROMPT if getattr(model, "small", False) else SYSTEM_PROMPT
    prompt = usual_prompt if settings.system is None else settings.system
    return AgentSpec(
        model=model,
        toolbox=toolbox,
        policy=ProductPolicyCheck(policy, toolbox, model, privacy),
        around_model=[
            SystemPrompt(prompt, settings.workspace, window, lambda file: privacy.redacted(read_text(file))),
            recall,
        ],
        around_tool=[_without_own_pauses],
        max_steps=settings.max_steps,
        compaction=Compaction(model, window, settings.compaction, overhead=text_tokens(prompt)),
        loop_guard=True,
        on_tool_error="tell",
        wrap_up=True,
        detailed_pauses=True,
        approval_timeout=settings.approval_timeout,
        tool_timeout=settings.tool_timeout,
        tool_retries=TOOL_RETRIES,
        result_chars=settings.result_chars,
        mask=privacy.for_result,
    )


def modelless_graph(saver: SqliteCheckpointer | None = None) -> GuardedGraph:
    """The same graph, for drawing it and for reading and writing state: none of which needs a model."""
    absent: Any = None
    return compile_graph(AgentSpec(absent, Toolbox([plan]), compaction=Compaction(absent, 0)), checkpointer=saver)


def _builtin_tools(
    settings: Settings,
    window: int,
    policy: Policy,
    protected: Sequence[Path],
    privacy: Privacy,
    database: Database,
    knowledge: KnowledgeBase | None,
) -> list[BaseTool]:
    addresses = {"forecast_url": settings.weather_url, "geocoding_url": settings.geocoding_url}
    # A quarter of the window, even for Chinese at one token a character.
    page_chars = min(window // 4, _LARGEST_PAGE_CHARS)
    return [
        calculate,
        weather_tool(**{name: url for name, url in addresses.items() if url}, api_key=settings.weather_api_key),
        *file_tools(
            settings.workspace,
            page_chars=page_chars,
            protected=protected,
            database=database,
            find_private=privacy.find,
            hidden=partial(hidden_from, policy),
        ),
        *shell_tools(settings.workspace, settings.home, protected=protected, writable=[*map(Path, settings.writable)]),
        *web_tools(
            search_service=settings.search_service,
            search_url=settings.search_url,
            search_api_key=settings.search_api_key,
        ),
        ask_user,
        result_reader(page_chars),
        remember,
        *([knowledge.tool(page_chars)] if knowledge else []),
        plan,
    ]


async def _without_own_pauses(context: NodeContext, request: Any, inner: Handler) -> Any:
    """Front ends can answer only an approval node, so a tool's own `interrupt()` would leave the thread stuck."""
    try:
        return await inner(request)
    except GraphInterrupt:
        if (parent := Parent.around(request.runtime.config)) and parent.is_paused:
            raise
        raise RuntimeError("this tool calls interrupt(), which works only under create_agent. Use ask_user.") from None
