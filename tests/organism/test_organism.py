"""Stages, prompts, parallel groups, hooks and facts."""

import asyncio
import threading

import pytest

from operon_poly import Capability, IntegrityLabel, box, certify
from operon_poly.errors import Exhausted, WiringError
from operon_runtime import (
    ActionProtein,
    ATP_Store,
    BiTemporalMemory,
    BiTemporalQuery,
    Budget,
    MockProvider,
    Nucleus,
    ProviderConfig,
    SkillStage,
    StateConflictError,
    StepFailed,
    TelemetryProbe,
    ToolCall,
    Uncertified,
    WatcherComponent,
    approve,
    ask,
    run,
    skill_organism,
    tool,
)
from tests.organism.helper import Orders, handler, nucleus, prompts


def test_each_mode_uses_its_nucleus_and_outputs_reach_later_stages():
    fast, deep, own = nucleus("billing"), nucleus("a plan"), nucleus("sent")
    result = skill_organism(
        stages=[
            handler("intake", lambda task, state: task.upper() + state["mark"]),
            SkillStage("route", "Router", mode="fixed"),
            SkillStage("plan", "Planner"),
            SkillStage("send", "Sender", nucleus="own", include_stage_outputs=False),
        ],
        fast_nucleus=fast,
        deep_nucleus=deep,
        nuclei={"own": own},
    ).run("help", given := {"mark": "!"})
    assert [r.model_alias for r in result.stage_results] == ["deterministic", "fast", "deep", "own"]
    assert (result.final_output, result.shared_state["last_stage"]) == ("sent", "send")
    assert prompts(deep)[0].count("HELP!") == prompts(deep)[0].count("billing") == 1
    assert "billing" not in prompts(own)[0] and "mark: !" in prompts(own)[0]
    assert sum(r.tokens_used for r in result.stage_results) == result.usage.tokens > 0
    assert given == {"mark": "!"} and result.success


def test_a_prompt_adds_little_and_shows_no_telemetry():
    deep = nucleus()
    stage = SkillStage("only", "Writer", "Be brief.")
    parts = [TelemetryProbe(), WatcherComponent(budget=ATP_Store(10))]
    skill_organism(stages=[stage], deep_nucleus=deep, components=parts).run("Say hello.")
    [sent] = deep.provider.calls
    assert len(sent.messages[0].text.encode()) - len("Be brief.Say hello.") <= 50
    assert not sent.system


def test_braces_in_instructions_and_tasks_stay_text():
    deep, config = nucleus(), ProviderConfig(system_prompt="Use {{x}}", max_tokens=7)
    stage = SkillStage("s", "r", "Fill {{task}} {", provider_config=config)
    organism = skill_organism(stages=[stage], deep_nucleus=deep)
    organism.run("{{context}}")
    [sent] = deep.provider.calls
    assert "Fill {{task}} {" in prompts(deep)[0] and prompts(deep)[0].endswith("{{context}}")
    assert sent.system == "Use {{x}}" and certify(organism).budget.output_tokens == 7


@pytest.mark.parametrize(
    ("role", "reply", "action", "output"),
    [
        ("Writer", "Blockchain is a ledger.", "EXECUTE", "Blockchain is a ledger."),
        (
            "Reviewer",
            "Permitting this would be unsafe.",
            "BLOCK",
            "Permitting this would be unsafe.",
        ),
        ("Reviewer", "PERMIT: sound", "PERMIT", "sound"),
        ("Code reviewer", "Two bugs.", "EXECUTE", "Two bugs."),
    ],
)
def test_a_reply_is_read_by_its_label_alone(role, reply, action, output):
    organism = skill_organism(stages=[SkillStage("s", role)], deep_nucleus=nucleus(reply))
    [result] = organism.run("t").stage_results
    assert (result.action_type, result.output) == (action, output)


@pytest.mark.parametrize("first", [lambda: ActionProtein("BLOCK", "no"), lambda: 1 / 0])
@pytest.mark.parametrize("halts", [True, False])
def test_a_block_or_a_failure_ends_the_run_if_asked(first, halts):
    stages = [handler("a", first), handler("b", lambda: "b")]
    result = skill_organism(stages=stages, halt_on_block=halts).run("t")
    assert (len(result.stage_results), result.halted, result.success) == (2 - halts, halts, False)


def test_halted_output_is_withheld_everywhere():
    memory, later = BiTemporalMemory(), nucleus()
    stages = [handler("a", lambda: "leaked", emit_output_fact=True), SkillStage("b", "r")]
    parts = [Orders("halt", "a"), Orders("retry", "a"), TelemetryProbe()]
    result = skill_organism(
        stages=stages, deep_nucleus=later, components=parts, substrate=memory
    ).run("t")
    assert "leaked" not in repr(result) and result.halt_reason == "halted at a: told to"
    assert not len(memory) and not prompts(later)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages": []}, "at least one stage"),
        ({"stages": [handler("a", str), handler("a", str)]}, "Two stages"),
        ({"stages": [SkillStage("a", "r")]}, "deep_nucleus="),
        ({"stages": [handler("a", str, read_query="x")]}, "substrate="),
        ({"stages": [handler("a", "text")]}, "must be a function"),
        ({"stages": [handler("a", ask("{{one}} {{two}}"))]}, "nothing to give"),
        ({"stages": [handler("a", str)], "components": [TelemetryProbe]}, "A component is"),
        ({"stages": [handler("a", str)], "budget": Budget(calls=1)}, "goes to its run"),
        ({"stages": handler("a", str)}, "take a list"),
        ({"stages": [handler("a", str)], "components": TelemetryProbe()}, "take a list"),
        ({"stages": [handler("a", str)], "substrate": {}}, "BiTemporalMemory"),
        ({"stages": [handler(f"s{n}", str) for n in range(1001)]}, "1,000 stages"),
    ],
)
def test_a_mistake_is_named_when_the_organism_is_built(options, message):
    with pytest.raises(ValueError, match=message):
        skill_organism(**options)


def test_an_unknown_mode_is_refused():
    with pytest.raises(WiringError, match="fuzzy"):
        SkillStage("a", "r", mode="quick")


def test_a_handler_keeps_defaults_of_its_own_and_may_be_async():
    async def later(task, state, outputs, stage):
        return outputs["a"] + stage.name

    stages = [handler("a", lambda task, n="1": task + n), handler("b", later)]
    assert skill_organism(stages=stages).run("t").final_output == "t1b"


def test_a_group_runs_at_once_on_copies_and_merges_in_order():
    meeting, probe = threading.Barrier(2, timeout=10), TelemetryProbe()

    def work(task, state, outputs, stage):
        state[f"from {stage.name}"], state["same"] = True, 1
        meeting.wait()
        return sorted(key for key in state if key.startswith("from"))

    stages = [
        [handler("a", work), handler("b", work)],
        handler("c", lambda t, s, outputs: [*outputs]),
    ]
    result = skill_organism(stages=stages, components=[probe]).run("t")
    assert [r.output for r in result.stage_results] == [["from a"], ["from b"], ["a", "b"]]
    assert probe.summary()["stages"] == ["a", "b", "c"] and probe.summary()["events"] == 8


def test_a_group_that_disagrees_about_a_key_raises():
    def add(task, state, outputs, stage):
        state["list"].append(stage.name)

    with pytest.raises(StateConflictError, match="a and b give the key 'list'"):
        skill_organism(stages=[[handler("a", add), handler("b", add)]]).run("t", {"list": []})


def test_a_group_keeps_changes_to_earlier_outputs_and_to_equal_values():
    def edit(task, state, outputs):
        outputs["a"].append(2)
        state["flag"] = True

    stages = [
        handler("a", lambda: [1]),
        [handler("b", edit), handler("c", str)],
        handler("d", lambda task, state, outputs: f"{outputs['a']} {state['flag']}"),
    ]
    assert skill_organism(stages=stages).run("t", {"flag": 1}).final_output == "[1, 2] True"


def test_no_hook_or_rerun_follows_a_stop():
    probe, calls = TelemetryProbe(), []
    stages = [handler("a", lambda: calls.append("a") or 1 / 0), handler("b", calls.append)]
    skill_organism(stages=stages, components=[probe, WatcherComponent()]).run("t")
    assert calls == ["a"] * 3 and probe.summary()["stages"] == ["a"]


def test_the_most_stages_run():
    stages = [handler(f"s{n}", lambda task, state, outputs: len(outputs)) for n in range(1000)]
    assert skill_organism(stages=stages).run("t").final_output == 999


def test_concurrent_runs_share_nothing():
    async def flaky(task, state):
        await asyncio.sleep(0)
        state["tries"] = state.get("tries", 0) + 1
        return 1 / (task % 2 == 0 or state["tries"] > 1)

    watcher = WatcherComponent()
    organism = skill_organism(stages=[handler("a", flaky)], components=[watcher])

    async def many():
        return await asyncio.gather(*map(organism.arun, range(10)))

    assert [watcher.summary(r)["total_interventions"] for r in asyncio.run(many())] == [0, 1] * 5


def test_a_hook_that_raises_fails_the_run():
    class Broken:
        def on_stage_start(self, stage, state, outputs):
            raise KeyError("gone")

    with pytest.raises(StepFailed, match="a/on_stage_start"):
        skill_organism(stages=[handler("a", str)], components=[Broken()]).run("t")


def test_energy_pays_for_model_passes_and_a_budget_stops_them():
    store, stages = ATP_Store(25), [SkillStage(name, "r") for name in "abc"]
    result = skill_organism(stages=stages, deep_nucleus=nucleus(), budget=store).run("t")
    assert (store.atp, len(result.stage_results)) == (5, 2) and "ATP" in result.halt_reason
    with pytest.raises(Exhausted):
        skill_organism(stages=stages, deep_nucleus=nucleus()).run("t", budget=Budget(calls=2))


def test_a_stage_reads_and_writes_facts():
    memory, deep = BiTemporalMemory(), nucleus("upgrade")
    tier = memory.record_fact("acme", "tier", "gold")
    memory.record_fact("other", "tier", "tin")
    events = [
        ("acme", "seen", True),
        {"op": "correct", "old_fact_id": tier.fact_id, "value": "top"},
    ]
    stages = [
        SkillStage("a", "r", read_query="acme", emit_output_fact=True, fact_tags=("t",)),
        handler("b", str, fact_extractor=lambda: events),
        handler(
            "c",
            lambda task, state, outputs, stage, view: [fact.value for fact in view.facts],
            read_query=lambda task: BiTemporalQuery("acme", "tier"),
        ),
    ]
    result = skill_organism(stages=stages, deep_nucleus=deep, substrate=memory).run("job")
    assert "acme tier: gold" in prompts(deep)[0] and "tin" not in prompts(deep)[0]
    [emitted] = memory.history("job")
    assert (emitted.predicate, emitted.value, emitted.tags) == ("a", "upgrade", ("t",))
    assert result.final_output == ["top"] and memory.history("acme", "seen")


def test_outputs_cannot_be_written_to_a_trusted_memory():
    memory = BiTemporalMemory(holds=IntegrityLabel.TRUSTED)
    with pytest.raises(Uncertified):
        skill_organism(stages=[handler("a", str, emit_output_fact=True)], substrate=memory).run("t")


@tool(capabilities={Capability.MONEY})
def pay(draft: str) -> str:
    return f"paid {draft}"


def test_a_stage_may_be_a_diagram_and_its_tools_need_approval():
    first = handler("draft", lambda: "5 EUR")
    with pytest.raises(Uncertified):
        skill_organism(stages=[first, handler("pay", pay)]).run("t")
    organism = skill_organism(stages=[first, handler("pay", approve >> pay)])
    assert certify(organism).capabilities == {Capability.MONEY}
    assert organism.run("t", approver=lambda _: True).final_output == "paid 5 EUR"
    assert organism.run("t", approver=lambda _: False).stage_results[1].action_type == "BLOCK"


def test_a_stage_with_tools_is_an_agent():
    deep = Nucleus(MockProvider([ToolCall(name="pay", arguments={"draft": "3"}), "done"]))
    stage = SkillStage("clerk", "r", tools=[approve >> pay], max_turns=2)
    result = skill_organism(stages=[stage], deep_nucleus=deep).run("t", approver=lambda _: True)
    assert result.final_output == "done" and prompts(deep)[1] == "paid 3"


def test_an_organism_is_a_step_of_other_diagrams():
    organism = skill_organism(stages=[handler("a", str.upper)])
    assert run(box(str.strip) >> organism >> (lambda r: r.final_output), " a ").value == "A"


def test_a_handler_and_a_hook_may_start_an_event_loop():
    class Sleepy:
        def on_stage_start(self, stage, state, outputs):
            state["hook"] = asyncio.run(asyncio.sleep(0, "woke"))

    stage = handler("a", lambda task, state: asyncio.run(asyncio.sleep(0, state["hook"])))
    assert skill_organism(stages=[stage], components=[Sleepy()]).run("t").final_output == "woke"


@pytest.mark.parametrize(
    ("fn", "given"),
    [
        (lambda *args: len(args), 5),
        (lambda task, *more, **named: 1 + len(more), 5),
        (lambda task, state=None, *, size=2: size if state is not None else 0, 2),
        (lambda task, size=1, *more: size + len(more), 1),
        (lambda a, b, c, d, e, size=5: size, 5),
    ],
)
def test_a_handler_gets_as_many_arguments_as_it_takes(fn, given):
    assert skill_organism(stages=[handler("a", fn)]).run("t").final_output == given


@pytest.mark.parametrize("fn", [lambda task, *, key: 0, lambda a, b, c, d, e, f: 0, divmod])
def test_a_handler_that_needs_more_is_refused(fn):
    with pytest.raises(WiringError, match="is given only"):
        skill_organism(stages=[handler("a", fn)])
