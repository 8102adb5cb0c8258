"""A model call that is not the agent speaking, such as a summary. Its text stays out of the user's stream."""

import time

from langchain_core.language_models import BaseChatModel
from langgraph.constants import TAG_NOSTREAM

from ..common.events import report
from ..common.sync_async import Mode


async def side_call(mode: Mode, model: BaseChatModel, prompt: str, purpose: str) -> str:
    report("model_start", purpose=purpose)
    started = time.perf_counter()
    reply = await mode.call(model, "invoke", prompt, {"tags": [TAG_NOSTREAM], "run_name": purpose})
    report("model_end", reply=reply, seconds=time.perf_counter() - started, purpose=purpose)
    return str(reply.text).strip()
