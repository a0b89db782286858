"""What a provider or an MCP server sends, and the schemas that go to one."""

import gc
import json
import sys
from pathlib import Path
from typing import Any, Literal

import pytest
from pydantic import create_model

from operon_poly import WiringError, attempt
from operon_runtime import MockProvider, ProviderError, StepFailed, ToolCall, agent, ask, run, tool
from operon_runtime.mcp import MCPConnectionError, MCPTools
from operon_runtime.providers.schemas import strict
from tests.limits.helper import nested, same
from tests.providers.helper import prompt, send
from tests.providers.loopback import APIS, Loopback, Raw, Say

OPEN = {"capabilities": (), "accepts": "UNTRUSTED"}


@pytest.mark.parametrize("api", APIS)
def test_a_calls_arguments_may_nest_150_deep(api, tmp_path):
    most, past = (
        Say(calls=(ToolCall("same", {"x": nested(n)}),), thought="So") for n in (149, 150)
    )
    with Loopback([most, "done", past, past]) as server:
        step, provider = agent("Go", tools=[tool(same, **OPEN)]), server.provider(api)
        for _ in range(2):
            assert run(step, provider=provider, journal=tmp_path / "j", run_id="r").value == "done"
        for stream in (False, True):
            with pytest.raises(ProviderError, match="150 deep") as caught:
                send(provider, stream=stream)
            assert caught.value.retry


@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_no_model_could_give(api):
    script = [Raw("[" * 200_000, "application/json"), Say("Hi", usage=(10**19, 10**19))]
    with Loopback(script) as server:
        with pytest.raises(ProviderError, match="nests too deeply") as caught:
            send(server.provider(api))
        assert caught.value.retry and send(server.provider(api)).input_tokens is None


def record(fields, kind):
    return create_model("Record", **{f"f{n}": (kind, ...) for n in range(fields)})


def described(size):
    schema = strict(record(1, int).model_json_schema()).schema
    return schema | {"description": "x" * (size - strict(schema | {"description": "x"}).size + 1)}


@pytest.mark.parametrize(
    ("api", "limit", "schema"),
    [
        ("anthropic", 16, lambda n: record(n, int | None).model_json_schema()),
        (
            "responses",
            10,
            lambda n: record(1, nested(n - 1, list.__class_getitem__, int)).model_json_schema(),
        ),
        ("responses", 1000, lambda n: record(1, Literal[*range(n)]).model_json_schema()),
        ("responses", 120_000, described),
    ],
)
def test_a_schema_past_a_providers_limit_is_asked_for_in_words(api, limit, schema):
    with Loopback(["{}", "{}"]) as server:
        for size in (limit, limit + 1):
            send(server.provider(api), prompt(schema=schema(size)))
    assert [request.schema is None for request in server.requests] == [False, True]


@pytest.mark.parametrize("depth", [100, 101, 400])
def test_what_lies_very_deep_in_a_schema_travels_as_text(depth):
    form = strict(
        nested(depth - 1, lambda item: {"type": "array", "items": item}, {"type": "null"})
    )
    inner = None if depth == 100 else {"json": json.dumps(nested(depth - 101, core=None))}
    reply = json.dumps({"value": nested(min(depth - 1, 100), core=inner)})
    assert json.loads(form.restore(reply)) == nested(depth - 1, core=None)
    assert ("written as text" in str(form.schema)) is (depth > 100)


@pytest.mark.parametrize(("depth", "fields"), [(25, "a"), (25, "ab")])
def test_records_within_records_can_be_asked_for(depth, fields):
    def around(inner):
        return create_model(f"R{id(inner)}", **dict.fromkeys(fields, (inner | None, None)))

    deep = nested(depth, around, int)
    assert run(ask("Go", returns=deep), provider=MockProvider(["{}"])).value == deep()


def test_a_tools_name_may_have_64_characters():
    model = MockProvider([ToolCall("t" * 64, {"x": 1}), "done"])
    assert run(agent("Go", tools=[tool(same, name="t" * 64, **OPEN)]), provider=model).value
    assert model.calls[1].messages[-1].results[0].output == "1"
    with pytest.raises(WiringError, match="64"):
        agent("Go", tools=[tool(same, name="t" * 65, **OPEN)])


def connected(timeout=60, **shape):
    command = [sys.executable, Path(__file__).with_name("server.py"), json.dumps(shape)]
    return MCPTools(command, timeout=timeout)


def test_a_list_of_tools_may_have_1000_pages():
    with connected(pages=1000) as server:
        assert len(server.names) == 1000
    with pytest.raises(MCPConnectionError, match="1,000 pages"), connected(pages=1001):
        pass


def test_a_tools_schema_may_nest_100_deep():
    def schema(depth):
        return {"properties": {"n": nested(depth - 3, lambda item: {"items": item}, {})}}

    with connected(schema=schema(100)) as server:
        assert run(server.tool("t1", **OPEN), 1).status == "done"
    with connected(schema=schema(101)) as server, pytest.raises(WiringError, match="100"):
        server.tool("t1", **OPEN)
    ring = {"properties": {"n": {"$ref": "#/properties/n"}}}
    with connected(schema=ring) as server, pytest.raises(StepFailed, match="bad arguments"):
        run(server.tool("t1", **OPEN), 1)


def test_a_message_may_nest_200_deep():
    with connected(schema={"properties": {"n": {}}}) as server:
        assert run(server.tool("t1", returns=Any, **OPEN), 197).value == {"data": nested(197)}
        with pytest.raises(StepFailed, match="may still have taken effect"):
            run(server.tool("t1", timeout=0.5, **OPEN), 199)
        assert run(server.tool("t1", **OPEN), 0).value == '{"data":0}'


def test_a_call_that_timed_out_leaves_no_error_for_asyncio_to_print(caplog):
    with connected(schema={"properties": {"n": {}}}) as server:
        late = attempt(server.tool("t1", returns=Any, timeout=0.2, **OPEN))
        assert "no result within" in run(late, 199).value.error
    del server, late
    gc.collect()
    assert "never retrieved" not in caplog.text
