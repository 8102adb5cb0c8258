"""A stdio MCP server that misbehaves on request. Its argument is the number of extra tools that it lists."""

import json
import os
import sys
import time

SCHEMA = {"type": "object"}
NAMES = ["pid", "echo", "crash", "slow", "structured", "refuse", *(f"extra.{n}" for n in range(int(sys.argv[1])))]
TOOLS = [{"name": name, "inputSchema": SCHEMA, "annotations": {"readOnlyHint": True}} for name in NAMES]
if "--broken" in sys.argv:
    TOOLS.append({"name": "bad_type", "inputSchema": {**SCHEMA, "properties": {"a": {"type": "text"}}}})
    TOOLS.append({"name": "bad_ref", "inputSchema": {**SCHEMA, "properties": {"a": {"$ref": "#/$defs/gone"}}}})


def call(name, arguments):
    with open("calls.log", "a") as log:
        print(name, file=log)
    if name == "crash":
        os._exit(1)
    if name == "slow":
        time.sleep(arguments["seconds"])
    if name == "refuse":
        return {"error": {"code": -32000, "message": "Not today"}}
    if name == "structured":
        return {"result": {"content": [], "structuredContent": {"城市": 1}}}
    return {"result": {"content": [{"type": "text", "text": json.dumps(os.getpid() if name == "pid" else arguments)}]}}


def answer(method, params):
    if method == "initialize":
        about = {"name": "scripted", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        start = int(params.get("cursor", 0))
        more = {"nextCursor": str(start + 50)} if start + 50 < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + 50], **more}}
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    return {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin:
    print("a stray line")
    print("chatter " * 20_000, file=sys.stderr)
    if "id" in (request := json.loads(line)):
        reply = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
if "--linger" in sys.argv:
    time.sleep(60)
