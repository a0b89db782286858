"""The network motifs, each beside operon-ai's."""

import asyncio
import itertools
import threading
import time

import operon_runtime as ours
from operon_poly import box
from operon_runtime.topology import MetabolicSwarm

from ._features import PACKAGES, PLENTY, Features, Library
from .harness import Comparison, best, row

MEMBERS, STAGES = (5, 20, 200), (2, 10, 100)
motifs = Features("motifs")


class Stand:
    """Takes the place of one of operon-ai's agents, so that both sides ask the same function."""

    def __init__(self, name, answer):
        from operon_ai import ActionProtein

        self.name = name
        self.express = lambda signal: ActionProtein(answer(signal.content), "", 1.0)


def their_quorum(count, answer):
    import operon_ai

    panel = operon_ai.QuorumSensing(count, operon_ai.ATP_Store(PLENTY, silent=True), silent=True)
    for profile in panel.colony:
        profile.agent = Stand(profile.agent.name, answer)
    return panel


@row
def quorum():
    def blocking(request):
        time.sleep(0.1)
        return "PERMIT"

    async def waiting(request):
        await asyncio.sleep(0.1)
        return "PERMIT"

    theirs = their_quorum(100, blocking)
    began = time.perf_counter()
    assert theirs.run_vote("go").permit_votes == 100
    serial = 1000 * (time.perf_counter() - began)
    for voter in (blocking, waiting):
        panel = ours.QuorumSensing(budget=ours.ATP_Store(PLENTY), voters=[voter] * 100)
        figures = best(
            {"operon": lambda panel=panel: panel.run_vote("go")},
            lambda result: result.permit_votes == 100,
            scale=1000,
            clock=time.perf_counter,
        )
        figures |= {"operon-ai": serial, "limit": 130}
        yield Comparison(f"100 voters, each {voter.__name__} 100 ms", "ms", figures, "limit", 1)


@row
def gate():
    def slow(action):
        return lambda request: time.sleep(0.05) or action

    guards = {who: guard(Library(who), slow("EXECUTE"), slow("PERMIT")) for who in PACKAGES}
    fresh = map(str, itertools.count())
    runs = {name: lambda g=g: g.run(next(fresh)) for name, g in guards.items()}
    figures = best(runs, lambda r: not r.blocked, scale=1000, clock=time.perf_counter)
    yield Comparison("two members that wait 50 ms", "ms", figures, at_most=1)


def guard(lib, executor, assessor):
    if lib.ours:
        return lib.CoherentFeedForwardLoop(executor=executor, assessor=assessor)
    theirs = lib.CoherentFeedForwardLoop(lib.ATP_Store(PLENTY, silent=True), silent=True)
    theirs.executor, theirs.assessor = Stand("executor", executor), Stand("assessor", assessor)
    return theirs


def pure(lib, answer):
    """A member that answers at once."""
    return box(lambda request: answer) if lib.ours else lambda request: answer


@motifs.add("gate: a new request")
def new_request(lib, _):
    made = guard(lib, pure(lib, "EXECUTE"), pure(lib, "PERMIT"))
    fresh = map(str, itertools.count())
    for _ in range(1000):  # A gate that has been at work has a full cache.
        made.run(next(fresh))
    return lambda: made.run(next(fresh)).success


@motifs.add("gate: a new request, to plain functions")
def threaded_request(lib, _):
    made = guard(lib, lambda request: "EXECUTE", lambda request: "PERMIT")
    fresh = map(str, itertools.count())
    return lambda: made.run(next(fresh)).success


@motifs.add("gate: a cached request")
def cached_request(lib, _):
    (made := guard(lib, pure(lib, "EXECUTE"), pure(lib, "PERMIT"))).run("go")
    return lambda: made.run("go").cached


@motifs.add("gate: construction and a first request")
def new_gate(lib, _):
    return lambda: guard(lib, pure(lib, "EXECUTE"), pure(lib, "PERMIT")).run("go").success


def colony(lib, count):
    """quorum of {}"""
    voter = pure(lib, "PERMIT")
    if not lib.ours:
        made = their_quorum(count, voter)
    else:
        made = lib.QuorumSensing(voters={f"Bacterium_{n}": voter for n in range(count)})
    made.count, made.right = count, itertools.cycle([lib.VoteType.PERMIT, lib.VoteType.BLOCK])
    made.first = made.run_vote("go")
    return made


@motifs.add("quorum of {}: construction and a first vote", *MEMBERS)
def new_quorum(lib, count):
    return lambda: colony(lib, count).first.permit_votes == count


motifs.calls(
    colony,
    *MEMBERS,
    run_vote=lambda it: it.run_vote("go").permit_votes == it.count,
    vote_and_grade=lambda it: (
        it.run_vote("go").reached and not it.update_all_reliability(next(it.right))
    ),
    set_agent_weight=lambda it: it.set_agent_weight("Bacterium_3", 2),
    update_reliability=lambda it: not it.update_reliability("Bacterium_3", True),
    add_and_remove=lambda it: (it.add_agent("guest"), it.remove_agent("guest"))[1],
)


def line(lib, count):
    """cascade of {} with checkpoints"""
    made = lib.Cascade("line", silent=True)
    for number in range(count):
        made.add_stage(lib.CascadeStage(str(number), lambda n: n + 1, 1.0, lambda n: n >= 0))
    made.count = count
    return made


@motifs.add("cascade of {}: construction", *STAGES)
def new_line(lib, count):
    return lambda: line(lib, count).remove_stage("0")


@motifs.add("cascade of {}: construction and a first run", *STAGES)
def first_run(lib, count):
    return lambda: line(lib, count).run(0).final_output == count


motifs.calls(
    line,
    *STAGES,
    run=lambda it: it.run(0).final_output == it.count,
    run_parallel=lambda it: it.run_parallel(0).final_output == [1] * it.count,
)


@motifs.add("MAPKCascade: run")
def kinases(lib, _):
    made = lib.MAPKCascade(silent=True)
    return lambda: made.run("signal").success


@motifs.add("feedback: construction")
def new_feedback(lib, _):
    return lambda: lib.NegativeFeedbackLoop(10, silent=True).setpoint == 10


@motifs.add("feedback: one correction")
def correction(lib, _):
    made = lib.NegativeFeedbackLoop(10, damping=0, silent=True)
    return lambda: made.apply(0) == 5


def shifts(lib, count):
    """oscillator of {} phases"""
    made = lib.Oscillator(silent=True)
    for number in range(count):
        made.add_phase(lib.OscillatorPhase(str(number), 1, lambda: None))
    return made


@motifs.add("oscillator of {} phases: construction", *STAGES)
def new_oscillator(lib, count):
    return lambda: shifts(lib, count).get_status().cycle_count == 0


@motifs.add("HeartbeatOscillator and CircadianOscillator: construction")
def new_clocks(lib, _):
    return lambda: (
        lib.HeartbeatOscillator(60, lambda: None, silent=True),
        lib.CircadianOscillator(lambda: None, lambda: None, silent=True),
    )


motifs.calls(shifts, *STAGES, get_status=lambda it: it.get_status().cycle_count == 0)


@row
def swarm():
    """operon-ai has no metabolic swarm, so the anchor is the usual size."""
    each, idle = {}, box(lambda task: None)
    for who, count in (("2 workers", 2), ("10 workers", 10), ("operon", 100)):
        energy = ours.ATP_Store(PLENTY)
        crew = MetabolicSwarm([idle] * count, box(bool), energy)
        steps = {who: lambda crew=crew: crew.run("task").steps}
        each |= best(steps, (10 * count).__eq__, scale=1e5 / count, calls=100 // count)
    yield Comparison("100 workers for ten cycles", "µs a step", each, "10 workers", 1.5)


@row
def oscillator():
    from operon_ai import topology

    def drift(side):
        entered, done = [], threading.Event()

        def enter():
            entered.append(time.perf_counter())
            if len(entered) == 21:
                done.set()

        clock = side.Oscillator(silent=True)
        clock.add_phase(side.OscillatorPhase("work", 0.1, lambda: time.sleep(0.02), enter))
        clock.start()
        assert done.wait(30)
        clock.stop()
        return abs(1000 * (entered[20] - entered[0]) - 2000)

    figures = {"operon": drift(ours), "operon-ai": drift(topology)}
    yield Comparison("drift in 20 cycles of 100 ms, with a 20 ms action", "ms", figures)
