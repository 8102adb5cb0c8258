"""One policy for every call: allow, ask or forbid. The strictest wins."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from ..common.errors import UsageError
from .action import Action
from .hosts import host_covers, site_of
from .places import absolute, concerns, glob_covers, glob_touches
from .rules import Rule, parse_rule, rules_covering
from .shell import WILD, Words, plain_line, spelt

_CHANGES = ("write", "command", "unconfined", "own", "mcp", "remember")
# Programs whose first argument says what they will do, and first arguments that do not.
_WITH_SUBCOMMANDS = {"bun", "cargo", "git", "go", "npm", "pip", "pnpm", "uv", "yarn"}
_OPEN_ENDED = {"config", "dlx", "exec", "run", "tool", "x"}
_REASONS = {
    "unconfined": "It runs outside the sandbox, with all your rights.",
    "ask rule": "Your rule {} says to ask.",
    "unclear command": "It cannot be checked against your rule {}.",
    "command": "It runs a command.",
    "write": "It changes {}.",
    "unclear host": "The address does not plainly say which host it leads to.",
    "private address": "The address is on this machine or a private network.",
    "composed address": "The model composed this address itself.",
    "memory": "Text from outside is in this thread, and a memory outlasts it.",
    "own tool": "It is not marked read-only.",
    "mcp tool": "It is a tool of an MCP server.",
}


@dataclass(frozen=True)
class Policy:
    # All paths here and in actions are absolute, with links resolved.
    workspace: Path
    allow: tuple[str, ...] = ()
    yes: bool = False
    read_only: bool = False
    ask: tuple[str, ...] = ()
    forbid: tuple[str, ...] = ()
    # Pawl's data folder, the user's settings and the loaded tool files.
    protected: tuple[Path, ...] = ()
    # Pawl's installation, where it lies in the workspace. It may be read like any other file.
    own_code: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        # A malformed rule is refused now, and not in the middle of a task.
        for text in (*self.allow, *self.ask, *self.forbid):
            parse_rule(text)
        for rule in map(parse_rule, (*self.ask, *self.forbid)):
            rule.check_braces()


@dataclass(frozen=True)
class Facts:
    """What the caller found out about a call from its thread and from the network."""

    # The user or a tool result gave this exact address, so the model did not compose it.
    address_is_quoted: bool = False
    address_is_private: bool = False
    untrusted_text: bool = False


@dataclass(frozen=True)
class Ruling:
    outcome: Literal["allow", "ask", "forbid"]
    reason: str = ""
    # The standing rule that let through a call which would otherwise ask.
    rule: str | None = None
    # The rule allows a special file or private host. The tool refuses those unless it is handed the fingerprint.
    needs_fingerprint: bool = field(default=False, compare=False)
    # For front ends: a stable name for the reason to ask, and the file or rule that it concerns.
    cause: str = field(default="", compare=False)
    subject: str = field(default="", compare=False)


_NO_FACTS = Facts()


def decide(policy: Policy, tool: str, action: Action, *, facts: Facts = _NO_FACTS) -> Ruling:
    if policy.read_only and action.kind in _CHANGES:
        return Ruling("forbid", "This task is read-only. Say what you would change instead.")
    if rule := _first_touching(policy.forbid, policy, tool, action):
        return Ruling("forbid", f"The user's rule {rule} forbids this. Go on without it, or say why it is needed.")
    if action.kind == "unconfined":
        return _ask("unconfined")
    if rule := _first_touching(policy.ask, policy, tool, action):
        return _ask("ask rule", rule)
    rules = [parse_rule(text) for text in policy.allow]
    patterns = [rule for rule in rules if rule.has_pattern_for(tool, action)]
    by_name = [rule.text for rule in rules if rule.names(tool)]
    broad = [*by_name, "--yes"] if policy.yes else by_name
    # Only a rule with the tool's exact name lifts the guards against injected text: not a glob, and not --yes.
    by_exact_name = [tool] if tool in by_name else []
    match action.kind:
        case "harmless" | "question":
            return Ruling("allow")
        case "read" | "write":
            return _on_file(policy, action, patterns, broad)
        case "command":
            return _on_command(policy, action.target, patterns, broad)
        case "fetch":
            return _on_fetch(action.target, facts, patterns, by_exact_name)
        case "remember" if not facts.untrusted_text:
            return Ruling("allow")
        case "remember":
            return _ask_unless(by_exact_name, "memory")
        case "own":
            return _ask_unless(broad, "own tool")
        case "mcp":
            return _ask_unless(broad, "mcp tool")


def hidden_from(policy: Policy, tool: str, root: Path) -> Callable[[Path], bool]:
    """Which paths a listing or search must leave out. `decide` has already applied any rule that matches `root`."""
    rules = [parse_rule(text) for text in (*policy.forbid, *policy.ask)]
    bans = [glob_touches(rule.pattern, policy.workspace) for rule in rules if rule.pattern and rule.holds_back(tool)]
    bans = [touches for touches in bans if not touches(root)]
    return lambda path: any(touches(path) for touches in bans)


def _first_touching(rules: tuple[str, ...], policy: Policy, tool: str, action: Action) -> str | None:
    actions = [action, *([replace(action, target=action.named)] if action.named else [])]
    return next(
        (text for text in rules for each in actions if parse_rule(text).touches(tool, each, policy.workspace)), None
    )


def _ask(cause: str, subject: str = "") -> Ruling:
    return Ruling("ask", _REASONS[cause].format(subject), cause=cause, subject=subject)


def _ask_unless(rules: list[str], cause: str, subject: str = "", *, needs_fingerprint: bool = False) -> Ruling:
    return Ruling("allow", rule=rules[0], needs_fingerprint=needs_fingerprint) if rules else _ask(cause, subject)


def _concerns(policy: Policy, path: str, action: Action) -> list[str]:
    writing = action.kind == "write"
    protected = (*policy.protected, *policy.own_code) if writing else policy.protected
    return concerns(absolute(path, policy.workspace), policy.workspace, protected, writing=writing)


def _on_file(policy: Policy, action: Action, patterns: list[Rule], broad: list[str]) -> Ruling:
    special = _concerns(policy, action.target, action)
    if action.kind == "read" and not special:
        return Ruling("allow")
    # A rule allows a special file only if it spells out the special part: `.git/**` allows .git/config, `**` does not.
    named = [
        rule.text
        for rule in patterns
        if glob_covers(rule.pattern, absolute(action.target, policy.workspace), policy.workspace)
        and set(special) <= set(_concerns(policy, rule.pattern, action))
    ]
    if special:
        if named:
            return Ruling("allow", rule=named[0], needs_fingerprint=True)
        return Ruling("ask", f"{action.target} {special[0]}.", cause="special file", subject=action.target)
    return _ask_unless(named + broad, "write", action.target)


def _on_command(policy: Policy, command: str, patterns: list[Rule], broad: list[str]) -> Ruling:
    for text in (*policy.forbid, *policy.ask):
        if parse_rule(text).may_be_hidden_in(command):
            return _ask("unclear command", text)
    covering = ", ".join(rule.text for rule in rules_covering(patterns, command))
    return _ask_unless([covering] if covering else broad, "command")


def _on_fetch(url: str, facts: Facts, patterns: list[Rule], broad: list[str]) -> Ruling:
    if site_of(url) is None:
        return _ask("unclear host")
    covering = [rule for rule in patterns if host_covers(rule.pattern, url)]
    if facts.address_is_private:
        named = [rule.text for rule in covering if rule.pattern.partition(":")[0].rstrip(".") != "*"]
        return _ask_unless(named, "private address", needs_fingerprint=True)
    if facts.address_is_quoted:
        return Ruling("allow")
    return _ask_unless([rule.text for rule in covering] + broad, "composed address")


def suggest_rule(policy: Policy, tool: str, action: Action) -> str | None:
    """The narrow rule that "always" at a prompt adds, or None if no rule would let this call through."""
    if "*" in tool or not (text := _narrow_rule(policy, tool, action)):
        return None
    try:
        alone = replace(policy, allow=(text,), yes=False)
    except UsageError:
        return None
    worst = Facts(address_is_private=True, untrusted_text=True)
    return text if decide(alone, tool, action, facts=worst).outcome == "allow" else None


def _narrow_rule(policy: Policy, tool: str, action: Action) -> str | None:
    match action.kind:
        case "read" | "write":
            path = absolute(action.target, policy.workspace)
            if path.is_relative_to(policy.workspace):
                path = path.relative_to(policy.workspace)
            folder_will_do = len(path.parts) > 1 and not _concerns(policy, action.target, action)
            glob = (path.parent / "**" if folder_will_do else path).as_posix()
            return None if "*" in str(path) else f"{tool}({'./' if glob.startswith('~') else ''}{glob})"
        case "command":
            line = plain_line(action.target)
            return line and f"run_command({spelt(replace(line, commands=tuple(map(_widened, line.commands))))})"
        case "fetch":
            site = site_of(action.target)
            return site and f"fetch_url({':'.join(filter(None, site))})"
        case _:
            return tool


def _widened(words: Words) -> Words:
    """`npm install react` gives `npm install *`; `rm -r build` stays as it is."""
    if len(words) > 1 and words[0] in _WITH_SUBCOMMANDS and words[1].isalpha() and words[1] not in _OPEN_ENDED:
        return (*words[:2], WILD)
    return words
