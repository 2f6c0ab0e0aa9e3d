"""Checking and running a call. Every call comes through here, whichever stage proposed it.

- A call must fit its tool's schema and hold no placeholder or made-up identifier. Then `approve` must return True,
  and so must each `with_approval` that the query runs under.
- Equal calls in one query run once, whether or not they spell a default out.
- Once a call has been refused, or a tool or an approval has raised, nothing else runs.
- Without `execute`, nothing runs and no approval is asked for.
"""

import contextlib
import copy
import inspect
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from nola_core import NolaError, Tool
from nola_core.concurrency.io import IO
from nola_core.concurrency.jobs import Effect, check_cancelled
from nola_core.engine import run_context
from nola_core.engine.approvals import Approval, approved
from nola_core.errors import NotApproved
from nola_core.schema.annotations import signature_of
from nola_core.schema.problems import Invalid
from nola_router.made_up import made_up
from nola_router.results import RoutedCall, RouteResult, as_json_data

Approve = Callable[[str, dict[str, Any]], bool | Awaitable[bool]]


class Checked(NamedTuple):
    """A call with its arguments converted, or with the `fault` of a tool that cannot check them."""

    tool: Tool
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    named: dict[str, Any]
    fault: Exception | None = None


class Gate:
    """Serves one query, and writes each call into its result."""

    def __init__(self, result: RouteResult, system: str, execute: bool, approve: Approve | None) -> None:
        self._result, self._system, self._execute = result, system, execute
        self._caller = run_context.in_force()
        self._approvers = self._caller.under({} if approve is None else {"approvals": [Approval(approve, None)]})
        self._stopped = False
        self._last_returned: RoutedCall | None = None

    def check(self, tool: Tool, arguments: str) -> Checked:
        """Raise Invalid if the model got the call wrong."""
        try:
            args, kwargs = tool.bind(arguments)
            if problems := made_up(arguments, tool.parameters, self._result.query, self._sources):
                raise Invalid(problems)
        except Invalid as invalid:
            self._result.rejected.append(f"{tool.name}: {invalid}")
            raise
        except Exception as fault:  # An unusable schema, or a validator that broke: another try cannot help.
            return Checked(tool, (), {}, {}, fault)
        return Checked(tool, args, kwargs, tool.named(args, kwargs))

    def _sources(self) -> Iterator[str]:
        """The texts that the model was given."""
        yield self._result.query
        yield self._system
        for call in self._result.calls:
            yield "|".join(_texts(as_json_data(call.result))) if call.result is not None else ""

    async def run(self, checked: Checked, io: IO) -> RoutedCall:
        for earlier in self._result.calls:
            if earlier.name == checked.tool.name and _mean_the_same(checked.tool, earlier.args, checked.named):
                return earlier
        call = RoutedCall(checked.tool.name, {name: _snapshot(value) for name, value in checked.named.items()})
        self._result.calls.append(call)
        if checked.fault is not None:
            call.error, self._stopped = checked.fault, True
        elif self._stopped:
            call.error = NolaError("NOLA3038", "not run, as an earlier call failed", hint="see that call's error")
        elif self._execute:
            with self._result.timing("tools"):
                try:
                    await self._approve_and_run(checked, call, io)
                except BaseException as error:
                    call.error, self._stopped = None if call is self._last_returned else error, True
                    if not isinstance(error, Exception):  # Ctrl-C, a cancellation or `sys.exit`.
                        raise
        return call

    async def _approve_and_run(self, checked: Checked, call: RoutedCall, io: IO) -> None:
        function = checked.tool.execute
        if not await approved(self._approvers, io, call.name, function, checked.named):
            call.error = NotApproved(
                f"the call to `{call.name}` was not approved", hint="only True from `approve` lets it run"
            )
            self._stopped = True
            return
        check_cancelled()
        call.ran = True
        # The tool's own asks get the caller's settings, not the fallback's, whichever stage made the call.
        context = self._caller.in_tool(run_context.current.get().parent)
        invoke = partial(function, *checked.args, **checked.kwargs)

        def invoke_sync() -> Any:
            """Under `await` this is on another thread. A cancellation waits for it, and the call keeps its result."""
            with Effect():
                check_cancelled()
                returned = invoke()
                if not inspect.isawaitable(returned):
                    self._keep(call, returned)
                return returned

        self._result.running = call
        try:
            self._keep(call, await context.call(io, invoke if inspect.iscoroutinefunction(invoke) else invoke_sync))
        finally:
            self._result.running = None

    def _keep(self, call: RoutedCall, returned: Any) -> None:
        if inspect.isasyncgen(returned) or (inspect.isgenerator(returned) and returned.__name__ != "<genexpr>"):
            raise NolaError(
                "NOLA2002",
                f"the tool `{call.name}` returned a generator, whose code has not run",
                hint="have it do the work and return a list",
            )
        call.result, self._last_returned = returned, call


def _texts(data: Any) -> Iterator[str]:
    """The keys and values in JSON data, without the escapes that JSON text would put into them."""
    if isinstance(data, dict | list):
        for item in [*data, *data.values()] if isinstance(data, dict) else data:
            yield from _texts(item)
    else:
        yield str(data)


def _mean_the_same(tool: Tool, first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether two calls' arguments are equal, once the defaults are filled in."""
    fields = tool.parameters.get("properties")
    listed = fields.items() if isinstance(fields, dict) else ()
    defaults = {name: field["default"] for name, field in listed if isinstance(field, dict) and "default" in field}
    with contextlib.suppress(TypeError, ValueError):  # It has no signature.
        parameters = signature_of(tool.execute).parameters.values()
        defaults |= {each.name: each.default for each in parameters if each.default is not each.empty}
    return defaults | first == defaults | second


def _snapshot(value: Any) -> Any:
    """An argument as it is now, since the tool may change its own."""
    try:
        return copy.deepcopy(value)
    except Exception:  # A validator may turn JSON into any object, such as an open connection.
        return value
