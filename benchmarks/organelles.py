"""The organelles' features, at three sizes. `text.py` and `expressions.py` have the main ones."""

from itertools import count

from ._features import Features
from .text import PROSE

feature = Features("organelles").around
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}


def prose(kilobytes):
    return (PROSE * 12 * kilobytes)[: 1000 * kilobytes]


def after(a: int) -> int:
    """The next number."""
    return a + 1


def stocked(library, size):
    mitochondria = library.Mitochondria(silent=True)
    for i in range(size):
        mitochondria.register_function(f"tool_{i}_", after, "Adds one", parameters_schema=SCHEMA)
    return mitochondria


def counting(library, turns):
    """A Nucleus whose model calls a tool `turns` times for each answer."""
    asked = count(1)

    def calls():
        call = library.ToolCall(id="c", name="tool_0_", arguments={"a": 1})
        return [call] if next(asked) % (turns + 1) else []

    class Scripted:
        name, is_available = "scripted", bool

        def complete(self, prompt, config=None):
            return library.LLMResponse("done", "scripted", 1, 0)

        def complete_with_tools(self, prompt, tools, config=None):
            return self.complete(prompt), calls()

    mock = library.ours and library.MockProvider(
        lambda text: mock.calls.clear() or calls() or "done"
    )
    return library.Nucleus(mock or Scripted())


@feature(10, "KB", peer=True)
def transcribe(library, size):
    """Nucleus.transcribe."""
    nucleus, text = counting(library, 0), prose(size)
    return lambda: nucleus.transcribe(text).content == "done"


@feature(100, "words")
def stream(library, size):
    """Nucleus.stream."""
    nucleus = library.Nucleus(library.MockProvider(lambda text: "a " * size))
    return lambda: len(list(nucleus.stream("Go."))) == size


@feature(10, "turns", peer=True)
def turns(library, size):
    """Nucleus's tool loop."""
    nucleus, tools = counting(library, size), stocked(library, 1)
    return lambda: nucleus.transcribe_with_tools("Go.", tools, None, size + 1).content == "done"


@feature(10, "tools", peer=True)
def offered(library, size):
    """Nucleus's tool loop, one call among many tools."""
    nucleus, tools = counting(library, 1), stocked(library, size)
    return lambda: nucleus.transcribe_with_tools("Go.", tools).content == "done"


@feature(100, "tools", peer=True)
def register(library, size):
    """Mitochondria.register_function."""
    return lambda: len(stocked(library, size).list_tools()) == size


@feature(10, "tools", peer=True)
def schemas(library, size):
    """Mitochondria.export_tool_schemas."""
    mitochondria = stocked(library, size)
    return lambda: len(mitochondria.export_tool_schemas()) == size


@feature(10, "tools", peer=True)
def tool_calls(library, size):
    """Mitochondria.execute_tool_call, of each tool."""
    mitochondria = stocked(library, size)
    calls = [library.ToolCall(id="c", name=f"tool_{i}_", arguments={"a": 1}) for i in range(size)]
    return lambda: all(mitochondria.execute_tool_call(call).output == "2" for call in calls)


@feature(10, "tools", peer=True)
def tool_expressions(library, size):
    """Mitochondria.metabolize, of each tool."""
    mitochondria = stocked(library, size)
    return lambda: all(mitochondria.metabolize(f"tool_{i}_(1)").atp.value == 2 for i in range(size))


def pool(library, size):
    registry = library.PlasmidRegistry()
    for i in range(size):
        registry.register(library.Plasmid(f"p{i}", f"Adds one, #{i}.", after, frozenset({"sums"})))
    return registry


@feature(1000, "plasmids", peer=True)
def plasmids(library, size):
    """PlasmidRegistry.register and search."""
    return lambda: len(pool(library, size).search("#0.", {"sums"})) == 1


@feature(100, "plasmids", peer=True)
def uptake(library, size):
    """Mitochondria.acquire and release."""
    registry, mitochondria = pool(library, size), library.Mitochondria(silent=True)
    names = [f"p{i}" for i in range(size)]
    return lambda: (
        all(mitochondria.acquire(name, registry).success for name in names)
        and not any(map(mitochondria.release, names))
    )


@feature(100, "records", peer=True)
def folded(library, size):
    """Chaperone.fold, with defaults and URLs."""
    from pydantic import create_model

    page = create_model("Page", url=str, title=str, tags=(list[str], []))
    pages, chaperone = create_model("Pages", pages=list[page]), library.Chaperone(silent=True)
    rows = [
        {"url": f"https://example.org/{i}", "title": "Café", "tags": ["a"]} for i in range(size)
    ]
    text = pages(pages=rows).model_dump_json(indent=1)
    return lambda: len(chaperone.fold(text, pages).structure.pages) == size


@feature(10, "tags", peer=True)
def synthesize(library, size):
    """Ribosome.synthesize."""
    ribosome, values = library.Ribosome(silent=True), {f"v{i}": "x" for i in range(size)}
    text = "".join(f"Some words, and {{{{{name}}}}}.\n" for name in values)
    return lambda: ribosome.synthesize(text, **values).sequence.count("x") == size


@feature(10, "includes", peer=True)
def includes(library, size):
    """Ribosome.translate, with includes."""
    ribosome = library.Ribosome(silent=True)
    for i in range(size):
        ribosome.create_template("Dear {{who|upper}}, ", f"part{i}")
    ribosome.create_template("".join(f"{{{{>part{i}}}}}" for i in range(size)), "all")
    return lambda: ribosome.translate("all", who="Ann").sequence == "Dear ANN, " * size


@feature(1, "KB", peer=True)
def innate(library, size):
    """Membrane's innate signatures, beside InnateImmunity."""
    check = library.Membrane().filter if library.ours else library.InnateImmunity(silent=True).check
    text = prose(size)
    return lambda: check(text).allowed


@feature(1000, "requests", peer=True)
def limited(library, size):
    """Membrane.filter of short texts, under a rate limit."""

    def job():
        membrane, signal = library.Membrane(rate_limit=size, silent=True), library.Signal(PROSE)
        return [membrane.filter(signal).allowed for _ in range(size + 1)].index(False) == size

    return job


@feature(100, "signatures", peer=True)
def learned(library, size):
    """Membrane.learn_threat, with a filter after each."""

    def job():
        membrane, signal = library.Membrane(silent=True), library.Signal(PROSE)
        for i in range(size):
            membrane.learn_threat(f"blue heron {i}x")
            assert membrane.filter(signal).allowed
        return not membrane.filter(library.Signal("A blue heron 0x.")).allowed

    return job


@feature(100, "signatures", peer=True)
def antibodies(library, size):
    """Membrane's antibodies, exported and imported."""
    donor = library.Membrane(silent=True)
    for i in range(size):
        donor.learn_threat(f"blue heron {i}x")

    def job():
        (taker := library.Membrane(silent=True)).import_antibodies(donor.export_antibodies())
        return len(taker.export_antibodies()) == size

    return job
