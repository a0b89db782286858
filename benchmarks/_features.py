"""Tables of features, each timed at three sizes, and beside operon-ai where that has it too."""

import importlib
import time
import tracemalloc
from types import SimpleNamespace

import operon_runtime

from .harness import ROWS, Comparison, best

_THEIRS = "core.wagent core.wiring_runtime core surveillance quality coordination providers"


def _operon_ai():
    import operon_ai

    names = {}
    for module in _THEIRS.split():
        names |= vars(importlib.import_module(f"operon_ai.{module}"))
    return SimpleNamespace(**names | vars(operon_ai))


def ours(library):
    return library is operon_runtime


def _timed(jobs, size):
    start = time.process_time()
    for job in jobs.values():
        job()
    took = time.process_time() - start + 1e-5
    calls, batches = int(0.02 / took) + 1, 3 if took < 0.2 else 1
    return best(jobs, bool, scale=1e6 / size, calls=calls, batches=batches)


def _peak(job):
    tracemalloc.start()
    try:
        job()
        return tracemalloc.get_traced_memory()[1] / 1024
    finally:
        tracemalloc.stop()


def table(name):
    """A row, and the decorator that adds a feature to it.

    A feature is `make(library, size)`, and its docstring names it. It gives a job that is true
    when its result is right. It is timed at a tenth of its `usual` size, at that, and at ten times.
    """
    features = []

    def feature(usual, unit, peer=False):
        return lambda make: features.append((make, usual, unit, peer)) or make

    def row():
        theirs, growth = _operon_ai(), {}
        for make, usual, unit, peer in features:
            title, figures = make.__doc__.rstrip("."), {}
            for size in (max(1, usual // 10), usual, usual * 10):
                jobs = {"operon" if size == usual else f"at {size:,}": make(operon_runtime, size)}
                if peer and size == usual:
                    jobs["operon-ai"] = make(theirs, size)
                figures |= _timed(jobs, size)
            growth[title] = figures[f"at {size:,}"] / figures["operon"]
            figures["its peak KiB"] = _peak(*jobs.values())
            target = ("operon-ai", 1) if peer else ()
            yield Comparison(f"{title}, {usual:,}", f"µs {unit}", figures, *target)
        worst = max(growth, key=growth.get)
        figures = {"operon": growth[worst], "linear": 1}
        yield Comparison(f"worst growth: {worst}", "cost an item, at ten times", figures, None, 2)

    ROWS[name] = row
    return feature
