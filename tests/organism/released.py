"""An organism with every kind of stage and rerun, which pauses inside an agent's stage.

`paused_1.sql` is its journal at that pause, as the first release wrote it.
"""

from operon_runtime import (
    ATP_Store,
    BiTemporalMemory,
    MockProvider,
    Nucleus,
    SkillStage,
    TelemetryProbe,
    ToolCall,
    VerifierComponent,
    WatcherComponent,
    WatcherConfig,
    approve,
    skill_organism,
    tool,
)


def organism(effects):
    def answer(prompt):
        effects.append("model")
        if "Pay it" in prompt:
            return ToolCall(name="pay", arguments={"amount": "5"})
        return "poor" if "Draft it" in prompt and effects.count("model") == 1 else "fine"

    @tool
    def pay(amount: str) -> str:
        effects.append("pay")
        return "paid"

    def shaky(task, state):
        effects.append("shaky")
        state["tries"].append(len(state["tries"]))
        return "steady" if len(state["tries"]) > 1 else "FAILURE: not yet"

    def note(task, state, outputs):
        effects.append("note")
        return [*state["tries"], *outputs]

    nucleus = Nucleus(MockProvider(answer))
    return skill_organism(
        stages=[
            SkillStage("draft", "Writer", "Draft it.", "fast"),
            SkillStage("shaky", "Worker", handler=shaky, emit_output_fact=True),
            [SkillStage("left", "Worker", handler=note), SkillStage("right", "Writer")],
            SkillStage("clerk", "Clerk", "Pay it.", tools=[approve >> pay], read_query="t"),
            SkillStage("last", "Worker", handler=note),
        ],
        fast_nucleus=nucleus,
        deep_nucleus=nucleus,
        components=[
            VerifierComponent(lambda text: text != "poor"),
            WatcherComponent(WatcherConfig(max_intervention_rate=1)),
            TelemetryProbe(),
        ],
        budget=ATP_Store(1000),
        substrate=BiTemporalMemory(),
    )
