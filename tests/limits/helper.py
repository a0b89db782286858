"""Small builders for the tests of limits."""

from functools import reduce
from operator import rshift


def nested(levels, wrap=lambda value: [value], core=0):
    return reduce(lambda value, _: wrap(value), range(levels), core)


def chain(steps):
    return reduce(rshift, steps)


def same(x):
    return x
