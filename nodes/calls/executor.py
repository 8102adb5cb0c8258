"""Runs one call inside its wrappers. Whatever they do, a side effect starts once, and a doubt about it is kept."""

from functools import partial

from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt, is_invalid_resume
from langgraph.prebuilt.tool_node import ToolCallRequest

from ...checkpoints.records import Outputs
from ...common.errors import StorageError
from ...common.retry import retry
from ...tools.traits import NothingDone, OutcomeUnknown, Output, may_repeat
from ..spec import AgentSpec, MissingHook, NodeContext, wrapped
from ..state import error_result
from .children import ChildPause, Parent
from .effects import MayStartAgain, unknown_result
from .lost_replies import Loss, note_loss, reconciled
from .results import for_storing


async def run_wrapped(
    spec: AgentSpec, context: NodeContext, key: str, request: ToolCallRequest, parent: Parent
) -> Outputs:
    """What the call gives, made fit to be stored."""
    call, executor = request.tool_call, _Executor(spec, context, key, request, parent)
    try:
        returned = await wrapped(context, spec.around_tool, executor)(request)
    except NothingDone as refusal:
        returned = error_result(call, f"Error: {refusal}")
    except (Exception, SystemExit) as error:
        if isinstance(error, GraphInterrupt) and parent.is_paused:
            raise ChildPause(*error.args) from None
        if isinstance(error, GraphBubbleUp | OutcomeUnknown):
            raise
        await executor.raise_if_unfinished()
        if spec.on_tool_error == "raise" or isinstance(error, StorageError | MissingHook) or is_invalid_resume(error):
            is_clean = not executor.outcomes or (parent.is_failure(error) and await parent.can_go_on(context.mode))
            if is_clean and request.tool and not may_repeat(request.tool):
                raise MayStartAgain from error
            await executor.note_losses()
            raise
        returned = error_result(call, f"Error: {type(error).__name__}: {error}")
    await executor.raise_if_unfinished()
    await executor.note_losses()
    outputs = returned if isinstance(returned, list) else [returned]
    return [await for_storing(spec, context, request.tool, output) for output in outputs]


class _Executor:
    """The innermost handler. Retries, ours or a middleware's, reach only a tool that may be repeated."""

    def __init__(
        self, spec: AgentSpec, context: NodeContext, key: str, request: ToolCallRequest, parent: Parent
    ) -> None:
        self._spec, self._context, self._key, self._request, self._parent = spec, context, key, request, parent
        # By call: what a side effect returned or raised, which is all that another try gets.
        self.outcomes: dict[str, object] = {}

    async def __call__(self, request: ToolCallRequest) -> object:
        mode = self._context.mode
        if may_repeat(request.tool):
            execute = partial(self._spec.toolbox.execute, mode, request)
            return await retry(mode, execute, retries=self._spec.tool_retries, on=(ConnectionError, TimeoutError))
        same = repr(request.tool_call)
        if same not in self.outcomes or isinstance(self.outcomes[same], NothingDone):
            # Stands if a middleware cancels this attempt and then tries again.
            self.outcomes[same] = unknown_result(request.tool_call, None)
            try:
                self.outcomes[same] = await self._effect(request)
            except (Exception, SystemExit) as error:
                self.outcomes[same] = error
        if isinstance(outcome := self.outcomes[same], BaseException):
            raise outcome
        return outcome

    async def _effect(self, request: ToolCallRequest) -> object:
        try:
            return await self._spec.toolbox.execute(self._context.mode, request)
        except Exception as error:
            # An unknown outcome goes to the approval node, which asks the check.
            if isinstance(error, GraphBubbleUp | NothingDone) or self._is_unknown(error):
                raise
            try:
                if result := await reconciled(self._spec, self._context, self._key, request.tool_call):
                    return result
            except NothingDone as nothing:
                raise NothingDone(
                    str(nothing) or f"The call failed ({type(error).__name__}), and had no effect."
                ) from error
            raise

    async def raise_if_unfinished(self) -> None:
        """No wrapper can make a result of an effect that timed out, or of a sub-agent that stopped half-way."""
        mode, parent = self._context.mode, self._parent
        for outcome in self.outcomes.values():
            if isinstance(outcome, Exception) and parent.is_failure(outcome) and await parent.can_go_on(mode):
                if await parent.has_effects(mode):
                    raise MayStartAgain from outcome
            elif self._is_unknown(outcome):
                raise OutcomeUnknown(str(outcome))

    async def note_losses(self) -> None:
        for outcome in self.outcomes.values():
            if loss := await self._loss(outcome):
                await note_loss(self._spec, self._context, self._request.state, self._request.tool_call, loss)

    async def _loss(self, outcome: object) -> Loss | None:
        if self._parent.failure and await self._parent.has_effects(self._context.mode):
            # The tool has made a result of its sub-agent's error.
            return "unknown before"
        if isinstance(outcome, ToolMessage):
            if isinstance(outcome.artifact, Output) and outcome.artifact.timed_out:
                return "unknown before"
            # With `handle_tool_error`, LangChain has made a result of what the tool raised.
            was_raised = outcome.status == "error" and getattr(self._request.tool, "handle_tool_error", False)
            has_failed = was_raised and not self._spec.toolbox.problem_with(self._request.tool_call)
        else:
            has_failed = isinstance(outcome, BaseException) and not isinstance(outcome, NothingDone)
        return "failed before" if has_failed else None

    def _is_unknown(self, outcome: object) -> bool:
        """A timeout is known at once to have lost its reply. Each HTTP library has a class of its own for one."""
        names = " ".join(kind.__name__ for kind in type(outcome).__mro__)
        is_timeout = isinstance(outcome, Exception) and "Timeout" in names and "ConnectTimeout" not in names
        return isinstance(outcome, OutcomeUnknown) or (is_timeout and self._context.ledger.durable)
