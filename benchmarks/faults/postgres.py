"""LangGraph's Postgres savers, which here also log their writes, so that a kill can be aimed at one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from logged_tools import log
from psycopg import sql
from psycopg.conninfo import make_conninfo


@contextmanager
def _writing() -> Iterator[None]:
    log("writing")
    try:
        yield
    finally:
        log("written")


class Saver(PostgresSaver):
    put = _writing()(PostgresSaver.put)
    put_writes = _writing()(PostgresSaver.put_writes)


class AsyncSaver(AsyncPostgresSaver):
    async def aput(self, *arguments: Any, **options: Any) -> Any:
        with _writing():
            return await super().aput(*arguments, **options)

    async def aput_writes(self, *arguments: Any, **options: Any) -> None:
        with _writing():
            await super().aput_writes(*arguments, **options)


@contextmanager
def own_schema() -> Iterator[None]:
    """Points DATABASE_URL at a new schema with the savers' tables, and drops it afterwards."""
    address, name = os.environ["DATABASE_URL"], f"faults_{uuid4().hex}"
    with psycopg.connect(address, autocommit=True) as connection:
        connection.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(name)))
        try:
            os.environ["DATABASE_URL"] = make_conninfo(address, options=f"-c search_path={name}")
            with PostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as saver:
                saver.setup()
            yield
        finally:
            os.environ["DATABASE_URL"] = address
            connection.execute(sql.SQL("DROP SCHEMA {} CASCADE").format(sql.Identifier(name)))


def stored_values(thread: str) -> list[bytes]:
    query = """SELECT blob FROM checkpoint_blobs WHERE thread_id = %(thread)s AND blob IS NOT NULL
        UNION ALL SELECT blob FROM checkpoint_writes WHERE thread_id = %(thread)s"""
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        return [value for (value,) in connection.execute(query, {"thread": thread})]
