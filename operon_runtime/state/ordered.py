"""Immutable sequences, kept in pages so that a change copies only a page and the list of pages.

>>> list(Log.of("ab").add("c").put(0, "z"))
['z', 'b', 'c']
>>> toggled(toggled(toggled(toggled((), 3), 1), 2), 1)
((2, 3),)
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, ClassVar, Generic, Self, TypeVar

from attrs import define

T = TypeVar("T")
Pages = tuple[tuple[T, ...], ...]
PAGE = 32
_LAST = itemgetter(-1)


def paged(entries: Sequence[T]) -> Pages[T]:
    return tuple([tuple(entries[start : start + PAGE]) for start in range(0, len(entries), PAGE)])


@define(unsafe_hash=True, repr=False, weakref_slot=False)
class Log(Generic[T]):
    """A sequence that grows at its end: full `pages`, then a `tail`, and `total` entries added."""

    pages: Pages[T] = ()
    tail: tuple[T, ...] = ()
    total: int = 0
    _kept: ClassVar[slice] = slice(None)

    @classmethod
    def of(cls, entries: Sequence[T]) -> Self:
        pages = paged(entries)
        tail = pages[-1] if len(entries) % PAGE else ()
        return cls(pages[: len(entries) // PAGE], tail, len(entries))

    def add(self, entry: T) -> Self:
        """This with one more entry."""
        if len(tail := self.tail + (entry,)) < PAGE:  # noqa: RUF005
            return type(self)(self.pages, tail, self.total + 1)
        return type(self)(self.pages[self._kept] + (tail,), (), self.total + 1)

    def put(self, index: int, entry: T) -> Self:
        pages, (number, place) = [*self.pages, self.tail], divmod(index, PAGE)
        pages[number] = (*pages[number][:place], entry, *pages[number][place + 1 :])
        tail = pages.pop()
        return type(self)(tuple(pages), tail, self.total)

    def __getitem__(self, index: int) -> T:
        number, place = divmod(index, PAGE)
        return (self.pages[number] if number < len(self.pages) else self.tail)[place]

    def __iter__(self) -> Iterator[T]:
        return chain(chain.from_iterable(self.pages), self.tail) if self.pages else iter(self.tail)

    def __len__(self) -> int:
        return self.total


def toggled(pages: Pages[Any], item: Any) -> Pages[Any]:
    """A sorted set, without `item` if it was there and otherwise with it."""
    number = bisect_left(pages, item, 0, len(pages) - 1, key=_LAST) if pages else 0
    page = list(pages[number]) if pages else []
    place = bisect_left(page, item)
    if page[place : place + 1] == [item]:
        del page[place]
    else:
        page.insert(place, item)
    half = len(page) // 2  # Pages grow with their number, so that neither copy is the longer.
    parts = (page[:half], page[half:]) if half > PAGE + len(pages) else (page,) if page else ()
    return (*pages[:number], *map(tuple, parts), *pages[number + 1 :])
