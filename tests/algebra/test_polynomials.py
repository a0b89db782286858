"""Polynomials, against Niu and Spivak's worked figures and against enumeration."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import Annotated, Any, Literal, NewType

import pytest
import sympy
from hypothesis import given

from operon_poly import (
    Poly,
    SearchLimitError,
    count_lenses,
    internal_hom,
    lenses,
    sections,
    trees,
    y,
)
from operon_poly.testing import polynomials

small = polynomials(max_positions=2, max_directions=2)
Y = sympy.Symbol("y")

FACTS = [
    (lambda: ((y**3)(2), (3 * y**2 + 1)(1)), (8, 4)),
    (lambda: ((y**3 + 3 * y**2 + 4)(1), (y**3 + 3 * y**2 + 4)(0)), (8, 4)),
    (lambda: count_lenses(y**2, y**3 + 1), 9),
    (lambda: count_lenses(y**3, y**4), 81),
    (lambda: count_lenses(y**3 + 1, y**4 + 1), 82),
    (lambda: (y**3 + 2 * y).derivative().coefficients, {2: 3, 0: 2}),
    (lambda: ((y + 1) * (y + 2) * y**2).coefficients, {4: 1, 3: 3, 2: 2}),
    (lambda: ((y**3 + y) * (y**4 + y**2 + 1)).coefficients, {7: 1, 5: 2, 3: 2, 1: 1}),
    (lambda: ((y**3 + y) @ (y**4 + y**2 + 1)).coefficients, {12: 1, 6: 1, 4: 1, 2: 1, 0: 2}),
    (lambda: (y**2 @ y**2).coefficients, {4: 1}),
    (lambda: ((2 * y**2) @ (3 * y**3)).coefficients, {6: 6}),
    (lambda: (internal_hom(y**3, y), internal_hom(3 * y, y)), (3 * y, y**3)),
    (lambda: internal_hom(y**3 + y**2, y).coefficients, {2: 6}),
    (lambda: (y**y, (y ** (4 * y)).coefficients), (y + 1, {4: 1, 3: 4, 2: 6, 1: 4, 0: 1})),
    (lambda: (y**2 + y)(y**2 + y).coefficients, {4: 1, 3: 2, 2: 2, 1: 1}),
    (lambda: (y**3 + y + 1)(Poly.monomial(2, 0)).coefficients, {0: 11}),
]


@pytest.mark.parametrize(("compute", "expected"), FACTS)
def test_a_figure_from_the_book(compute, expected):
    assert compute() == expected


@given(small, small)
def test_every_formula_agrees_with_listing(p, q):
    for built in (p + q, p * q, p @ q, p(q), p.derivative(), internal_hom(p, q), q**p, 2 * p, p**2):
        positions = list(built.positions)
        assert len(set(positions)) == len(positions) == built(1)
        assert Counter(len(set(built[i])) for i in positions) == built.coefficients


@given(polynomials(), polynomials())
def test_sizes_follow_school_algebra(p, q):
    a, b = p.as_sympy(), q.as_sympy()
    pairs = (p + q, a + b), (p * q, a * b), (p(q), a.subs(Y, b)), (p.derivative(), a.diff(Y))
    for ours, theirs in pairs:
        assert ours == Poly.from_sympy(theirs)
        assert hash(ours) == hash(Poly.from_sympy(theirs))


@given(small, small, small)
def test_the_two_closures_are_adjoint_to_their_products(p, q, r):
    assert count_lenses(p @ q, r) == count_lenses(p, internal_hom(q, r))
    assert count_lenses(p * q, r) == count_lenses(p, r**q)


@given(small, small)
def test_the_closures_are_products_of_substitutions(p, q):
    assert internal_hom(p, q) == Poly.product(q(p[i] * y) for i in p.positions)
    assert q**p == Poly.product(q(y + p[i]) for i in p.positions)


@given(small, small)
def test_lenses_are_counted_as_they_are_listed(p, q):
    listed = set(lenses(p, q))
    assert len(listed) == count_lenses(p, q) == internal_hom(p, q)(1)
    assert all(f in lenses(p, q) for f in listed)
    assert internal_hom(p, y) == len(sections(p)) * y ** p(1)


@given(small)
def test_a_polynomial_is_a_functor(p):
    for element in p(range(2)):
        assert p.map(lambda x: x, element) == element
        assert p.map(str, p.map(bool, element)) == p.map(lambda x: str(bool(x)), element)


def test_substitution_is_not_symmetric_and_distributes_on_one_side():
    assert (y**2)(y + 1) != (y + 1)(y**2)
    assert (y**2)(y + 1)(1) == 4
    assert ((y**2)(y) + (y**2)(Poly.monomial(1, 0)))(1) == 2


def test_trees_of_bounded_depth():
    assert [trees(y**2, n)(1) for n in range(5)] == [1, 2, 5, 26, 677]


def test_counting_does_not_list():
    p = 1000 * y**50
    assert count_lenses(p, y**7 + 1) == (50**7 + 1) ** 1000
    assert next(iter(lenses(p, y**7 + 1))).check()
    with pytest.raises(SearchLimitError):
        lenses(p, y).listed()


def test_a_count_too_large_to_hold_is_refused():
    with pytest.raises(ValueError, match="bits"):
        count_lenses(10**9 * y**9, y**9)


def test_types_are_sets():
    p = Poly.monomial(str, Literal["yes", "no"])
    assert list(p["any text"]) == ["yes", "no"]
    assert str(p.as_sympy()) == "str*y**2"
    assert repr(internal_hom(p, y)) == "[str·y², y]"
    with pytest.raises(KeyError):
        p[3]
    with pytest.raises(ValueError, match="not finite"):
        count_lenses(p, y)


def test_notation():
    assert repr(y**2 + 2 * y + 1) == "y² + 2y + 1"
    assert (y**12 + 3)._repr_latex_() == "$y^{12} + 3$"


def test_a_long_sum_does_not_recurse():
    total = sum(y**n for n in range(1, 1500))
    assert total(1) == 1499
    assert repr(total).endswith("y² + y")
    assert total.identical(total)


def test_an_enumeration_is_a_finite_set():
    light = Enum("Light", "RED GREEN")
    assert list((light * y).positions) == [light.RED, light.GREEN]


def test_a_long_chain_of_sums_is_listed_printed_and_compared():
    def chain(positions, last=0):
        return sum(Poly.monomial(positions, n % 3) for n in range(1500)) + last

    finite, infinite = chain(1), chain(str)
    assert Counter(len(finite[i]) for i in finite.positions) == {0: 500, 1: 500, 2: 500}
    assert "1500 in all" in repr(finite.positions)
    assert finite.identical(chain(1)) and not finite.identical(chain(["a"]))
    assert repr(infinite).count("str·y²") == 500
    assert infinite.as_sympy().subs("y", 1).args[0] == 1500
    assert len({infinite, chain(str), chain(bytes), chain(str, 1)}) == 3


def test_a_size_may_be_any_whole_number():
    two = sympy.Integer(2)
    assert two * y**two == 2 * y**2 and (y**3)(two) == 8


def test_types_are_read_as_a_diagram_reads_them():
    assert Poly.monomial(Annotated[bool, "note"], NewType("Flag", bool)) == 2 * y**2
    assert repr(Poly.monomial(int | None, list[int | str])) == "(int | None)·y^list[int | str]"
    assert Poly.monomial(list[bool], 0).positions <= Poly.monomial(Sequence[int], 0).positions
    assert not Poly.monomial(Any, 0).positions <= Poly.monomial(int, 0).positions


def test_a_long_sum_and_one_that_shares_its_parts_are_counted():
    assert sum(y**power for power in range(20_000)).coefficients == dict.fromkeys(range(20_000), 1)
    doubled = y**2 + 1
    for _ in range(200):
        doubled = doubled + (doubled + y)
    assert doubled.coefficients == {2: 2**200, 1: 2**200 - 1, 0: 2**200}
