"""The entity types that a service declares in its `$metadata`."""

import re
from io import BytesIO
from typing import NamedTuple

import pyarrow as pa
from lxml import etree

from shared.errors import ActivityError
from shared.formats.types import interim_field, marked_text
from shared.http.messages import Response

_INTERIM = {
    **{f"Edm.{name}": name for name in ("Boolean", "Int16", "Int32", "Int64", "Single", "Double", "Guid", "Date")},
    "Edm.Byte": "Int16",
    "Edm.SByte": "Int16",
    "Edm.Binary": "Byte[]",
    "Edm.DateTime": "DateTime",
    "Edm.TimeOfDay": "Time",
    "Edm.Time": "TimeSpan",
    "Edm.Duration": "TimeSpan",
}
_TYPES = ("EntityType", "ComplexType")
_TAGS = (*_TYPES, "Association", "EntitySet", "Singleton", "Annotations", "Schema")


class _Type(NamedTuple):
    base: str
    fields: list[pa.Field]
    links: dict[str, str]  # where each navigation property leads: a type or, before version 4, an association's end


class Metadata:
    def __init__(self, answer: Response) -> None:
        self.sets: dict[str, str] = {}
        self._types: dict[str, _Type] = {}
        self._ends: dict[str, str] = {}
        self._aliases: dict[str, str] = {}
        tags = [f"{{*}}{tag}" for tag in _TAGS]
        try:
            # Each element is dropped once it is read, since Dynamics AX declares thousands of types.
            for _, element in etree.iterparse(BytesIO(answer.body), tag=tags, resolve_entities=False):
                self._add(element)
                element.clear()
        except etree.XMLSyntaxError:
            self.sets = {}
        if not self.sets:
            raise ActivityError(
                f"{answer.request} did not answer with OData's metadata: {answer.text[:200]!r}. "
                "The linked service's URL must be the root of the service."
            )

    def fields(self, path: str) -> list[pa.Field]:
        """The columns of the entities at a path such as `Orders(7)/Lines`. Empty if the path calls a function."""
        first, *others = re.sub(r"\((?:'[^']*'|[^')])*\)", "", path).strip("/").split("/")
        name = self._full(self.sets.get(first, ""))
        for step in others:
            links = {key: end for each in self._lineage(name) for key, end in self._types[each].links.items()}
            name = self._full(links.get(step, step))
            name = self._full(self._ends.get(name, name))
        # A set may also hold entities of the types that derive from its own.
        family = [*self._lineage(name), *(each for each in self._types if name in self._lineage(each)[:-1])]
        return list({field.name: field for each in family for field in self._types[each].fields}.values())

    def _lineage(self, name: str) -> list[str]:
        """The type, after those that it derives from."""
        found: list[str] = []
        while name in self._types and name not in found:
            found.insert(0, name)
            name = self._full(self._types[name].base)
        return found

    def _full(self, name: str) -> str:
        space, dot, own = name.removeprefix("Collection(").removesuffix(")").rpartition(".")
        return self._aliases.get(space, space) + dot + own

    def _add(self, element: etree._Element) -> None:
        tag, name, schema = etree.QName(element).localname, element.get("Name", ""), element.getparent()
        full = f"{'' if schema is None else schema.get('Namespace')}.{name}"
        if tag in _TYPES:
            fields = [_field(each) for each in element.iterfind("{*}Property") if each.get("Type") != "Edm.Stream"]
            links = {
                each.get("Name", ""): each.get("Type") or f"{each.get('Relationship')}/{each.get('ToRole')}"
                for each in element.iterfind("{*}NavigationProperty")
            }
            self._types[full] = _Type(element.get("BaseType", ""), fields, links)
        elif tag == "Association":
            self._ends |= {f"{full}/{end.get('Role')}": end.get("Type", "") for end in element.iterfind("{*}End")}
        elif tag in ("EntitySet", "Singleton"):
            self.sets[name] = element.get("EntityType") or element.get("Type", "")
        elif tag == "Schema" and (alias := element.get("Alias")):
            self._aliases[alias] = element.get("Namespace", "")


def _field(declared: etree._Element) -> pa.Field:
    name, kind = declared.get("Name", ""), declared.get("Type", "")
    precision, scale = (declared.get(facet, "") for facet in ("Precision", "Scale"))
    if kind == "Edm.Decimal" and scale.isdecimal() and int(scale) <= 38:
        return interim_field(
            name, "Decimal", max(int(precision), int(scale)) if precision.isdecimal() else 38, int(scale)
        )
    if kind == "Edm.Decimal":
        return interim_field(name, "Decimal")
    if kind == "Edm.DateTimeOffset" or (kind == "Edm.DateTime" and precision == "7"):
        return marked_text(name, kind.removeprefix("Edm."))
    return interim_field(name, _INTERIM.get(kind, "String"))
