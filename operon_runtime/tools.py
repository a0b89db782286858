"""Functions that touch the world: how they are declared, and how a run calls them."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import copy_context
from time import perf_counter
from types import CoroutineType
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, TypeVar, Unpack, overload

from operon_poly.diagram.base import Diagram
from operon_poly.diagram.machine import Request
from operon_poly.diagram.ports import name_of, parameter_names, signature
from operon_poly.diagram.steps import Bound, Tool, checked_bound
from operon_poly.errors import Blocked, Fatal, WiringError
from operon_poly.labels import Capability, IntegrityLabel, by_name, capability_set

from .budget import Usage
from .errors import ToolTimeout
from .retry import backoff, checked_seconds
from .threads import BLOCKED, Job, call_here

if TYPE_CHECKING:
    from .interpreter import Run

T = TypeVar("T")
INJECTED = ("context", "idempotency_key")
_ONE_CALL = Usage(tool_calls=1)
_BRIEF = 0.002
"""Seconds for which a run with nothing else to do waits for a thread without its event loop."""
_INSTANT = 0.0001
"""Seconds within which a call ends if handing it to a thread and back is much of its cost."""


class _Decorator(Protocol):
    @overload
    def __call__(self, fn: Callable[..., Awaitable[T]], /) -> Tool[T]: ...
    @overload
    def __call__(self, fn: Callable[..., T], /) -> Tool[T]: ...


class _Options(TypedDict, total=False):
    capabilities: Iterable[Capability]
    accepts: IntegrityLabel | Mapping[str, IntegrityLabel]
    gives: IntegrityLabel
    idempotent: bool
    retries: Bound
    timeout: float | None
    name: str | None


@overload
def tool(fn: Callable[..., Awaitable[T]], /, **options: Unpack[_Options]) -> Tool[T]: ...
@overload
def tool(fn: Callable[..., T], /, **options: Unpack[_Options]) -> Tool[T]: ...
@overload
def tool(**options: Unpack[_Options]) -> _Decorator: ...
def tool(
    fn: Callable[..., Any] | None = None,
    /,
    *,
    capabilities: Iterable[Capability] = (),
    accepts: IntegrityLabel | Mapping[str, IntegrityLabel] = IntegrityLabel.TRUSTED,
    gives: IntegrityLabel = IntegrityLabel.UNTRUSTED,
    idempotent: bool = False,
    retries: Bound = 0,
    timeout: float | None = None,
    name: str | None = None,
) -> Any:
    """A function that touches the world, as a step. A blocking one runs in a thread.

    It needs TRUSTED arguments unless `accepts` (a label, or labels by parameter) says less, and
    its result is UNTRUSTED unless `gives` says more. Only an `idempotent` tool may retry.
    Parameters named `context` and `idempotency_key` are filled by the run, and are not ports.
    """
    if checked_bound("retries", retries, 0) != 0 and not idempotent:
        raise WiringError("A retry could repeat the effect. Only a tool with idempotent=True may.")
    needs = capability_set(capabilities)

    def declare(fn: Callable[..., Any]) -> Tool:
        if isinstance(fn, Diagram):
            raise WiringError(f"@tool goes on a plain function, and {fn.name} is a {fn.kind}.")
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise WiringError(
                f"{name_of(fn)} yields, so its effects would come after its step. Return a list."
            )
        inputs, outputs = signature(fn, INJECTED)
        if isinstance(accepts, Mapping):
            if unknown := accepts.keys() - {port.name for port in inputs}:
                raise WiringError(f"accepts= names {sorted(unknown)}, which {name_of(fn)} lacks.")
            labels = [accepts.get(port.name, IntegrityLabel.TRUSTED) for port in inputs]
            guard = IntegrityLabel.TRUSTED
        else:
            labels = [guard := accepts] * len(inputs)
        labels = [_label("accepts", label) for label in labels]
        return Tool(
            fn,
            name or name_of(fn),
            inputs,
            outputs,
            capabilities=needs,
            accepts=tuple(labels),
            guard=max(labels, default=_label("accepts", guard)),
            gives=_label("gives", gives),
            idempotent=idempotent,
            retries=retries,
            timeout=checked_seconds(timeout),
            injected=tuple(name for name in parameter_names(fn) if name in INJECTED),
        )

    return declare if fn is None else declare(fn)


def _label(option: str, value: Any) -> IntegrityLabel:
    if (label := by_name(IntegrityLabel, value)) is not None:
        return label
    raise WiringError(f"{option}= takes {', '.join(IntegrityLabel.__members__)}, not {value!r}.")


async def call_tool(run: "Run", request: Request) -> Any:
    """Answer a tool's request, with its retries and its timeout."""
    step: Tool = request.effect
    args = request.args
    if step.injected:
        filled = (run.context if name == "context" else run.key(request) for name in step.injected)
        args = [*args, *filled]
    tries = 0
    while True:
        run.count(_ONE_CALL)
        try:
            if step.timeout is None:
                return await _once(run, request, args)
            return await _timed(run, request, args)
        except Exception as error:
            final = isinstance(error, Blocked | Fatal) or not request.open
            if final or tries == step.retries:
                raise
        await backoff(tries := tries + 1, first=0.1)


async def _timed(run: "Run", request: Request, args: list[Any]) -> Any:
    seconds = request.effect.timeout
    try:
        async with asyncio.timeout(seconds) as clock:
            return await _once(run, request, args)
    except TimeoutError:
        if not clock.expired():
            raise
    run.stragglers.pop(request, None)  # The run has already waited as long as it was told to.
    raise ToolTimeout(f"no result within timeout={seconds} seconds; it may still have taken effect")


async def _once(run: "Run", request: Request, args: list[Any]) -> Any:
    step: Tool = request.effect
    if step.asynchronous:
        return await step.call(*args)
    # Where another thread waits for this run, its Ctrl-C comes through the loop, which must turn.
    if (alone := run.alone) and step.__dict__.get("_instant") and not BLOCKED.get():
        value = call_here(copy_context().run, _clocked, step, args)
    else:
        job = Job(_clocked, step, args)
        try:
            if not (alone and job.join(_BRIEF)):
                await job.wait()
        except BaseException:
            run.abandon(request, job)
            raise
        value = job.result()
    return await value if type(value) is CoroutineType else value


def _clocked(step: Tool, args: list[Any]) -> Any:
    """Call a blocking tool, and note whether its next call needs a thread.

    One with a timeout or a capability always does, so that a run can stop waiting for it.
    """
    began = perf_counter()
    try:
        return step.call(*args)
    finally:
        instant = perf_counter() - began < _INSTANT
        step.__dict__["_instant"] = instant and step.timeout is None and not step.capabilities
