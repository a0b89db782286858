"""The diagram whose paused run is in `paused_format_1.sql`."""

from operon_poly import box, diagram
from operon_runtime import approve, ask, tool
from operon_runtime.state import ATP_Store, BiTemporalMemory, DNARepair, Genome, HistoneStore
from operon_runtime.topology import CascadeStage, CoherentFeedForwardLoop, QuorumSensing, cascade


def pipeline(done):
    """Every effect leaves its name in `done`, or else shows in `energy`."""

    def noting(name, answer):
        return lambda text: done.append(name) or answer

    def acting(name):
        return tool(noting(name, name), name=name, accepts="untrusted")

    energy, genome = ATP_Store(100), Genome.from_dict({"limit": [5]})
    guard = CoherentFeedForwardLoop(energy, executor=noting("plan", "a plan"), assessor=box(bool))
    panel = QuorumSensing(budget=energy, voters={"a": box(bool), "b": noting("vote", False)})
    line = cascade(
        [
            CascadeStage("parse", str.strip, checkpoint=bool),
            CascadeStage("fetch", acting("fetch"), checkpoint=lambda text: text == "fetch"),
            CascadeStage("draft", ask("{{text}}"), checkpoint=ask("Fine? {{it}}"), on_error=str),
            CascadeStage("risky", acting("risky"), checkpoint=lambda text: 1 / 0),
            CascadeStage("ship", approve >> acting("ship"), checkpoint=bool),
        ],
        halt_on_failure=False,
    )

    @diagram
    def whole(text: str):
        judged, voted = guard.diagram(text), panel.diagram(text)
        fact = BiTemporalMemory().step("record_fact", subject="s", predicate="p")(text)
        HistoneStore().step("methylate")(text)
        saved = DNARepair().step("checkpoint", genome=genome)()
        return judged, voted, fact, saved, line(text)

    return whole, energy
