import asyncio
import json
import threading

import pytest
from pydantic import BaseModel

from operon_poly import Blocked, Capability, Exhausted, IntegrityLabel, WiringError, certify
from operon_runtime import (
    Budget,
    Mitochondria,
    MockProvider,
    Nucleus,
    ProviderConfig,
    ProviderError,
    ReplyError,
    ToolCall,
    Uncertified,
    run,
    tool,
)
from operon_runtime.providers.choose import KEYS
from operon_runtime.providers.messages import Message, Reply

NET = {Capability.NET}


@pytest.fixture
def keyless(monkeypatch):
    for names in KEYS.values():
        for name in names:
            monkeypatch.delenv(name, raising=False)
    return monkeypatch


def fetching(fetched, **options):
    mito = Mitochondria(allowed_capabilities=options.pop("ceiling", None))
    mito.register_function("fetch", lambda url: fetched.append(url), "", NET, **options)
    return mito


def fetcher():
    return Nucleus(MockProvider([ToolCall("fetch", {"url": "u"}), "done"]))


def told(nucleus):
    return [r for m in nucleus.provider.calls[-1].messages for r in m.results]


def test_without_a_key_a_mock_answers_and_says_so(keyless):
    with pytest.warns(UserWarning, match="ANTHROPIC_API_KEY"):
        nucleus = Nucleus()
    assert nucleus.provider.name == "mock"
    assert "MockProvider" in nucleus.transcribe("hello").content


def test_keys_are_tried_in_order(keyless):
    for name in ("gemini", "openai", "anthropic"):
        keyless.setenv(KEYS[name][0], "test-key")
        assert Nucleus().provider.name == name


def test_a_named_provider_never_becomes_a_mock(keyless):
    with pytest.raises(ProviderError):
        Nucleus("nonsense:model")
    with pytest.raises(ProviderError, match="ANTHROPIC_API_KEY"):
        Nucleus("anthropic").transcribe("hello")


def test_prompts_are_values():
    nucleus, text = Nucleus(MockProvider(["ok"])), "{{system}} {{#if x}} {{>y}}"
    nucleus.transcribe(text, ProviderConfig(0.0, 50, system_prompt="{{prompt}}"))
    (sent,) = nucleus.provider.calls
    assert (sent.messages[0].text, sent.system) == (text, "{{prompt}}")
    assert (sent.max_tokens, sent.settings) == (50, {"temperature": 0.0})


def test_retries_and_failures_are_logged_and_charged():
    nucleus = Nucleus(MockProvider(["", "ok", ProviderError("down")]), clock=lambda: 7.0)
    response = nucleus.transcribe("a", energy_cost=3)
    assert response.tokens_used == nucleus.get_total_tokens_used() > 0
    with pytest.raises(ProviderError, match="down"):
        nucleus.transcribe("b")
    log = nucleus.transcription_log
    assert [(t.energy_cost, t.timestamp) for t in log] == [(3, 7.0), (3, 7.0), (10, 7.0)]
    assert log[2].response is None and "down" in log[2].error
    assert nucleus.get_total_energy_consumed() == 16
    nucleus.clear_log()
    assert nucleus.transcription_log == [] and nucleus.get_total_energy_consumed() == 0


def test_a_response_format_is_validated():
    class Point(BaseModel):
        x: int

    nucleus = Nucleus(MockProvider(['{"x": "far"}', '{"x": 1}', '{"y": 2}']))
    for form, expected in ((Point, {"x": 1}), ({"type": "json_object"}, {"y": 2})):
        content = nucleus.transcribe("?", ProviderConfig(response_format=form)).content
        assert json.loads(content) == expected


def test_a_budget_stops_a_request_before_it_is_sent():
    nucleus, budget = Nucleus(MockProvider(lambda text: "ok")), Budget(calls=1)
    nucleus.transcribe("a", budget=budget)
    with pytest.raises(Exhausted):
        nucleus.transcribe("b", budget=budget)
    assert len(nucleus.transcription_log) == 1


def test_streaming_from_sync_and_async_code():
    nucleus = Nucleus(MockProvider(lambda text: "one two"))

    async def both():
        return [chunk async for chunk in nucleus.astream("a")], list(nucleus.stream("a"))

    assert asyncio.run(both()) == (["one ", "two"], ["one ", "two"])
    assert nucleus.get_total_energy_consumed() == 20


def test_a_stream_never_passes_off_a_cut_reply():
    cut = Reply(Message("assistant", "half an"), "length")
    with pytest.raises(ReplyError, match="cut off"):
        list(Nucleus(MockProvider([cut, "whole"])).stream("a"))


def test_closing_a_stream_cancels_and_charges_its_request():
    class Endless(MockProvider):
        async def send(self, prompt, on_text=None):
            on_text("first")
            await asyncio.Event().wait()

    nucleus = Nucleus(Endless())
    chunks = nucleus.stream("a")
    assert next(chunks) == "first"
    chunks.close()
    assert [t.error for t in nucleus.transcription_log] == ["CancelledError"]


def test_a_step_is_certified_logged_and_not_repeated_on_resuming(tmp_path):
    nucleus = Nucleus(MockProvider(["4"]), max_retries=1)
    count = nucleus.ask("How many in {{text}}?", int)
    assert (count.name, certify(count).budget.calls) == ("count", 2)
    assert count.where.file == __file__
    for _ in range(2):
        assert run(count, "abcd", journal=tmp_path / "j.db", run_id="r").value == 4
    assert [t.prompt for t in nucleus.transcription_log] == ["How many in abcd?"]


def test_a_fallback_is_logged_too():
    nucleus = Nucleus(MockProvider([ProviderError("down")]))
    assert run(nucleus.ask("hi", fallback=MockProvider(["ok"]))).value == "ok"
    assert len(nucleus.transcription_log) == 2


@pytest.mark.parametrize("method", ["transcribe", "atranscribe", "stream", "transcribe_with_tools"])
def test_a_model_call_cannot_hide_in_a_memory_step(method):
    with pytest.raises(WiringError, match=r"nucleus\.ask"):
        Nucleus(MockProvider()).step(method)


def test_every_round_of_tools_is_seen_logged_and_charged():
    mito = Mitochondria()
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    mito.register_function("double", lambda n: 2 * n, "Twice n", parameters_schema=schema)
    script = [ToolCall("double", {"n": 2}), ToolCall("double", {"n": 4}), "eight"]
    nucleus = Nucleus(MockProvider(script))
    assert nucleus.transcribe_with_tools("go", mito).content == "eight"
    assert [r.output for r in told(nucleus)] == ["4", "8"]
    assert nucleus.provider.calls[0].tools[0].parameters_schema == schema
    assert nucleus.get_total_energy_consumed() == 30


@pytest.mark.parametrize("others", [[], ["shout"]])
def test_a_tool_above_the_ceiling_is_not_offered_and_the_model_is_told_why(others):
    fetched, nucleus = [], fetcher()
    mito = fetching(fetched, ceiling=set())
    for name in others:
        mito.register_function(name, lambda text: text.upper())
    assert nucleus.transcribe_with_tools("go", mito).content == "done"
    assert [t.name for t in nucleus.provider.calls[0].tools] == others
    assert not fetched and "NET" in told(nucleus)[0].output and not told(nucleus)[0].success


def test_a_tool_with_a_capability_needs_an_approver_or_accepts():
    fetched = []
    with pytest.raises(Uncertified):
        fetcher().transcribe_with_tools("go", fetching(fetched))
    with pytest.raises(Blocked):
        fetcher().transcribe_with_tools("go", fetching(fetched), approver=lambda request: False)
    assert not fetched
    fetcher().transcribe_with_tools("go", fetching(fetched), approver=lambda r: r.value == "u")
    fetcher().transcribe_with_tools("go", fetching(fetched, accepts=IntegrityLabel.UNTRUSTED))
    assert fetched == ["u", "u"]


def test_a_calculator_is_no_way_to_an_unapproved_tool():
    fetched = []
    mito = fetching(fetched)
    mito.register_function("calculator", lambda expr: mito.metabolize(expr).error or "fine")
    nucleus = Nucleus(MockProvider([ToolCall("calculator", {"expr": "fetch('u')"}), "done"]))
    nucleus.transcribe_with_tools("go", mito, approver=lambda request: False)
    assert not fetched and "certificate" in told(nucleus)[0].output


def test_tools_of_every_shape_can_be_called_by_a_model():
    class Echo:
        name, description = "echo", "Says it back"

        def execute(self, *args, **kwargs):
            return kwargs

    async def slow(n: int = 3):
        return n

    @tool
    def ping() -> str:
        return "pong"

    mito = Mitochondria(tools=[Echo(), ping])
    mito.register_function("slow", slow)
    mito.register_function("broken", lambda: 1 / 0)
    calls = [ToolCall("echo", {"a": 1}), *map(ToolCall, ["ping", "slow", "broken"])]
    nucleus = Nucleus(MockProvider([calls, "done"]))
    nucleus.transcribe_with_tools("go", mito, approver=lambda request: request.tool == "ping")
    assert [r.output[:15] for r in told(nucleus)] == ['{"a":1}', "pong", "3", "Error: ZeroDivi"]
    assert mito.get_ros_level() == 0.1


def test_a_loop_that_never_answers_is_exhausted():
    mito = Mitochondria()
    mito.register_function("again", lambda: "more")
    nucleus = Nucleus(MockProvider(lambda text: ToolCall("again")))
    with pytest.raises(Exhausted):
        nucleus.transcribe_with_tools("go", mito, max_iterations=3)
    assert len(nucleus.transcription_log) == 3


def test_each_call_follows_the_settings_and_tools_of_its_moment():
    model = MockProvider(lambda text: "ok")
    nucleus, mito, settings = Nucleus(model), Mitochondria(), {"stop": ["a"]}
    config = ProviderConfig(settings=settings)
    nucleus.transcribe("x", config)
    assert model.calls[0].settings["stop"] == ["a"]
    settings["stop"].append("b")
    nucleus.transcribe("x", config, energy_cost=1)
    nucleus.base_energy_cost = 100
    nucleus.transcribe("x", config)
    assert [call.settings["stop"] for call in model.calls[1:]] == [["a", "b"], ["a", "b"]]
    assert nucleus.get_total_energy_consumed() == 111
    for name in ("one", "two"):
        mito.register_function(name, lambda: 1)
        nucleus.transcribe_with_tools("x", mito)
    mito.release("one")
    nucleus.transcribe_with_tools("x", mito)
    offered = [[schema.name for schema in call.tools] for call in model.calls[3:]]
    assert offered == [["one"], ["one", "two"], ["two"]]
    nucleus.provider = MockProvider(["other"])
    assert nucleus.transcribe("x", config).content == "other"


def test_calls_at_once_each_get_their_own_raw_response():
    async def echo(text):
        await asyncio.sleep(0.001 * (5 - int(text)))
        return text

    async def main(nucleus):
        return await asyncio.gather(*(nucleus.atranscribe(str(n)) for n in range(5)))

    responses = asyncio.run(main(Nucleus(MockProvider(echo))))
    assert [response.raw_response.message.text for response in responses] == list("01234")


def test_settings_reach_the_provider_as_they_were_given():
    nucleus, stops = Nucleus(model := MockProvider(lambda text: "ok")), ["a"]

    def sent(value):
        nucleus.transcribe("x", ProviderConfig(settings={"option": value}))
        return model.calls[-1].settings["option"]

    assert [type(sent(value)) for value in (1, True, 1.0)] == [int, bool, float]
    assert sent(lock := threading.Lock()) is lock
    sent(stops)
    stops.append("b")
    assert sent(["a"]) == ["a"]


def test_the_log_names_the_provider_as_it_is_now():
    nucleus = Nucleus(model := MockProvider(lambda text: "ok"))
    nucleus.transcribe("x")
    model.name = "renamed"
    nucleus.transcribe("x")
    assert [entry.provider for entry in nucleus.transcription_log] == ["mock", "renamed"]
