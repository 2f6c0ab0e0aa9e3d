"""The tools of an MCP server, through the official SDK.

The SDK is async, and must be closed by the task that opened it. So each connection has a thread with one event loop
and one such task, and its tools are ordinary blocking functions that any thread may call.
Errors name only the server's program or host, as its arguments, URL, headers and environment may hold keys.
"""

from __future__ import annotations

import asyncio
import atexit
import inspect
import itertools
import logging
import os
import shlex
import tempfile
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, suppress
from typing import IO, Any

from nola_core.config.settings import is_offline
from nola_core.errors import McpError, NolaError, Retry, missing_extra
from nola_core.redaction import key_in_variable, register_keys, scrub
from nola_core.schema.tools import Tool
from nola_providers.http import keys
from nola_providers.http.address import parse
from nola_providers.http.logs import hide_keys_in_logs
from nola_providers.mcp_results import is_tool_failure, value_of

_LOG_TAIL = 2000
logging.getLogger("mcp").addHandler(logging.NullHandler())


def mcp(
    command_or_url: str | Sequence[str | os.PathLike[str]],
    *,
    env: Mapping[str, str] | None = None,
    cwd: str | os.PathLike[str] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float = 120.0,
) -> McpServer:
    """A context manager, for `with` or `async with`, whose value is a group of an MCP server's tools.

    A command is started with `env` and `cwd`, and no shell. A URL is sent `headers`. `timeout` is in seconds, for
    connecting and for each call.
    """
    return McpServer(command_or_url, dict(env or {}), cwd, dict(headers or {}), timeout)


class McpServer:
    """How to reach a server. Each `with` makes a connection of its own."""

    def __init__(self, target: Any, env: dict[str, str], cwd: Any, headers: dict[str, str], timeout: float) -> None:
        self.env, self.cwd, self.headers, self.timeout = env, cwd, headers, timeout
        self._address = parse(target) if isinstance(target, str) else None
        self.url = target.strip() if self._address else ""
        self._connection: _Connection | None = None
        try:
            self.command = [] if self.url else _words(target)
            self.name = self._address.authority if self._address else os.path.basename(self.command[0])
        except (ValueError, TypeError, IndexError):
            hint = 'write mcp(["python", "server.py"]) or mcp("http://localhost:8000/mcp")'
            raise McpError("mcp() was given neither a command nor a URL", hint=hint) from None
        self.keys, self.secrets = self._find_secrets()
        if (env or cwd) if self.url else headers:
            hint = "`env` and `cwd` are for a command, and `headers` for a URL"
            raise self.fault("was given an option that does nothing for it", hint)

    def __enter__(self) -> list[Tool]:
        connection = self._open()
        try:
            return connection.tools.result()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_: object) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    async def __aenter__(self) -> list[Tool]:
        connection = self._open()
        try:
            return await asyncio.wrap_future(connection.tools)
        except BaseException:
            await self.__aexit__()
            raise

    async def __aexit__(self, *_: object) -> None:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, self.__exit__))

    def _open(self) -> _Connection:
        if self._connection:
            raise self.fault("is open already", "use the tools that it gave, or call mcp(...) again")
        if is_offline() and self._address and not self._address.is_loopback:
            raise self.fault("is not on this machine, and NOLA_OFFLINE is set", "unset NOLA_OFFLINE to reach it")
        register_keys(self.keys)
        hide_keys_in_logs()
        self._connection = _Connection(self)
        return self._connection

    def _find_secrets(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The keys, which are hidden everywhere, and all the values that an error or a log must not quote."""
        # A key in a command follows its option, as in `--token KEY` or `--token=KEY`, or is in a URL.
        words = [part for word in self.command for part in word.split("=", 1)]
        named = [*self.env.items(), *itertools.pairwise(words)]
        found = [key for name, value in named if (key := key_in_variable(name, str(value)))]
        values = [*self.env.values(), *self.headers.values()]
        if self._address:
            found += keys.keys_among(self.headers, self._address)
            values += keys.secrets_in(self._address)
            # Some hosts put the key in the URL's path.
            values += [part for part in self._address.path.split("/") if len(part) >= 16]
        return tuple(found), (*found, *(value for value in map(str, values) if len(value) > 3))

    def fault(self, what: str, hint: str, detail: str = "") -> NolaError:
        detail = scrub(detail, self.secrets)[-_LOG_TAIL:]
        return McpError(f"the MCP server `{self.name}` {what}", hint=hint, detail=detail)

    def __repr__(self) -> str:
        return f"<MCP server {self.name}>"


class _Connection:
    def __init__(self, server: McpServer) -> None:
        self.tools: Future[list[Tool]] = Future()
        self.tools.set_running_or_notify_cancel()
        self._server = server
        self._client: Any = None
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._closing: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, name="nola-mcp", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def close(self) -> None:
        """Returns once the server's process has ended."""
        atexit.unregister(self.close)
        if os.getpid() == self._process:
            with suppress(Exception):  # It may have been closed before.
                self._closing.set_result(None)
            self._thread.join()

    def _run(self) -> None:
        keys.secrets_in_use.set(self._server.secrets)
        with tempfile.TemporaryFile() as log:
            try:
                asyncio.run(self._hold(log))
            except BaseException as error:
                if not self.tools.done():
                    self.tools.set_exception(self._not_started(error, log))

    async def _hold(self, log: IO[bytes]) -> None:
        import anyio
        from mcp import Client

        self._loop = asyncio.get_running_loop()
        with anyio.fail_after(self._server.timeout) as scope:
            self._closing.add_done_callback(lambda _: self._cancel(scope))
            async with AsyncExitStack() as stack:
                transport = await self._transport(stack, log)
                client = await stack.enter_async_context(Client(transport, read_timeout_seconds=self._server.timeout))
                page = await client.list_tools()
                listed = list(page.tools)
                while page.next_cursor:
                    page = await client.list_tools(cursor=page.next_cursor)
                    listed += page.tools
                scope.deadline = float("inf")
                self._client = client
                try:
                    self.tools.set_result([self._tool(each) for each in listed])
                    await anyio.sleep_forever()
                finally:
                    with self._lock:  # No call may be handed to the loop from here on, or it would never end.
                        self._client = None
        raise ConnectionError("the connection was closed")

    def _cancel(self, scope: Any) -> None:
        with suppress(RuntimeError):  # The loop has ended by itself.
            self._loop.call_soon_threadsafe(scope.cancel)

    async def _transport(self, stack: AsyncExitStack, log: Any) -> Any:
        server = self._server
        if not server.url:
            from mcp.client.stdio import StdioServerParameters, stdio_client

            program, *arguments = server.command
            parameters = StdioServerParameters(command=program, args=arguments, env=server.env, cwd=server.cwd)
            return stdio_client(parameters, errlog=log)
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        http = await stack.enter_async_context(httpx2.AsyncClient(headers=server.headers, timeout=server.timeout))
        return streamable_http_client(server.url, http_client=http, keep_open_on_network_error=True)

    def _not_started(self, error: BaseException, log: IO[bytes]) -> NolaError:
        if isinstance(error, ImportError):
            return missing_extra("mcp", "mcp()")
        log.seek(max(log.seek(0, os.SEEK_END) - 2 * _LOG_TAIL, 0))
        detail = f"{log.read().decode('utf-8', 'replace')}\n{_reason(error)}".strip()
        hint = "check the URL and its headers" if self._server.url else "check that the command runs by itself"
        return self._server.fault("did not list its tools", hint, detail)

    def _tool(self, listed: Any) -> Tool:
        def execute(**arguments: Any) -> Any:
            return self._call(listed.name, arguments)

        # Without this, `**arguments` would let through keys that the server's schema does not list.
        execute.__signature__ = inspect.Signature()  # type: ignore[attr-defined]
        return Tool(listed.name, listed.description or "", listed.input_schema, execute)

    def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        if os.getpid() != self._process:
            raise self._server.fault("belongs to another process", "open mcp(...) in the process that uses it")
        with self._lock:
            if self._client is None:
                raise self._server.fault("is no longer connected", "use its tools inside the `with mcp(...)` block")
            pending = asyncio.run_coroutine_threadsafe(self._send(self._client, name, arguments), self._loop)
        complaint = reason = ""
        try:
            return value_of(pending.result())
        except Exception as error:
            if isinstance(error, Retry) or is_tool_failure(error):
                complaint = str(error) or "the tool failed"
            reason = _reason(error)
        finally:
            pending.cancel()
        # Raised out here, so that the error which may quote a key is not their context.
        if complaint:
            raise Retry(scrub(complaint, self._server.keys))
        raise self._server.fault(f"failed in `{name}`", "check that it is running, or raise mcp(timeout=...)", reason)

    async def _send(self, client: Any, name: str, arguments: dict[str, Any]) -> Any:
        keys.secrets_in_use.set(self._server.secrets)  # This task began with a copy of the caller's context.
        return await client.call_tool(name, arguments)


def _words(command: Any) -> list[str]:
    if isinstance(command, os.PathLike):
        return [os.fspath(command)]
    if not isinstance(command, str):
        return [os.fspath(word) for word in command]
    return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)


def _reason(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}".removesuffix(": ")
