"""Loads a task's settings, compiles the spec from `spec.py` into a graph, and caches that for later tasks."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool

from ..checkpoints.saver import SqliteCheckpointer
from ..checkpoints.store import SqliteStore
from ..common.errors import UsageError
from ..common.events import notice
from ..graph.compile import compile_graph
from ..graph.guarded import GuardedGraph
from ..graph.wrappers import with_middleware
from ..models.endpoint import Endpoint, without_secrets
from ..models.local.model import require_embedded
from ..nodes.context.structured_output import StructuredOutput
from ..nodes.hooks import Middleware, tools_of
from ..nodes.spec import AgentSpec
from ..notices.services import services_at
from ..tools.knowledge.base import KnowledgeBase
from ..tools.mcp.tools import mcp_tools
from .knowledge import KNOWLEDGE_FILE, open_knowledge
from .notices import announcer_for
from .privacy import Privacy
from .settings.endpoint import LOCAL, choose_endpoint
from .settings.home import MEMORY_FILE
from .settings.load import Settings, load_settings
from .settings.trust import fingerprint
from .spec import build_spec, client_for, connect, own_tools

_GRAPHS_KEPT = 16


@dataclass(frozen=True)
class BuiltAgent:
    spec: AgentSpec
    graph: GuardedGraph
    settings: Settings
    endpoint: Endpoint | None

    @cached_property
    def privacy(self) -> Privacy:
        return Privacy.of(self.settings)

    @property
    def server(self) -> str:
        """The model's address, as a trace may show it."""
        return without_secrets(getattr(self.spec.model, "openai_api_base", None) or "")


@dataclass(frozen=True)
class GivenObjects:
    """What a program gives `Agent` that no setting can name, and so no thread can remember."""

    model: BaseChatModel | None = None
    tools: Sequence[BaseTool] = ()
    middleware: Sequence[Middleware] = ()
    response_format: object = None
    # The secret ones among these are not remembered either, and notices need them.
    options: Mapping[str, object] | None = None


class AgentBuilder:
    def __init__(self, home: Path, saver: SqliteCheckpointer, given: GivenObjects | None = None) -> None:
        self.home, self.saver = home, saver
        self._given = given or GivenObjects()
        self.announcer = announcer_for(home, saver.threads, self._given.options)
        self._graphs: dict[Hashable, tuple[AgentSpec, GuardedGraph]] = {}
        self._knowledge = lru_cache(_GRAPHS_KEPT)(open_knowledge)
        self._building = threading.Lock()
        self._said: set[str] = set()

    @cached_property
    def store(self) -> SqliteStore:
        return SqliteStore(self.home / MEMORY_FILE)

    def build(
        self, workspace: Path, options: Mapping[str, object], last_used: Mapping[str, str | None] | None
    ) -> BuiltAgent:
        """May block for long: it can download and start the embedded model."""
        if not workspace.is_dir():
            raise UsageError(f"This thread's workspace, {workspace}, is gone. Bring the folder back to go on.")
        settings = load_settings(self.home, workspace, options)
        if settings.untrusted:
            names = ", ".join(map(str, settings.untrusted))
            self._say_once(
                f"Not using {names}: not trusted, or changed since. Read it, then run `pawl trust` in {workspace}."
            )
        if settings.notify:
            services_at(settings.notify)
        endpoint = None if self._given.model else choose_endpoint(settings, last_used)
        if not self._given.model and not endpoint:
            require_embedded()
            self._say_once("No key and no endpoint are set, so the small embedded model answers. See `pawl doctor`.")
            endpoint = Endpoint(LOCAL)
        from_mcp = mcp_tools(dict(settings.mcp_servers), workspace)
        versions = (*(fingerprint(Path(file)) for file in settings.tools), *map(id, from_mcp))
        if endpoint and not endpoint.base_url:
            # This starts the embedded server again, at a new address, if it has died.
            versions += (client_for(endpoint, context_tokens=settings.context_tokens).openai_api_base,)
        knowledge = self._knowledge(settings) if (self.home / KNOWLEDGE_FILE).exists() else None
        # With an empty knowledge base, the model is not offered its search tool.
        knowledge = None if not knowledge or knowledge.is_empty() else knowledge
        with self._building:
            if (key := (settings, endpoint, versions, knowledge)) not in self._graphs:
                if len(self._graphs) >= _GRAPHS_KEPT:
                    del self._graphs[next(iter(self._graphs))]
                self._graphs[key] = self._compile(settings, endpoint, from_mcp, knowledge)
            return BuiltAgent(*self._graphs[key], settings, endpoint)

    def _compile(
        self, settings: Settings, endpoint: Endpoint | None, from_mcp: list[BaseTool], knowledge: KnowledgeBase | None
    ) -> tuple[AgentSpec, GuardedGraph]:
        middleware = self._given.middleware
        tools = [*from_mcp, *own_tools(settings), *tools_of(middleware), *self._given.tools]
        model = connect(settings, endpoint) if endpoint else self._given.model
        assert model is not None
        spec = build_spec(settings, model, tools, self.saver.database, knowledge)
        spec = replace(spec, structured_output=StructuredOutput(self._given.response_format))
        # Inside ours, so that it builds on Pawl's system prompt.
        spec = with_middleware(spec, middleware, innermost=True)
        after_run = (lambda *_: self.announcer.start()) if settings.notify else None
        return spec, compile_graph(
            spec, middleware=middleware, checkpointer=self.saver, store=self.store, after_run=after_run
        )

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            notice(text)
