import enum
import json
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, OnErrorOmit, TypeAdapter

from operon_runtime import Chaperone, FoldingStrategy

STRICT, EXTRACTION, LENIENT, REPAIR = FoldingStrategy
fold = Chaperone().fold


class User(BaseModel):
    name: str
    age: int


class Refund(BaseModel):
    amount: float


class Tags(BaseModel):
    tags: list[str]


class Mood(enum.Enum):
    GLAD = "glad"


@dataclass
class Visit:
    day: date
    pair: tuple[int, int]


class Exact(BaseModel):
    model_config = ConfigDict(strict=True)
    day: date
    n: int = Field(alias="N")


ANN, TEXT = User(name="Ann", age=41), '{"name": "Ann", "age": 41}'
BO = '{"name": "Bo", "age": 7}'


@pytest.mark.parametrize(
    ("raw", "strategy", "confidence"),
    [
        (f"\ufeff{TEXT}\n", STRICT, 1.0),
        ('{"name": "Ann", "age": "41"}', STRICT, 1.0),
        (f"Sure! It's {TEXT}. Anything else?", EXTRACTION, 0.9),
        (f"```json\n{TEXT}\n```", EXTRACTION, 0.9),
        (f"<json>{TEXT}</json>", EXTRACTION, 0.9),
        (f'Result: {{"name":"Ann","age":41,"child":{BO}}}', EXTRACTION, 0.9),
        (f"See [1] and [the form](x), fill {{name}} :-[ so {TEXT} [2]", EXTRACTION, 0.9),
        (f"For x in [0, 1): {TEXT}", EXTRACTION, 0.9),
        (f"{TEXT} Again: {TEXT}", EXTRACTION, 0.9),
        (f'You asked for {{"name": <text>, "age": <int>}}: {TEXT}', EXTRACTION, 0.9),
        (f"Like {BO}, so:\n```json\n{TEXT}\n```", EXTRACTION, 0.9),
        (f"<think>perhaps {BO}? no</think>{TEXT}", EXTRACTION, 0.9),
        (f'<Thinking>it\'s {{"name": "B</Thinking>{TEXT}', EXTRACTION, 0.9),
        (f"perhaps {BO}</think>{TEXT}", EXTRACTION, 0.9),
        (f'perhaps {{"age": 5, no</think>{TEXT}', EXTRACTION, 0.9),
        (f"{TEXT}[THINK]{BO}[/THINK]", EXTRACTION, 0.9),
        ("{'name': 'Ann', 'age': '41',}", REPAIR, 0.65),
        ("```json\n{'name':'Ann','age':41,}\n```", REPAIR, 0.65),
        ('{name: "Ann", age: 41}', REPAIR, 0.7),
        ('{"name": "Ann", // it\'s her }\n "age": 41, /* x */}', REPAIR, 0.65),
    ],
)
def test_one_answer_in_many_wrappings(raw, strategy, confidence):
    result = Chaperone().fold_enhanced(raw, User)
    assert result.structure == ANN, result.error_trace
    assert (result.strategy_used, result.confidence) == (strategy, confidence)
    assert result.attempts[-1] is strategy and result.raw_peptide_chain == raw


@pytest.mark.parametrize(
    ("raw", "schema", "value"),
    [
        ("true", bool, True),
        ("False", bool, False),
        ("Yes.", bool, True),
        ("<think>1</think> 2.5", float, 2.5),
        ("So:\n```json\n42\n```\nDone.", int, 42),
        ("```\nglad\n```", Mood, Mood.GLAD),
        ("glad", Mood, Mood.GLAD),
        ("'no'", Literal["yes", "no"], "no"),
        ("None", Literal["None", "Some"], "None"),
        ("None", int | None, None),
        ("2026-01-02", date, date(2026, 1, 2)),
        ("it's in [1], 007", str, "it's in [1], 007"),
        ("```sh\nls\nls\n```", str, "```sh\nls\nls\n```"),
        ("1.10", str, "1.10"),
        ('"<think>x</think>"', str, "<think>x</think>"),
        ("Here: [1, 2]", list[int], [1, 2]),
        ('["a"] as in [1]', list[str], ["a"]),
        (f"[{TEXT}]", list[User], [ANN]),
        ('{"day": "2026-01-02", "pair": [1, 2]}', Visit, Visit(date(2026, 1, 2), (1, 2))),
        ("{'day': '2026-01-02', 'N': 1}", Exact, Exact(day=date(2026, 1, 2), N=1)),
        ('["1", "x"]', list[OnErrorOmit[int]], [1]),
        ('"1,250"', Annotated[int, BeforeValidator(lambda v: int(v.replace(",", "")))], 1250),
        ('"0.12345678901234567890"', Decimal, Decimal("0.12345678901234567890")),
        ("{'tags': ['a', 'b']}", Tags, Tags(tags=["a", "b"])),
        ('{"tags": "a, b"}', Tags, Tags(tags=["a", "b"])),
        ('{"tags": [1.10, 7, 1e3]}', Tags, Tags(tags=["1.10", "7", "1e3"])),
        ('{"tags": "1,2"}', dict[str, list[int] | None], {"tags": [1, 2]}),
        ('{"name": "007", "age": 3.0}', User, User(name="007", age=3)),
        ('Here: {"name": "a}b", "age": 3}', User, User(name="a}b", age=3)),
        (
            '```json\n{"a": "type ```make all``` twice"}\n```',
            dict,
            {"a": "type ```make all``` twice"},
        ),
        (
            "{a: 'None, b: True,] // x', b: \"it's\",}",
            dict,
            {"a": "None, b: True,] // x", "b": "it's"},
        ),
        (
            '{"a": "two\nlines", "b": undefined, "c": NaN}',
            dict,
            {"a": "two\nlines", "b": None, "c": None},
        ),
    ],
)
def test_any_type(raw, schema, value):
    result = fold(raw, schema)
    assert result.valid, result.error_trace
    assert result.structure == value and type(result.structure) is type(value)


@pytest.mark.parametrize(
    ("raw", "schema", "why"),
    [
        ("", str, "no answer"),
        ("I cannot say.", User, "no JSON"),
        ("I cannot say.", list[str], "no JSON"),
        ("The answer is 4 or 5", int, "no JSON"),
        ('{"amount": 12', Refund, "cut off"),
        ('"half a sent', str, "cut off"),
        ("```json\n12", int, "not valid"),
        (f'{{"name":"Ann","age":41,"child":{BO},"city":"Os', User, "cut off"),
        (f"[{TEXT}, {BO}", User, "cut off"),
        (f'{BO} No, rather {{"name": "Ann", "ag', User, "cut off"),
        (f'"age": 41, "child": {BO}}}', User, "do not match"),
        (f'{TEXT}, "city": "Oslo"}}', User, "do not match"),
        (f'{{name "Ann", child: {BO}}}', User, "not valid"),
        (f'{{"name": 0 0, "child": {BO}}}', User, "not valid"),
        (f"[{TEXT}]", User, "object"),
        (f"{TEXT} or {BO}", User, "different answers"),
        (f"```json\n{TEXT}\n```\n```json\n{BO}\n```", User, "different answers"),
        (f"```json\n{BO}\n``` Correction: {TEXT}", User, "different answers"),
        (f'{BO} Correction: {{"name": "Bo", "age": "eight"}}', User, "different answers"),
        (f"<think>{TEXT}</think>", User, "no answer"),
        (f"<think>{TEXT}", User, "think block"),
        (f"{TEXT}</think>", User, "no answer"),
        ('{"amount": 5, "amount": 50}', Refund, "duplicate"),
        ("{amount: 5, 'amount': 50}", Refund, "duplicate"),
        ('{"amount": NaN}', Refund, "amount"),
        ('{"amount": -Infinity}', Refund, "not valid"),
        ('{"amount": 1e999}', Refund, "out of range"),
        ('{"amount": 1E-999}', Refund, "out of range"),
        ('{"amount": 1' + "0" * 400 + "}", Refund, "out of range"),
        ('{"amount": "nan"}', Refund, "plain number"),
        ('{"amount": "1e999"}', Refund, "plain number"),
        ('{"amount": "007"}', Refund, "plain number"),
        ('{"amount": true}', Refund, "plain number"),
        ('{"amount": 007}', Refund, "not valid"),
        ('{"amount": 1,250}', Refund, "not valid"),
        ('{"amount": "1,250"}', Refund, "amount"),
        ('{"amount": "$5"}', Refund, "amount"),
        ('{"a": "1,250"}', dict[str, list[int]], "array"),
        ("007", int, "plain number"),
        ("sad", Mood, "should be 'glad'"),
        ("inf", float, "plain number"),
        ('["1_000"]', list[int | None], "plain number"),
        ("[12345678901234567.0]", list[int], "plain number"),
        ("[3.7]", list[int], "fractional"),
        ("[1, 2, ...]", list[int], "not valid"),
        ("[1,, 2]", list[int], "not valid"),
        ("[0.12345678901234567890]", list[Decimal], "lose digits"),
        ('{"name": null, "age": 3}', User, "name"),
        ('{"name": "A"}', User, "age: Field required"),
        ("{'name': 'O'Neil', 'age': 3}", User, "not valid"),
        ('{"name": "caf\ud83d", "age": 3}', User, "surrogate"),
        ("[1]", Annotated[str, BeforeValidator(lambda v: v.strip())], "AttributeError"),
    ],
)
def test_nothing_is_invented_cut_or_altered(raw, schema, why):
    result = fold(raw, schema)
    assert not result and result.structure is None and result.confidence == 0
    assert why in result.error_trace


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
TEXTS = st.text() | st.sampled_from(
    ["</think>", "<think>", "```", "}", "'", '"', "None", ",]", "//"]
)
VALUES = st.recursive(
    SCALARS | TEXTS, lambda v: st.lists(v) | st.dictionaries(TEXTS, v), max_leaves=8
)
OBJECTS = st.dictionaries(TEXTS, VALUES, max_size=4)


@given(VALUES, st.booleans(), st.sampled_from([None, 2]))
def test_folding_valid_json_changes_nothing(value, ascii_only, indent):
    result = fold(json.dumps(value, ensure_ascii=ascii_only, indent=indent), Any)
    assert repr(result.structure) == repr(value)
    assert (result.strategy_used, result.coercions_applied) == (STRICT, ())


@pytest.mark.parametrize("schema", [User, Tags, Visit, Mood, dict[int, bool], list[int | str]])
@given(data=st.data())
def test_folding_retracts_serialising(schema, data):
    value = data.draw(st.from_type(schema))
    assert fold(TypeAdapter(schema).dump_json(value).decode(), schema).structure == value


@given(OBJECTS, st.sampled_from(["It's [a] %s.", "<think>{}</think>\n```json\n%s\n```", "%s ok"]))
def test_wrapping_changes_nothing(value, wrapping):
    assert repr(fold(wrapping % json.dumps(value), dict).structure) == repr(value)


@given(OBJECTS)
def test_repairing_a_python_literal_gives_its_value_or_nothing(value):
    result = fold(repr(value), dict)
    assert repr(result.structure) == repr(value) or (not result and "\\" in repr(value))


@given(OBJECTS, st.sampled_from([json.dumps, repr]), st.sampled_from(["", "Here: ", "```json\n"]))
def test_no_truncation_folds(value, write, prefix):
    text = write(value)
    assert not any(fold(prefix + text[:end], dict | list) for end in range(len(text)))


@given(st.lists(st.sampled_from([*"{}[]\"',:\\ \n1a", "```", "<think>", "</think>", "/*", "//"])))
def test_any_text_gets_a_result(pieces):
    for schema in (Tags, str, list[str], Any):
        result = fold("".join(pieces), schema)
        assert result.valid != bool(result.error_trace)


def test_strategies_limit_what_is_done():
    broken = "{'name': 'Ann', 'age': '41',}"
    assert fold(broken, User, strategies=[STRICT, REPAIR]).attempts == (STRICT, REPAIR)
    assert "single quotes" in fold(broken, User, [STRICT, EXTRACTION, LENIENT]).error_trace
    assert not Chaperone(strategies=[STRICT]).fold(f"Here: {TEXT}", User)
    assert fold('{"name": 1, "age": 2}', User).confidence == 0.8
    assert not fold("{'name': 1, 'age': 2}", User, [REPAIR])
    with pytest.raises(ValueError, match="at least one"):
        fold(TEXT, User, [])


def test_co_chaperones_and_misfolds():
    seen = []
    chaperone = Chaperone(on_misfold=seen.append)
    chaperone.register_co_chaperone(Refund, lambda text: text.replace("$", ""))
    assert chaperone.fold('{"amount": $5}', Refund).structure.amount == 5
    assert [chaperone.fold('{"amount": $5}', dict)] == seen


def test_an_error_trace_is_short():
    assert len(fold(json.dumps(["x" * 1000] * 1000), list[int]).error_trace) < 600
    assert "20,000 places" in fold(json.dumps(["x"] * 20_000), list[int]).error_trace


@pytest.mark.parametrize(
    "unit", ["{", "[", '{"a":', "{}", "<think>", "<think ", '"', "`", "'a", "/*"]
)
@pytest.mark.parametrize("prefix", ["", "x {'a': "])
def test_a_megabyte_of_junk_is_refused(prefix, unit):
    assert not fold(prefix + unit * (1_000_000 // len(unit)), User)


class Floor(enum.IntEnum):
    GROUND = 0
    FIRST = 1


class Lift(BaseModel):
    to: Floor = Field(alias="To")
    open: bool = False
    type: Literal[1, "x"] = "x"


@pytest.mark.parametrize(
    ("raw", "schema"),
    [
        ("true", Floor),
        ("true", Literal[1]),
        ("[0, false]", list[Floor | None]),
        ('{"To": true}', Lift),
        ('{"To": 1, "type": true}', Lift),
        ('{"7": [true]}', dict[int, tuple[Literal[1, 2]]]),
        ('{"1": "a", "01": "b"}', dict[int, str]),
        ('[{"1.0": "a", "1": "b"}]', list[dict[float, str]]),
    ],
)
def test_two_different_values_are_never_read_as_one(raw, schema):
    assert not fold(raw, schema)


@pytest.mark.parametrize(
    ("raw", "schema", "value"),
    [
        ('{"To": 1, "open": true, "more": true}', Lift, Lift(To=1, open=True)),
        ("[true, 1]", list[Floor | bool], [True, Floor.FIRST]),
        ("true", Literal[1, True], True),
        ('{"1": true, "2": false}', dict[int, bool], {1: True, 2: False}),
    ],
)
def test_numeric_choices_and_keys_still_fold(raw, schema, value):
    assert repr(fold(raw, schema).structure) == repr(value)


class Stop(BaseModel):
    place: str
    hours: float


class Leg(BaseModel):
    start: Stop
    end: Stop | None = Stop(place="home", hours=0)
    note: str = ""


class Trip(BaseModel):
    model_config = ConfigDict(extra="allow")
    stops: list[Stop] = [Stop(place="home", hours=0)]
    legs: list[Leg] = []
    costs: dict[str, int] = {}
    then: "Trip | None" = None


class Twice(BaseModel):
    a: int
    b: int = Field(alias="a")


class Padded(BaseModel):
    stops: list[Stop]

    def model_post_init(self, context):
        self.stops += self.stops


def some_of(required=(), **fields):
    """An object as a list of pairs, in which a key may come again."""
    pairs = {key: st.tuples(st.just(key), values) for key, values in fields.items()}
    more = st.lists(st.one_of(*pairs.values()), max_size=2)
    return st.builds(lambda a, b: (*a, *b), st.tuples(*map(pairs.get, required)), more)


WORDS = st.sampled_from(["", "at 9:30", 'say ": hi', "a : b"])
STOPS = some_of(["place", "hours"], place=WORDS, hours=st.just(1.5), other=st.just(1))
LEGS = some_of(["start"], start=STOPS, end=STOPS | st.none(), note=WORDS)
TRIPS = st.deferred(
    lambda: some_of(
        stops=st.lists(STOPS, max_size=2),
        legs=st.lists(LEGS, max_size=2),
        costs=some_of(bus=st.just(2), boat=st.just(3)),
        then=st.none() | TRIPS,
        extra=STOPS,
    )
)


@given(TRIPS, st.data())
def test_a_reply_folds_exactly_if_no_key_comes_twice(trip, data):
    repeated = []

    def written(value):
        if isinstance(value, list):
            return f"[{', '.join(map(written, value))}]"
        if not isinstance(value, tuple):
            return json.dumps(value)
        repeated.append(len(dict(value)) < len(value))
        colons = st.sampled_from([":", ": ", ": ", " :", "\n:"])
        return "{" + ", ".join(f'"{k}"{data.draw(colons)}{written(v)}' for k, v in value) + "}"

    result = Chaperone().fold(written(trip), Trip)
    assert "duplicate key" in result.error_trace if any(repeated) else result.valid


@pytest.mark.parametrize(
    ("raw", "schema"),
    [
        ('{"a": 1, "a": 2}', Twice),
        ('{"stops": [{"place": "a", "place": "b", "hours": 1, "hours": 2}]}', Padded),
        ('{"legs": [], "legs": [], "legs": []}', Trip),
        ('{"place": "a", "pl\\u0061ce" : "b", "hours": 1}', Stop),
    ],
)
def test_nothing_makes_up_for_a_repeated_key(raw, schema):
    assert "duplicate key" in Chaperone().fold(raw, schema).error_trace


@pytest.mark.parametrize("hours", ["-Infinity", "1E+999", "1e-999", "9" * 309, f"0.{'0' * 330}1"])
@pytest.mark.parametrize("shift", [0, 13, 39])
def test_a_number_that_a_float_cannot_hold_is_refused(hours, shift):
    assert not Chaperone().fold(f'{{"place": "{"x" * shift}", "hours": {hours}}}', Stop)
