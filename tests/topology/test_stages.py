import pytest

from operon_poly import Blocked, IntegrityLabel, WiringError, diagram
from operon_runtime import MockProvider, ask, tool
from operon_runtime.topology import Cascade, CascadeStage, Oscillator


def test_no_part_of_a_stage_runs_once_the_cascade_has_stopped():
    greet, model = ask("Say hello."), MockProvider(["hello"])
    line = Cascade().add_stage(CascadeStage("check", str, checkpoint=bool))
    line.add_stage(CascadeStage("greet", diagram(lambda text: greet())))
    result = line.run("", provider=model)
    assert (result.blocked_at, len(result.stage_results), model.calls) == ("check", 1, [])
    assert line.run("x", provider=model).final_output == "hello"


def test_a_checkpoint_judges_a_stage_only_when_all_of_it_is_done():
    noted = []
    note = tool(lambda text: noted.append(text), accepts=IntegrityLabel.UNTRUSTED)

    @diagram
    def audited(text):
        note(text)
        return text

    line = Cascade().add_stage(CascadeStage("audit", audited, checkpoint=bool))
    assert (line.run("").blocked_at, noted) == ("audit", [""])


def test_a_bare_function_is_no_stage_and_no_phase():
    with pytest.raises(WiringError, match="A stage is"):
        Cascade().add_stage(str)
    with pytest.raises(WiringError, match="A phase is"):
        Oscillator().add_phase(str)


@pytest.mark.parametrize(
    ("error", "reason"), [(KeyError("k"), "KeyError: 'k'"), (Blocked(""), "refused")]
)
def test_a_checkpoint_that_raises_blocks_even_an_optional_stage(error, reason):
    def check(value):
        raise error

    stage = CascadeStage("a", str, checkpoint=check, on_error=str, required=False)
    result = Cascade().add_stage(stage).run(1)
    assert (result.blocked_at, result.stage_results[0].error) == ("a", reason)
