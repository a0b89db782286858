"""The algebra, pictures, compilers and searches over diagrams, at three sizes."""

import logging
from functools import partial, reduce
from itertools import islice, pairwise
from operator import rshift

import operon_poly as poly
from operon_poly import Coalgebra, Lens, Poly, Shape, Wiring, box, optics, y

from ._features import Features

feature = Features("algebra").around


def _series(size):
    return reduce(Poly.__add__, (y**power for power in range(size)))


@feature(100, "terms")
def summed(library, size):
    """A polynomial summed term by term, and printed."""
    return lambda: str(_series(size)).count("+") == size - 1


@feature(100, "terms")
def operations(library, size):
    """Product, tensor, substitution and derivative."""
    p, q, n = _series(size), y**2 + 1, size
    return lambda: (
        [r(1) for r in (p * q, p @ q, p(2 * y), p.derivative())]
        == [2 * n, 2 * n, 2**n - 1, n * (n - 1) // 2]
    )


@feature(100, "lenses")
def enumerated(library, size):
    """Lenses counted and listed."""
    p, q = 5 * y**4, 4 * y**3
    return lambda: poly.count_lenses(p, q) > len(list(islice(poly.lenses(p, q), size))) == size


@feature(100, "lenses")
def composed(library, size):
    """Lenses composed and compared."""
    p = 2 * y**2
    flip = Lens(p, p, lambda i: i, lambda i, d: 1 - d)
    return lambda: reduce(rshift, [flip] * size) == Lens.identity(p)


@feature(100, "positions")
def curried(library, size):
    """A lens curried, uncurried and compared."""
    swap = poly.swap(size * y**2, y**2 + y)
    return lambda: poly.uncurry(poly.curry(swap)) == swap


@feature(1000, "items")
def traversed(library, size):
    """An optic over a list."""
    notes, rows = optics.items >> optics.key("note") >> optics.some, [{"note": "a"}] * size
    return lambda: notes.over(str.upper, rows)[-1] == {"note": "A"}


_DELAY, _LAG = Shape({"x": int}, {"old": int}), Coalgebra(0, lambda held: held, lambda held, x: x)


def _line(size):
    names = [f"b{i}" for i in range(size)]
    wires = {f"{b}.x": f"{a}.old" for a, b in pairwise(names)}
    return Wiring(
        _DELAY, dict.fromkeys(names, _DELAY), {"b0.x": "x", "old": f"{names[-1]}.old"} | wires
    )


@feature(100, "boxes")
def wired(library, size):
    """A wiring substituted into, and run for ten ticks."""
    inner = {f"b{i}": _line(2) for i in range(size)}
    return lambda: _line(size).substitute(inner)(*[_LAG] * 2 * size).trace([1] * 10) == (0,) * 11


@feature(1000, "requests")
def programs(library, size):
    """A program bound to the left, translated and run."""

    def job():
        program = reduce(lambda p, _: p.bind(poly.call), range(size), poly.Return(0))
        return program.handle(poly.Handler(poly.call)).run(poly.Handler((1).__add__)) == size

    return job


@feature(1000, "requests")
def generators(library, size):
    """A `do` program, run."""

    @poly.do
    def counter(n=0):
        for _ in range(size):
            n = yield poly.call(n)
        return n

    return lambda: counter().run(poly.Handler((1).__add__)) == size


feature = Features("pictures").around


def _asks(library, size):
    steps = (library.ask("Improve {{text}}", max_tokens=9, name=f"s{i}") for i in range(size))
    return reduce(rshift, steps).named("flow")


def _drawn(format):
    def make(library, size):
        flow = _asks(library, size)
        return lambda: f"s{size - 1}" in poly.draw(flow, format)

    make.__doc__ = f"A diagram as {format}"
    feature(30, "steps")(make)


def _compiled(target):
    def make(library, size):
        flow, lost = _asks(library, size), ("integrity", "capability", "budget")
        logging.getLogger("operon_runtime.compilers").setLevel(logging.ERROR)
        options = {"model": "anthropic:claude-sonnet-5-6", "allow_loss": lost}
        return lambda: library.compile_to(flow, target, **options).files

    make.__doc__ = f"Compiled to {target}"
    feature(4 if target == "deerflow" else 10, "steps")(make)  # DeerFlow holds 50.


for format_ in ("svg", "dot", "mermaid"):
    _drawn(format_)


@feature(20, "states")
def machine(library, size):
    """A machine as svg."""
    ring = Coalgebra(0, lambda s: s % 2, lambda s, i: (s + i) % size, inputs=(0, 1))
    return lambda: "</svg>" in poly.draw(ring)


feature = Features("compilers").around
for target_ in ("swarms", "deerflow", "ralph", "scion"):
    _compiled(target_)

feature = Features("searches").around


async def _flag(x: bool) -> bool: ...


def _sharing(size):
    first, flag = box(lambda a, b: a), box(_flag)

    def shared(x: bool) -> bool:
        return reduce(lambda last, _: flag(first(last, x)), range(size), x)

    return poly.diagram(shared)


def _searched(name, shape):
    def compared(library, size):
        return partial(poly.equivalent, shape(size), shape(size))

    def checked(library, size):
        from operon_poly.testing import check

        flow = shape(size)
        return lambda: (
            check(flow, lambda run: len(run.exchanges) == size, failures=False, max_examples=5)
            is None
        )

    compared.__doc__, checked.__doc__ = f"equivalent, {name}", f"check, five runs of {name}"
    feature(50, "steps")(compared)
    feature(50, "steps")(checked)


_searched("a chain", lambda size: reduce(rshift, (box(_flag) for _ in range(size))))
_searched("a loop", lambda size: poly.loop(_flag, max_iterations=size))
_searched("steps that share an input", _sharing)
