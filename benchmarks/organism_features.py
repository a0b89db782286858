"""What is built on organisms, a feature at a time, beside operon-ai."""

from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count, cycle

from ._features import Features

features = Features("organism_features")


def _nuclei(library):
    mock = {"default_response": "done"} if not library.ours else {"replies": lambda _: "done"}
    nucleus = library.Nucleus(library.MockProvider(**mock))
    return {"fast_nucleus": nucleus, "deep_nucleus": nucleus}


def _quiet(library):
    return {} if library.ours else {"silent": True}


def _stocked(library, templates, runs=3, stages=3):
    """A pattern library, each of whose templates has had so many good runs."""
    shelf, specs = library.PatternLibrary(), [{"name": f"s{n}", "role": "r"} for n in range(stages)]
    for n in range(templates):
        shape, key = library.TaskFingerprint("sequential", n % 7, n % 5, (f"r{n % 9}",)), f"t{n}"
        shelf.register_template(
            library.PatternTemplate(key, key, "skill_organism", tuple(specs), {}, shape)
        )
        for _ in range(runs):
            shelf.record_run(library.PatternRunRecord(shelf.make_id(), key, shape, True, 1.0, 0))
    return shelf


def _known(library, facts):
    """A memory of old facts, and one that is newer than any run so far."""
    now = datetime.now(UTC if library.ours else None)  # Its times have no zone.
    memory, then = library.BiTemporalMemory(), now - timedelta(days=1)
    for n in range(facts):
        memory.record_fact(f"client {n}", "tier", "gold", then, then, "sales")
    memory.record_fact("r0", "tier", "tin", then, now, "sales")
    return memory


@features.add("build an organism of {} model stages and run it once", 1, 10, 100)
def _(library, size):
    nuclei = _nuclei(library)

    def job():
        stages = [library.SkillStage(f"s{n}", "Worker", "Do your part.") for n in range(size)]
        plenty = {} if library.ours else {"budget": library.ATP_Store(10**9, silent=True)}
        whole = library.skill_organism(stages=stages, **nuclei, **plenty)
        return whole.run("A task.").final_output == "done"

    return job


@features.add("a reviewer's gate on {} characters", 10, 1000, 10_000)
def _(library, size):
    plenty, numbers = library.ATP_Store(10**12, silent=True), count()
    gate = library.reviewer_gate(
        executor=lambda task: task, reviewer=lambda task, draft: True, budget=plenty
    )
    return lambda: gate.run(f"{next(numbers):{size}}").allowed


@features.add("a swarm of {} specialists", 2, 5, 50)
def _(library, size):
    roles = [f"r{n}" for n in range(size)]
    swarm = library.specialist_swarm(roles=roles, workers=dict.fromkeys(roles, lambda t, r: r))
    return lambda: len(swarm.run("A task.").outputs) == size


@features.add("register {} templates, with three runs each", 10, 100, 1000)
def _(library, size):
    return lambda: _stocked(library, size).success_rate("t0") == 1


@features.add("rank {} templates", 5, 100, 1000)
def _(library, size):
    shelf, wanted = _stocked(library, size), library.TaskFingerprint("sequential", 0, 0, ("r0",))
    return lambda: shelf.top_templates_for(wanted)[0][0].name == "t0"


@features.add("list {} templates", 5, 100, 1000)
def _(library, size):
    shelf = _stocked(library, size)
    return lambda: len(shelf.retrieve_templates(topology="skill_organism")) == size


@features.add("choose among {} templates, assemble and run", 5, 100, 1000)
def _(library, size):
    parts = {"library": _stocked(library, size), **_nuclei(library)}
    return lambda: library.adaptive_skill_organism("Do it.", **parts).run("Do it.").record.success


@features.add("recommend from {} experiences", 10, 1000, 10_000)
def _(library, size):
    watcher = library.WatcherComponent()
    for n in range(size):
        about = f"s{n % 200}", "epistemic", {}, "retry", "it failed", True
        watcher.experience_pool.append(library.ExperienceRecord(None, *about))
    if library.ours:
        ask = partial(watcher.recommend, "s0", "epistemic")
    else:
        ask = partial(watcher.recommend_intervention, stage_name="s0", signal_category="epistemic")
    return lambda: ask().value == "retry"


@features.add("replay a record against {} facts", 10, 1000, 10_000)
def _(library, size):
    shape = library.TaskFingerprint("sequential", 0, 0, ("r0",))
    record = library.PatternRunRecord("a", "t0", shape, True, 1.0, 0)
    memory = _known(library, size)
    return lambda: library.counterfactual_replay(record, memory).affected_stages == ("r0",)


@features.add("consolidate {0} templates, their runs and {0} facts", 3, 30, 300)
def _(library, size):
    shelf = _stocked(library, size)
    parts = {"histone_store": library.HistoneStore(silent=True), **_quiet(library)}
    if not library.ours:
        waste = library.Lysosome(silent=True)
        daemon = library.AutophagyDaemon(parts["histone_store"], waste, str, silent=True)
        parts |= {"daemon": daemon, "episodic_memory": library.EpisodicMemory()}
    sleep = library.SleepConsolidation(
        pattern_library=shelf, bitemporal_memory=_known(library, size), **parts
    )
    return lambda: len(sleep.consolidate().counterfactual_results) == 3 * size


@features.add("export {} templates", 5, 100, 1000)
def _(library, size):
    social = library.SocialLearning("me", _stocked(library, size), **_quiet(library))
    return lambda: len(social.export_templates().records) == 3 * size


@features.add("adopt {} templates", 1, 10, 100)
def _(library, size):
    quiet = _quiet(library)
    offer = library.SocialLearning("peer", _stocked(library, size), **quiet).export_templates()

    def job():
        social = library.SocialLearning("me", library.PatternLibrary(), **quiet)
        return len(social.import_from_peer(offer).adopted_template_ids) == size

    return job


@features.add("measure epiplexity in {} dimensions", 16, 128, 1280)
def _(library, size):
    monitor = library.EpiplexityMonitor(library.MockEmbeddingProvider(size))
    texts = cycle([f"Step {n} is done." for n in range(100)])
    return lambda: monitor.measure(next(texts)).embedding_novelty > 0
