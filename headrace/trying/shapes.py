"""What is known of a value that has to be made up, learnt from whatever reads it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    import pyarrow as pa

Test = Literal["equals", "greater", "less", "startswith", "endswith", "contains", "empty"]
# The weights of wishes. Without a NEEDED one, the run would fail or never end.
PREFERRED, NEEDED = 1, 100
# What a value may look like. Where its readers differ, the first of these wins.
LOOKS = (
    *("binary", "guid", "time", "date", "bool", "int"),
    *("sql", "condition", "clause", "columns", "url", "name", "file", "folder"),
)


class Wish(NamedTuple):
    """A test that the value should pass, or with `holds` off, should not."""

    test: Test
    value: Any = None
    holds: bool = True
    weight: int = PREFERRED


class Shape:
    """What the readers of one value need of it. `becomes` links it to its later uses, and `whole` adds theirs."""

    def __init__(self, name: str = "", *, looks: str = "", type: str = "") -> None:
        self.name = name
        self.type = type  # in JSON, named as a parameter's is
        self.looks = looks  # one of LOOKS, also for text
        self.stored: pa.DataType | None = None  # a column's declared type
        self.format = ""  # a date's pattern, or a file name's extension
        self.fields: dict[str, Shape] = {}  # by lower-case name
        self.element: Shape | None = None
        self.positions: dict[int, Shape] = {}  # the items that are read by number; `element` suits them all
        self.least = 0  # items or characters
        self.parsed: Shape | None = None  # what `json()` makes of the text
        self.separator = ""  # at which `split()` divides the text into `parts`
        self.parts: Shape | None = None
        self.wishes: list[Wish] = []
        self.is_read = False  # by an expression
        self.other_names: list[str] = []
        self._onward: list[tuple[Shape, bool]] = []
        self._holders: list[tuple[Shape, str | None]] = []

    def field(self, name: str) -> "Shape":
        if name.lower() not in self.fields:
            self.fields[name.lower()] = Shape(name)
        return self.fields[name.lower()]

    def item(self) -> "Shape":
        self.element = self.element or Shape()
        return self.element

    def at(self, steps: Iterable[str | int]) -> "Shape":
        shape = self
        for step in steps:
            if isinstance(step, int):
                shape.least = max(shape.least, step + 1)
            shape = shape.item() if isinstance(step, int) else shape.field(step)
        return shape

    def position(self, index: int) -> "Shape":
        self.least = max(self.least, index + 1)
        if index not in self.positions:
            self.item().becomes(self.positions.setdefault(index, Shape()))
        return self.positions[index]

    def like(self, looks: str) -> "Shape":
        self.looks = min(self.looks or looks, looks or self.looks, key=lambda each: each and LOOKS.index(each))
        return self

    def becomes(self, other: "Shape", *, converted: bool = False) -> "Shape":
        """The value is passed on, so it must suit the other shape too. If it is `converted`, its type need not."""
        self._onward.append((other, converted))
        return self

    def goes_into(self, holder: "Shape", field: str | None = None) -> None:
        """The value is made a field, or else an item, of another. It must suit that part of all that this becomes."""
        self.becomes(holder.item() if field is None else holder.field(field))
        self._holders.append((holder, field))

    def whole(self) -> "Shape":
        """This shape together with all that it becomes, one level deep."""
        whole = Shape(self.name)
        for shape, converted in self._reach(set()):
            whole._absorb(shape, converted)
        return whole

    def _reach(self, followed: set["Shape"]) -> list[tuple["Shape", bool]]:
        """`followed` has the holders that need no second look, since a value can end up inside itself."""
        queue, seen = [(self, False)], {self}
        for shape, converted in queue:
            onward = list(shape._onward)
            for holder, field in (each for each in shape._holders if each[0] not in followed):
                followed.add(holder)
                for outer, converts in holder._reach(followed):
                    if part := outer.element if field is None else outer.fields.get(field.lower()):
                        onward.append((part, converts))
            for other, converts in onward:
                if other not in seen:
                    seen.add(other)
                    queue.append((other, converted or converts))
        return queue

    def _absorb(self, other: "Shape", converted: bool) -> None:
        self.like(other.looks).like({"int": "int", "float": "int", "bool": "bool"}.get(other.type, ""))
        self.type = self.type or ("" if converted else other.type)
        self.stored, self.format = self.stored or other.stored, self.format or other.format
        self.least, self.is_read = max(self.least, other.least), self.is_read or other.is_read
        self.other_names += filter(None, [other.name, *other.other_names])
        self.wishes += (wish for wish in other.wishes if wish not in self.wishes)
        for field in other.fields.values():
            self.field(field.name).becomes(field)
        if other.element:
            self.item().becomes(other.element)
        for index, item in other.positions.items():
            self.positions.setdefault(index, Shape()).becomes(item)
        if other.parsed:
            self.parsed = (self.parsed or Shape()).becomes(other.parsed)
        if other.parts and self.separator in ("", other.separator):
            self.separator, self.parts = other.separator, (self.parts or Shape()).becomes(other.parts)
