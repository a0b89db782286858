"""The state systems and the Lysosome beside operon-ai's, and both memories at 100,000 entries."""

import itertools
import tempfile
import time
import tracemalloc
from datetime import datetime
from pathlib import Path

from ._features import PLENTY, Features, Library
from .harness import Comparison, best, row

DAY = [datetime(2030, 1, n) for n in range(1, 10)]
GENES, ENTRIES, ITEMS = (5, 50, 500), (10, 1000, 10_000), (5, 50, 500)
state, genes, markers, facts = map(Features, ("state", "genes", "markers", "facts"))


def store(lib, _):
    """ATP_Store"""
    made = lib.ATP_Store(PLENTY, nadh_reserve=PLENTY, silent=True)
    made.spare = lib.ATP_Store(PLENTY, silent=True)
    for _ in range(200):
        made.consume(10**6)
    return made


@state.add("ATP_Store: construction")
def new_store(lib, _):
    return lambda: lib.ATP_Store(100, silent=True).atp == 100


state.calls(
    store,
    consume=lambda it: it.consume(1),
    refusal=lambda it: not it.consume(3 * PLENTY),
    regenerate=lambda it: it.regenerate(1) != 0,
    convert_nadh_to_atp=lambda it: it.convert_nadh_to_atp(1) == 1,
    transfer_to=lambda it: it.transfer_to(it.spare, 1),
    apply_debt_interest=lambda it: not it.apply_debt_interest(),
    dormancy=lambda it: not (it.enter_dormancy() or it.exit_dormancy()),
    reset=lambda it: not it.reset() and it.atp == PLENTY,
    readings=lambda it: it.get_balance() and it.get_state() and not it.get_debt(),
    get_report=lambda it: it.get_report().atp,
    get_transactions=lambda it: len(it.get_transactions()) == 100,
)


def telomere(lib, _):
    """Telomere"""
    made = lib.Telomere(PLENTY, error_threshold=PLENTY, silent=True)
    if not lib.ours:
        made.start()  # Without this, operon-ai's first tick never returns.
    made.tick()
    return made


@state.add("Telomere: construction")
def new_telomere(lib, _):
    return lambda: lib.Telomere(100, silent=True).max_operations == 100


state.calls(
    telomere,
    tick=lambda it: it.tick(),
    record_error=lambda it: it.record_error() is not None,
    heartbeat=lambda it: not it.heartbeat(),
    check_timeouts=lambda it: it.check_timeouts(),
    renew=lambda it: it.renew(1),
    get_status=lambda it: it.get_status().phase,
)


@state.add("Lysosome: construction")
def new_lysosome(lib, _):
    return lambda: lib.Lysosome(silent=True).get_statistics()["queue_size"] == 0


def waste(lib, count):
    lysosome = lib.Lysosome(auto_digest_threshold=1000, silent=True)
    for n in range(count):
        lysosome.ingest_error(ValueError(n), "step", {"n": n})
    return lysosome


@state.add("Lysosome: ingest and digest {} errors", *ITEMS)
def digest(lib, count):
    return lambda: waste(lib, count).digest().disposed == count


@state.add("Lysosome: ingest and digest {} secrets", *ITEMS)
def secrets(lib, count):
    def once():
        gone = []
        lysosome = lib.Lysosome(auto_digest_threshold=1000, on_toxic=gone.append, silent=True)
        for n in range(count):
            lysosome.ingest_sensitive(n)
        return lysosome.digest().disposed == count == len(gone)

    return once


@state.add("Lysosome: autophagy among {} items", *ITEMS)
def autophagy(lib, count):
    lysosome = waste(lib, count)
    return lambda: lysosome.autophagy() == 0


def genome(lib, count):
    """Genome of {}"""
    settings = {f"g{n}": n for n in range(count)}
    made = lib.Genome.from_dict(settings, allow_mutations=True, silent=True)
    made.count, made.other, made.numbers = count, made.replicate({"g1": -1}), itertools.count()
    return made


@genes.add("Genome of {}: construction", *GENES)
def new_genome(lib, count):
    settings = {f"g{n}": n for n in range(count)}
    return lambda: lib.Genome.from_dict(settings, silent=True).get_value("g1") == 1


@genes.add("Genome of {}: add_gene for each", *GENES)
def grow(lib, count):
    added = [lib.Gene(f"g{n}", n) for n in range(count)]
    return lambda: all(map(lib.Genome(silent=True).add_gene, added))


genes.calls(
    genome,
    *GENES,
    express=lambda it: len(it.express()) == it.count,
    get_value=lambda it: it.get_value("g1") == 1,
    mutate=lambda it: it.mutate("g1", next(it.numbers)),
    mutate_and_express=lambda it: it.mutate("g1", next(it.numbers)) and it.express(),
    mutate_and_get_hash=lambda it: it.mutate("g1", next(it.numbers)) and it.get_hash(),
    mutate_and_rollback=lambda it: it.mutate("g1", -1) and it.rollback_mutation("g1"),
    silence_and_activate=lambda it: it.silence_gene("g1") and it.activate_gene("g1"),
    replicate=lambda it: it.replicate({"g1": -1}).get_value("g1") == -1,
    diff=lambda it: it.diff(it.other) == {"g1": (1, -1)},
    validate=lambda it: it.validate()[0],
    export=lambda it: len(it.export()["genes"]) == it.count,
)


def damaged(lib, count):
    """DNARepair of {} genes"""
    made = lib.DNARepair(silent=True)
    made.genome = genome(lib, count)
    made.saved = made.checkpoint(made.genome)
    made.genome.mutate("g1", -1)
    made.damage = made.scan(made.genome, made.saved)[0]
    return made


genes.calls(
    damaged,
    *GENES,
    checkpoint=lambda it: it.checkpoint(it.genome).gene_count == it.genome.count,
    scan=lambda it: len(it.scan(it.genome, it.saved)) == 2,
    mutate_and_repair=lambda it: (
        it.genome.mutate("g1", -1) and it.repair(it.genome, it.damage, None, it.saved).success
    ),
    certify=lambda it: not it.certify(it.genome, it.saved).verify().holds,
)


def notes(lib, count, room=None, **options):
    """HistoneStore of {}"""
    made = lib.HistoneStore(max_markers=room or 2 * count, silent=True, **options)
    for n in range(count):
        made.add_marker(f"note about item{n}x", tags=[f"t{n}"])
    return made


@markers.add("HistoneStore: construction")
def new_notes(lib, _):
    return lambda: lib.HistoneStore(silent=True) is not None


@markers.add("HistoneStore: add {} markers", *ENTRIES)
def mark(lib, count):
    return lambda: notes(lib, count) is not None


@markers.add("HistoneStore: add {} markers to a store of half as many", 20, 200, 2000)
def evict(lib, count):
    return lambda: notes(lib, count, count // 2) is not None


@markers.add("HistoneStore: import {} markers", *ENTRIES)
def load(lib, count):
    exported = notes(lib, count).export_markers()

    def once():
        made = lib.HistoneStore(2 * count, silent=True)
        made.import_markers(exported)
        return made.retrieve_context(tags=["t7"]).markers

    return once


markers.calls(
    notes,
    *ENTRIES,
    reinforce=lambda it: it.add_marker("note about item7x", tags=["t7"]),
    add_and_remove=lambda it: it.remove_marker(it.acetylate("passing")),
    recall_by_tag=lambda it: len(it.retrieve_context(tags=["t7"]).markers) == 1,
    recall_by_word=lambda it: len(it.retrieve_context("item7x").markers) == 1,
    recall_the_strongest=lambda it: len(it.retrieve_context().markers) == 10,
    export_markers=lambda it: it.export_markers(),
)


def ledger(lib, count, *path):
    """BiTemporalMemory of {}"""
    made = lib.BiTemporalMemory(*path)
    for n in range(count):
        last = made.record_fact(f"s{n}", "tier", n, DAY[0], DAY[1], "crm")
    made.count, made.last = count, last
    return made


@facts.add("BiTemporalMemory: record {} facts", *ENTRIES)
def record(lib, count):
    return lambda: len(ledger(lib, count).history("s3")) == 1


@facts.add("BiTemporalMemory of {}: correct_fact", *ENTRIES)
def correct(lib, count):
    memory = ledger(lib, count)

    def once():
        memory.last = memory.correct_fact(memory.last.fact_id, -1, DAY[0], DAY[2], "crm").new_fact
        return memory.last.value == -1

    return once


@facts.add("BiTemporalMemory of {}: scan_memory", *ENTRIES)
def lineage(lib, count):
    memory, repair = ledger(lib, count), lib.DNARepair(silent=True)
    return lambda: repair.scan_memory(memory) == []


facts.calls(
    ledger,
    *ENTRIES,
    one_subject=lambda it: it.retrieve_valid_at(DAY[2], "s7")[0].value == 7,
    one_predicate=lambda it: len(it.retrieve_valid_at(DAY[2], predicate="tier")) == it.count,
    retrieve_known_at=lambda it: len(it.retrieve_known_at(DAY[2])) == it.count,
    retrieve_belief_state=lambda it: len(it.retrieve_belief_state(DAY[2], DAY[2])) == it.count,
    diff_between=lambda it: len(it.diff_between(DAY[0], DAY[2], "record")) == it.count,
    history=lambda it: len(it.history("s7")) == 1,
    timeline_for=lambda it: len(it.timeline_for("s7")) == 1,
)


@row
def memory_files():
    """operon-ai keeps neither memory in a file, so the anchor is the usual size."""
    lib = Library("operon")
    for name, kind, build in [
        ("markers", lib.HistoneStore, lambda n, path: notes(lib, n, path=path)),
        ("facts", lib.BiTemporalMemory, lambda n, path: ledger(lib, n, path)),
    ]:
        written, opened, peak = {}, {}, {}
        for who, count in (("at 10", 10), ("at 1,000", 1000), ("operon", 10_000)):
            with tempfile.TemporaryDirectory() as folder:
                path, start = Path(folder, "memory.db"), time.process_time()
                build(count, path).close()
                written[who] = (time.process_time() - start) / count * 1e6

                def held(kind=kind, path=path):
                    with kind(path=path) as memory:
                        return len(memory)

                opened |= best({who: held}, count.__eq__, scale=1e6 / count, batches=2)
                tracemalloc.start()
                held()
                peak[who] = tracemalloc.get_traced_memory()[1] / count
                tracemalloc.stop()
        yield Comparison(f"write 10,000 {name}", "CPU µs each", written, "at 1,000", 1.5)
        yield Comparison(f"open a file of 10,000 {name}", "µs each", opened, "at 1,000", 1.5)
        yield Comparison(f"open a file of 10,000 {name}", "peak bytes each", peak, "at 1,000", 1.5)


@row
def large_memory():
    lib = Library("operon")
    for name, build, query in [
        ("markers", lambda lib, n: notes(lib, n, n), lambda m: m.retrieve_by_tags(["t7"])),
        ("facts", ledger, lambda m: m.retrieve_valid_at(DAY[2], "s7")),
    ]:
        each = {}
        for who, count in (("at 10,000", 10_000), ("operon", 100_000)):
            start = time.process_time()
            memory = build(lib, count)
            each[who] = (time.process_time() - start) / count * 1e6
        yield Comparison(f"build 100,000 {name}", "µs each", each, at_most=2)
        asked = {"operon": lambda query=query, memory=memory: query(memory)}
        figures = best(asked, lambda found: len(found) == 1, scale=1e3, calls=100, batches=2)
        yield Comparison(f"keyed query, 100,000 {name}", "ms", figures | {"limit": 5}, at_most=1)
