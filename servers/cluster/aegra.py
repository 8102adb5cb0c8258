# pyright: reportMissingImports=false
"""All that Pawl uses of Aegra and its drivers, which need Python 3.12. It reads its settings when it is imported."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import psycopg
import redis
from aegra_api.api import runs
from aegra_api.core.database import db_manager
from aegra_api.core.orm import get_session
from aegra_api.models import RunCreate, User
from aegra_api.settings import settings
from fastapi import HTTPException
from sqlalchemy.exc import IntegrityError

from ...common.errors import ThreadBusy, UsageError

_ONE_LIVE_RUN = "pawl_one_live_run"
_STARTUP_LOCK = int.from_bytes(b"pawl")
_CONNECT_SECONDS = 10


def application() -> Any:
    from aegra_api.main import app

    return app


def saver() -> Any:
    return db_manager.get_checkpointer()


def store() -> Any:
    return db_manager.get_store()


async def rows(query: str, *parameters: object) -> list[dict[str, Any]]:
    async with db_manager.lg_pool.connection() as connection:
        cursor = await connection.execute(query, parameters)
        return await cursor.fetchall() if cursor.description else []


def rows_from_threads() -> Callable[..., list[dict[str, Any]]]:
    """`rows`, for a thread to call while this event loop runs."""
    loop = asyncio.get_running_loop()
    return lambda *query: asyncio.run_coroutine_threadsafe(rows(*query), loop).result(_CONNECT_SECONDS)


@asynccontextmanager
async def starting_alone() -> AsyncIterator[None]:
    """Workers that start together would each create Aegra's tables, and all but one would fail."""
    try:
        with redis.Redis.from_url(settings.redis.REDIS_URL, socket_timeout=_CONNECT_SECONDS) as client:
            client.ping()
    except (redis.RedisError, ValueError) as error:
        raise UsageError(f"Cannot reach Redis at REDIS_URL: {error}") from None
    try:
        address = settings.db.database_url_sync
        connection = await psycopg.AsyncConnection.connect(address, autocommit=True, connect_timeout=_CONNECT_SECONDS)
    except psycopg.Error as error:
        # For an address that it cannot parse, the driver's message repeats it, password included.
        why = str(error).partition("\n")[0] if isinstance(error, psycopg.OperationalError) else "it is malformed."
        raise UsageError(f"Cannot reach Postgres at DATABASE_URL: {why}") from None
    async with connection:
        # Poll, since a blocking lock would deadlock: CREATE INDEX CONCURRENTLY waits for every open statement.
        query = "SELECT pg_try_advisory_lock(%s)"
        while await (await connection.execute(query, [_STARTUP_LOCK])).fetchone() != (True,):
            await asyncio.sleep(0.2)
        yield


async def allow_one_live_run() -> None:
    """Aegra would let two runs overlap on a thread."""
    if not await rows("SELECT 1 FROM pg_indexes WHERE indexname = %s AND schemaname = current_schema", _ONE_LIVE_RUN):
        await rows(f"CREATE UNIQUE INDEX {_ONE_LIVE_RUN} ON runs (thread_id) WHERE status IN ('pending', 'running')")


async def start_run(way: str, thread_id: str, fields: dict[str, Any], user: str) -> Any:
    """Hand a run to Aegra, and return its response. `way` is "stream", "wait", or "" for the background."""
    arguments = (thread_id, RunCreate(**fields), User(identity=user))
    try:
        if way:
            return await (runs.create_and_stream_run if way == "stream" else runs.wait_for_run)(*arguments)
        async with asynccontextmanager(get_session)() as session:
            return await runs.create_run(*arguments, session)
    except IntegrityError as error:
        if _ONE_LIVE_RUN not in str(error.orig):
            raise
    except HTTPException as error:
        # Aegra answers 400 if another client has just answered the same pause.
        if error.status_code != 400:
            raise
    raise ThreadBusy(f"Thread {thread_id} has a live run. Wait for that run, or cancel it.")
