"""Times one feature of both libraries, at each of its sizes.

A feature is a function of a library and a size. It sets up, and returns the call to time, whose
answer must be truthy. Peak memory is what `tracemalloc` sees, which leaves out the nodes of `rpds`.
"""

import gc
import time
import tracemalloc
from importlib import import_module

from .harness import Comparison, best, row

PLENTY = 10**12
PACKAGES = {"operon": "operon_runtime", "operon-ai": "operon_ai"}


class Library:
    """The public names of one library."""

    def __init__(self, who):
        self.ours = who == "operon"
        self._modules = [import_module(PACKAGES[who] + end) for end in (".topology", ".state", "")]

    def __getattr__(self, name):
        found = next(getattr(module, name) for module in self._modules if hasattr(module, name))
        setattr(self, name, found)
        return found


def _timed(feature, size):
    contenders = {who: feature(Library(who), size) for who in PACKAGES}
    for _ in range(2):  # The second round is warm, and says how many calls make a batch.
        start = time.perf_counter()
        for contender in contenders.values():
            contender()
    calls = max(1, min(2000, int(0.02 / (time.perf_counter() - start))))
    return best(contenders, bool, scale=1e6, calls=calls, batches=5 if calls > 1 else 2)


def _peak(feature, size, who):
    library = Library(who)
    feature(library, 5)()  # What is imported on first use does not count.
    gc.collect()
    tracemalloc.start()
    try:
        feature(library, size)()
        return tracemalloc.get_traced_memory()[1] / 1024
    finally:
        tracemalloc.stop()


class Features:
    """A row of features. Where one has sizes, the target is judged at its worst."""

    def __init__(self, name):
        self.__name__, self.listed = name, []
        row(self)

    def add(self, workload, *sizes, memory=False):
        """Register a feature. With `memory`, its set-up and one call are weighed as well."""

        def register(feature):
            self.listed.append((workload, feature, sizes, memory))
            return feature

        return register

    def calls(self, build, *sizes, **calls):
        """Register several functions of what `build` makes, under their keywords."""
        for name, call in calls.items():

            def feature(lib, size, call=call):
                made = build(lib, size)
                return lambda: call(made)

            self.add(f"{build.__doc__}: {name}", *sizes)(feature)

    def __call__(self):
        gc.freeze()  # Or collecting the libraries themselves would take most of the row's time.
        try:
            for workload, feature, sizes, memory in self.listed:
                timed = {size: _timed(feature, size) for size in sizes or [None]}
                yield _worst(workload, "µs", timed)
                if memory:
                    peaks = {n: {who: _peak(feature, n, who) for who in PACKAGES} for n in sizes}
                    yield _worst(workload, "peak KiB", peaks)
        finally:
            gc.unfreeze()


def _worst(workload, unit, by_size):
    worst = max(by_size, key=lambda size: by_size[size]["operon"] / by_size[size]["operon-ai"])
    figures = by_size.pop(worst)
    for size, other in by_size.items():
        figures |= {f"{who} at {size:,}": figure for who, figure in other.items()}
    return Comparison(workload.format(worst and f"{worst:,}"), unit, figures, "operon-ai", 1)
