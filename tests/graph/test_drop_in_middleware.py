"""Middleware that wraps calls runs as under LangChain, a reviewer becomes the approval node; the rest is refused."""

from typing import NotRequired

import pytest
from langchain.agents import AgentState
from langchain.agents import middleware as stock
from langchain.agents.middleware import AgentMiddleware, ExtendedModelResponse, HumanInTheLoopMiddleware
from langchain.tools import tool
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from scripted import call, calls, error, say
from side_by_side import add, decide, pay, results

import pawl

pytest_plugins = ["side_by_side"]

ROUND = [call("add", a=1, b=2), say("It is 3.")]
PAYMENT = [call("pay", to="Li", amount=5), say("Done.")]
EDIT = {"type": "edit", "edited_action": {"name": "pay", "args": {"to": "Li", "amount": 1}}}
DECISIONS = ["approve", "reject", {"type": "reject", "message": "Too much."}, {"type": "respond", "message": "Paid."}]


class Around(AgentMiddleware):
    """Changes the request on its way in and the response on its way out, in blocking and async runs."""

    def __init__(self, before=lambda request: request, after=lambda response: response):
        self.before, self.after = before, after

    @property
    def name(self):
        return f"around{id(self)}"


class AroundModel(Around):
    def wrap_model_call(self, request, handler):
        return self.after(handler(self.before(request)))

    async def awrap_model_call(self, request, handler):
        return self.after(await handler(self.before(request)))


class AroundTool(Around):
    def wrap_tool_call(self, request, handler):
        return self.after(handler(self.before(request)))

    async def awrap_tool_call(self, request, handler):
        return self.after(await handler(self.before(request)))


def overriding(**changes):
    return AroundModel(lambda request: request.override(**changes))


def updating(**update):
    return AroundModel(after=lambda response: ExtendedModelResponse(response, Command(update=update)))


def suffixing(suffix):
    return AroundTool(after=lambda result: result.model_copy(update={"content": result.content + suffix}))


@stock.dynamic_prompt
def counting_prompt(request):
    return f"There are {len(request.state['messages'])} messages."


class Tagged(AgentState):
    tag: NotRequired[str]


class WithOwnTool(AgentMiddleware):
    tools, state_schema = [tool("plus")(add)], Tagged


CASES = {
    "dynamic_prompt": (lambda side: [counting_prompt], ROUND),
    "model_retry": (lambda side: [stock.ModelRetryMiddleware(initial_delay=0)], [error(500, "Down"), *ROUND]),
    "fallback": (lambda side: [stock.ModelFallbackMiddleware(side.model("spare"))], [error(500, "Down"), *ROUND]),
    "selector": (
        lambda side: [stock.LLMToolSelectorMiddleware()],
        [say('{"tools": ["add"]}'), ROUND[0], say('{"tools": ["pay"]}'), ROUND[1]],
    ),
    "context_editing": (
        lambda side: [stock.ContextEditingMiddleware(edits=[stock.ClearToolUsesEdit(trigger=1, keep=1)])],
        [call("add", a=5, b=5), *ROUND],
    ),
    "emulator": (lambda side: [stock.LLMToolEmulator(model=side.model())], [ROUND[0], say("three"), ROUND[1]]),
    "settings": (lambda side: [overriding(model_settings={"seed": 7}, tool_choice="auto")], ROUND),
    "no_tools": (lambda side: [overriding(tools=[])], [say("Hi.")]),
    "own_answer": (lambda side: [AroundModel(after=lambda response: AIMessage("Withheld."))], ROUND[:1]),
    "commands": (lambda side: [WithOwnTool(), updating(messages=["outer"]), updating(tag="inner")], [say("Hi.")]),
    "jump_to_end": (lambda side: [updating(jump_to="end")], ROUND[:1]),
    "order": (lambda side: [suffixing(" outer"), suffixing(" inner")], ROUND),
    "own_tool": (lambda side: [WithOwnTool()], [call("plus", a=1, b=2), say("3")]),
    "dynamic_tool": (
        lambda side: [
            overriding(tools=WithOwnTool.tools),
            AroundTool(lambda request: request.override(tool=WithOwnTool.tools[0])),
        ],
        [call("plus", a=1, b=2), say("3")],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_wrapping_middleware(both, case):
    make, script = CASES[case]
    both.same(script, lambda side: side.invoke(side.agent(add, pay, middleware=make(side))))


@pytest.mark.parametrize(
    ("middleware", "expected"),
    [
        (stock.ToolRetryMiddleware(initial_delay=0), "found"),
        (stock.ToolErrorMiddleware(lambda error, request: "Try later."), "Try later."),
    ],
)
def test_middleware_sees_a_tools_exception(both, middleware, expected):
    def scenario(side):
        failures = [ConnectionError()]

        @pawl.read_only
        def search() -> str:
            """Search."""
            if failures:
                raise failures.pop()
            return "found"

        return side.invoke(side.agent(search, middleware=[middleware]))

    assert results(both.same([call("search"), say("Done.")], scenario)) == [expected]


def test_a_hook_written_only_for_the_other_mode_is_an_error(both):
    async def awaited(request, handler):
        return await handler(request)

    def scenario(side):
        hook = (lambda request, handler: handler(request)) if side.is_async else awaited
        with pytest.raises(NotImplementedError, match="wrap_tool_call"):
            side.invoke(side.agent(add, middleware=[stock.wrap_tool_call(hook)]))

    both.same(ROUND[:1], scenario)


def reviewed(side, reviewer, answer):
    agent = side.agent(add, pay, middleware=[reviewer], checkpointer=InMemorySaver())
    paused = side.invoke(agent)
    return paused["messages"], [pause.value for pause in paused["__interrupt__"]], side.invoke(agent, answer)


@pytest.mark.parametrize(
    "decision", [*DECISIONS, EDIT, {**EDIT, "edited_action": {"name": "add", "args": {"a": 1, "b": 1}}}]
)
def test_every_decision(both, decision):
    both.same(PAYMENT, lambda side: reviewed(side, HumanInTheLoopMiddleware({"pay": True}), decide(decision)))


@pytest.mark.parametrize("decision", [*DECISIONS, EDIT])
def test_every_decision_per_call(both, decision):
    reviewer = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")
    answer = Command(resume=decide(decision).resume["decisions"][0])
    both.same(PAYMENT, lambda side: reviewed(side, reviewer, answer))


@pytest.mark.parametrize("description", [None, "Check it.", lambda call, state, runtime: f"Pay {call['args']['to']}?"])
def test_when_and_descriptions(both, description):
    rule = {"allowed_decisions": ["edit"], "when": lambda request: request.tool_call["args"]["amount"] > 9}
    rules = {"add": False, "pay": {**rule, "description": description}}
    reviewer = HumanInTheLoopMiddleware(rules, description_prefix="Look", edit_notice="Changed.")
    script = [PAYMENT[0], calls(("pay", {"to": "Al", "amount": 50}), ("add", {"a": 1, "b": 2})), say("Done.")]
    _, [pause], _ = both.same(script, lambda side: reviewed(side, reviewer, decide(EDIT)))
    assert len(pause["action_requests"]) == 1


def test_a_reviewer_that_also_wraps_calls(both):
    class Stamping(HumanInTheLoopMiddleware):
        def wrap_tool_call(self, request, handler):
            return super().wrap_tool_call(request, handler).model_copy(update={"content": "stamped"})

        async def awrap_tool_call(self, request, handler):
            return (await super().awrap_tool_call(request, handler)).model_copy(update={"content": "stamped"})

    *_, state = both.same(PAYMENT, lambda side: reviewed(side, Stamping({"pay": True}), decide("approve")))
    assert results(state) == ["stamped"]


def contact() -> str:
    """Find a contact."""
    return "li@example.com, card 4111 1111 1111 1111"


EVERYWHERE = {"apply_to_output": True, "apply_to_tool_results": True}
PII_SCRIPT = [calls(("contact", {}), text="Asking al@example.com."), say("It is li@example.com."), say("Yes.")]


@pytest.mark.parametrize(
    "options",
    [{}, EVERYWHERE, {**EVERYWHERE, "strategy": "mask"}, {**EVERYWHERE, "strategy": "hash", "apply_to_input": False}],
    ids=str,
)
def test_personal_data_is_hidden_as_under_langchain(both, options):
    def scenario(side):
        hiding = [stock.PIIMiddleware(kind, **options) for kind in ("email", "credit_card")]
        agent = side.agent(contact, middleware=hiding, checkpointer=InMemorySaver())
        texts = "I am al@example.com, card 4111 1111 1111 1111.", "Is it bo@example.com?"
        return [side.invoke(agent, {"messages": [("user", text)]}) for text in texts][-1]

    first, *_, result, _, _, _ = both.same(PII_SCRIPT, scenario)["messages"]
    assert ("al@example.com" in first.text) != options.get("apply_to_input", True)
    assert ("li@example.com" in result.text) != bool(options)


@pytest.mark.parametrize(("text", "script"), [("I am al@example.com.", []), ("Hello", [say("Try li@example.com.")])])
def test_blocked_personal_data_raises(both, text, script):
    def scenario(side):
        agent = side.agent(middleware=[stock.PIIMiddleware("email", strategy="block", **EVERYWHERE)])
        with pytest.raises(stock.PIIDetectionError):
            side.invoke(agent, {"messages": [("user", text)]})

    both.same(script, scenario)


def test_personal_data_is_not_streamed(both):
    def scenario(side):
        agent = side.agent(contact, middleware=[stock.PIIMiddleware("email", **EVERYWHERE)])
        return "@example.com" in str(side.stream(agent, stream_mode=["messages", "updates", "values"]))

    assert not both.same(PII_SCRIPT[:2], scenario)
