"""Rows of a batch, and other frameworks' files."""

import csv
import json

import pytest

from operon_poly import box
from operon_runtime import BatchError, ask, run_batch
from operon_runtime.compilers import CompileError, compile_to, decompile, lowering
from operon_runtime.compilers.claims import SAFETY
from tests.limits.helper import chain, nested, same

draft = ask("{{x}}")


@pytest.fixture
def file(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("depth", [300, 900, 100_000])
@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_a_row_that_nests_too_deeply_costs_no_other(depth, suffix, file, tmp_path):
    rows = "".join(f'{{"x": {"[" * n}0{"]" * n}}}\n' for n in (200, depth, 0))
    output = tmp_path / f"out.{suffix}"
    options = {"output": output, "journal": tmp_path / "runs.db"}
    most, past, last = run_batch(same, file("in.jsonl", rows), **options)
    assert (most.value, past.status, last.value) == (nested(200), "failed", 0)
    assert "deep" in past.error and output.read_text().count("done") == 2


def test_what_cannot_be_written_is_named_in_its_place(tmp_path):
    rows = [{"n": 1, "note": nested(5000)}, {"n": 5000}]
    run_batch(lambda n: nested(n), rows, output=tmp_path / "out.jsonl")
    first, second = map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())
    assert first["value"] == [0] and first["cells"]["n"] == 1
    assert "200 deep" in first["cells"]["note"] and "200 deep" in second["value"]


def test_a_number_may_have_4300_characters(file, tmp_path):
    def whole(x: int):
        return x

    cells = ["9" * 4300, "9" * 4301, "9" * 10**6, "9" * 10**6 + "x", f'"{"9," * 10**5}x"']
    most, *past = run_batch(
        whole, file("in.csv", "\n".join(["x", *cells])), output=tmp_path / "o.csv"
    )
    assert most.value == 10**4300 - 1 and all("4,300 characters" in row.error for row in past)
    with open(tmp_path / "o.csv") as written:
        assert next(csv.DictReader(written))["result"] == "9" * 4300


def test_a_batchs_name_leaves_room_in_its_ids(tmp_path):
    options = {"journal": tmp_path / "runs.db"}
    assert run_batch(same, [1, 1], name="n" * 470, **options).counts == {"done": 2}
    with pytest.raises(BatchError, match="470 characters"):
        run_batch(same, [1], name="n" * 471, **options)


@pytest.mark.parametrize(
    ("target", "most", "cause"), [("swarms", 1000, "1,000 agents"), ("deerflow", 51, "50 times")]
)
def test_the_most_agents_compile(target, most, cause):
    compiled = compile_to(chain([draft] * most), target, allow_loss=SAFETY)
    assert len(decompile(compiled, target).agents) == most
    with pytest.raises(CompileError, match=cause):
        compile_to(chain([draft] * (most + 1)), target, allow_loss=SAFETY)


def test_more_agents_are_not_read():
    names = [f"a{n}" for n in range(1001)]
    subagents = {name: {"description": "", "system_prompt": ""} for name in names}
    for target, document in {
        "swarms": {"agents": [{"name": name} for name in names]},
        "ralph": {"hats": {name: {"name": name} for name in names}},
        "scion": {f"{name}/scion-agent.yaml": {} for name in names},
        "deerflow": {"sandbox": {}, "subagents": {"custom_agents": subagents}},
    }.items():
        with pytest.raises(CompileError, match="1,000 agents"):
            decompile(document, target)


def test_the_most_steps_compile(monkeypatch):
    monkeypatch.setattr(lowering, "MAX_STEPS", 100)
    most = chain([draft, *[box(same)] * 99])
    assert compile_to(most, "swarms", allow_loss=SAFETY)
    with pytest.raises(CompileError, match="100 steps"):
        compile_to(most >> same, "swarms")


@pytest.mark.parametrize(
    ("name", "limit", "text", "cause"),
    [
        ("a.json", 8_000_000, '{"agents": [{}]}'.ljust, "8,000,000 bytes"),
        ("a.json", 200, lambda n: json.dumps({"agents": [{}], "x": nested(n - 1)}), "200 deep"),
        ("a.yaml", 200, lambda n: json.dumps({"agents": [{}], "x": nested(n - 1)}), "200 deep"),
        (
            "a.yaml",
            1_000_000,
            lambda n: (
                f"agents: [{{}}]\nx: &x {[0] * 996}\ny: [{'*x, ' * 1002}{'0,' * (n - 999_994)}]"
            ),
            "1,000,000 values",
        ),
    ],
    ids=["bytes", "json", "yaml", "aliases"],
)
def test_the_largest_file_is_read(name, limit, text, cause, file):
    assert len(decompile(file(name, text(limit)), "swarms").agents) == 1
    with pytest.raises(CompileError, match=cause):
        decompile(file(name, text(limit + 1)), "swarms")


def test_a_flow_that_repeats_a_name_has_each_edge_once():
    router = {"swarm_type": "AgentRearrange", "rearrange_flow": "->".join(["a," * 50_000] * 2)}
    found = decompile({"agents": [{"name": "a"}], "swarm_architecture": router}, "swarms")
    assert found.edges == (("a", "a"),)
