"""Learns the shapes of a pipeline's parameters and of its activities' outputs from the expressions that read them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from headrace.trying import roles
from headrace.trying.columns import of_translator
from headrace.trying.shapes import NEEDED, Shape, Wish
from headrace.trying.steering import Steering
from shared.definitions.factory import Factory, Kind, Resource
from shared.definitions.graph import Graph, Node
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.parameters import kind_of
from shared.definitions.settings import at, literal
from shared.expressions import ExpressionError, expressions_in, is_wrapper, parser, to_text
from shared.expressions.parser import Access, Call, Interpolation, Literal

_EXTENSIONS = {"json": ".json", "parquet": ".parquet", "avro": ".avro", "orc": ".orc", "excel": ".xlsx", "xml": ".xml"}
_REFERENCES: dict[str, Kind] = {
    "datasetreference": "dataset",
    "linkedservicereference": "linkedService",
    "pipelinereference": "pipeline",
}
# The JSON type of each argument. The last stands for any further ones, and "date" for text that holds a time.
_ARGUMENTS = {
    **dict.fromkeys(("add", "sub", "mul", "div", "mod", "range", "rand"), ("int",)),
    **dict.fromkeys(("and", "or", "not"), ("bool",)),
    **dict.fromkeys(("tolower", "toupper", "trim", "replace", "split", "startswith", "endswith"), ("string",)),
    **dict.fromkeys(("indexof", "lastindexof", "base64", "uricomponent", "encodeuricomponent"), ("string",)),
    **dict.fromkeys(("adddays", "addhours", "addminutes", "addseconds"), ("date", "int", "string")),
    **dict.fromkeys(("addtotime", "subtractfromtime"), ("date", "int", "unit", "string")),
    **dict.fromkeys(("getpasttime", "getfuturetime"), ("int", "unit", "string")),
    **dict.fromkeys(("startofhour", "startofday", "startofmonth", "formatdatetime"), ("date", "pattern")),
    **dict.fromkeys(("dayofweek", "dayofmonth", "dayofyear", "ticks"), ("date",)),
    **dict.fromkeys(("convertfromutc", "converttoutc"), ("date", "zone", "pattern")),
    "converttimezone": ("date", "zone", "zone", "pattern"),
    "utcnow": ("pattern",),
    "substring": ("string", "int"),
    "if": ("bool", ""),
    "join": ("array", "string"),
    "take": ("", "int"),
    "skip": ("", "int"),
}
_FIXED = {"unit": "Day", "zone": "UTC", "pattern": "yyyy-MM-dd"}
# The arguments whose value these functions pass on, as it is or as text.
_PASSES = {"if": slice(1, 3), **dict.fromkeys(("coalesce", "union", "intersection"), slice(None))}
_PASSES |= dict.fromkeys(("take", "skip"), slice(1))
_CONVERTS = ("string", "tolower", "toupper", "trim", "replace", "int", "float", "bool")


class FactoryDemands:
    """Reads each definition once, when it is first needed."""

    def __init__(self, factory: Factory) -> None:
        self.factory = factory
        self.global_parameters, self.library_variables = Shape(), Shape()
        self._known: dict[tuple[Kind, str], Demands] = {}

    def of(self, resource: Resource) -> "Demands":
        key = resource.kind, resource.name
        if key not in self._known:
            self._known[key] = Demands(self, resource)
            self._known[key].learn()
        return self._known[key]

    def of_pipeline(self, name: str | None) -> "Demands | None":
        resource = self.factory.find("pipeline", name or "")
        return self.of(resource) if resource else None


class Demands:
    """Of a pipeline, or of a dataset or linked service, which has only parameters."""

    def __init__(self, owner: FactoryDemands, resource: Resource) -> None:
        self.owner, self._resource = owner, resource
        self.graph = Graph.of(resource)
        self.parameters, self.variables, self.outputs, self.returned = Shape(), Shape(), Shape(), Shape()
        self._items: dict[Node, Shape] = defaultdict(Shape)
        for group, shapes in (("parameters", self.parameters), ("variables", self.variables)):
            for name, declared in as_object(resource.properties.get(group)).items():
                shapes.field(name).type = kind_of(str(at(declared, "type") or "string")).removeprefix("secure")

    def learn(self) -> None:
        if self._resource.kind != "pipeline":
            self._settings({key: at(self._resource.properties, key) for key in ("typeProperties", "linkedServiceName")})
        for name, declared in as_object(self._resource.properties.get("variables")).items():
            self.read(at(declared, "defaultValue"), None).becomes(self.variables.field(name))
        for node in self.graph.active_nodes():
            self._activity(node)
        Steering(self).steer()

    def read(self, value: Any, node: Node | None, into: Shape | None = None) -> Shape:
        """The shape of what some JSON evaluates to, in that activity."""
        shape, value = into or Shape(), value["value"] if is_wrapper(value) else value
        if isinstance(value, str):
            with suppress(ExpressionError):
                self.shape_of(parser.parse(value), node, shape).becomes(shape)
        elif isinstance(value, dict):
            for key, item in value.items():
                self.read(item, node).goes_into(shape, key)
        elif isinstance(value, list):
            for item in value:
                self.read(item, node).goes_into(shape)
        return shape

    def shape_of(self, expression: parser.Node, node: Node | None, into: Shape | None = None) -> Shape:
        """`into` is what the result will become, if that is known."""
        if isinstance(expression, Literal):
            return Shape()
        if isinstance(expression, Interpolation):
            return self._joined(expression.parts, node, into)
        if isinstance(expression, Call):
            return self._call(expression, node, into)
        shape = self.shape_of(expression.target, node)
        for key, _ in expression.steps:
            self.shape_of(key, node)
            step = key.value if isinstance(key, Literal) else None
            shape = shape.position(step) if isinstance(step, int) else shape.at([step if isinstance(step, str) else 0])
        shape.is_read = True
        return shape

    def _activity(self, node: Node) -> None:
        properties, output = node.type_properties, self.outputs.field(node.name).field("output")
        if node.kind in ("foreach", "filter"):
            items = self.read(properties.get("items"), node.containers[-1] if node.containers else None)
            items.type = "array"
            items.item().becomes(self._items[node])
            items.becomes(output.field("value"))
            self.read(properties.get("condition"), node).type = "bool"
        elif node.kind in ("ifcondition", "until"):
            self.read(properties.get("expression"), node).type = "bool"
        elif node.kind in ("setvariable", "appendvariable"):
            self._assignment(node)
        else:
            own = {key: value for key, value in properties.items() if key not in ("cases", "defaultActivities")}
            self._settings(own, node)
            self._settings({key: node.definition.get(key) for key in ("inputs", "outputs", "linkedServiceName")}, node)
            self._settings(node.definition.get("policy"), node)
        if node.kind == "copy":
            self._additional_columns(node)
        if node.kind == "executepipeline" and (child := self.owner.of_pipeline(node.called_pipeline)):
            self._pass(properties.get("parameters"), child, node)
            child.returned.becomes(output.field("pipelineReturnValue")).becomes(
                output.at(["properties", "returnValue"])
            )

    def _assignment(self, node: Node) -> None:
        value = node.type_properties.get("value")
        if str(node.type_properties.get("setSystemVariable")).lower() == "true":
            for pair in objects_in(value):
                self.read(at(pair, "value", "content"), node).goes_into(self.returned, to_text(pair.get("key")))
            return
        variable = self.variables.field(to_text(node.type_properties.get("variableName")))
        if node.kind == "appendvariable":
            self.read(value, node).goes_into(variable)
        else:
            self.read(value, node).becomes(variable)

    def _additional_columns(self, node: Node) -> None:
        """Their values must convert to the types that a Copy's mapping gives them."""
        added = objects_in(at(node.type_properties, "source", "additionalColumns"))
        if added and (mapped := of_translator(node.type_properties.get("translator"), Shape())):
            for column in added:
                looks = mapped[0].field(to_text(column.get("name"))).looks
                self.read(column.get("value"), node).like(looks)

    def _settings(self, value: Any, node: Node | None = None) -> None:
        for path, text in expressions_in(value):
            setting = Shape()
            roles.note_setting(setting, path, _EXTENSIONS.get(self._resource.type.lower(), ""))
            self.read(text, node, setting)
        self._references(value, node)

    def _references(self, value: Any, node: Node | None) -> None:
        """Follows values into datasets, linked services and SQL's typed parameters."""
        if isinstance(value, dict) and "value" in value and isinstance(value.get("type"), str):
            roles.note_sql_parameter(self.read(value["value"], node), value["type"])
        name = literal(at(value, "referenceName"))
        kind = _REFERENCES.get(str(at(value, "type")).lower())
        if isinstance(name, str) and kind and (target := self.owner.factory.find(kind, name)):
            self._pass(value.get("parameters"), self.owner.of(target), node)
        for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            self._references(item, node)

    def _pass(self, arguments: Any, target: "Demands", node: Node | None) -> None:
        for name, value in as_object(arguments).items():
            parameter = target.parameters.field(name)
            given = Shape(looks=parameter.whole().looks).becomes(parameter, converted=parameter.type == "string")
            self.read(value, node, given)

    def _joined(self, parts: Sequence[parser.Node], node: Node | None, into: Shape | None) -> Shape:
        whole, texts = into or Shape(), [to_text(part.value) if isinstance(part, Literal) else "x" for part in parts]
        result = Shape()
        for index, part in enumerate(parts):
            if not isinstance(part, Literal):
                piece = Shape()
                if "".join(texts).strip() == "x":
                    piece = Shape(looks=whole.looks).becomes(result)
                else:
                    roles.note_surrounding_text(piece, "".join(texts[:index]), "".join(texts[index + 1 :]), whole)
                self.shape_of(part, node, piece).becomes(piece, converted=True)
        return result

    def _call(self, call: Call, node: Node | None, into: Shape | None) -> Shape:
        name = call.function.name.lower()
        constants = [each.value if isinstance(each, Literal) else None for each in call.arguments]
        if call.function.reads_scope:
            return self._root(name, to_text(constants[0]) if constants else "", node)
        if name == "concat":
            return self._joined(call.arguments, node, into)
        passed = call.arguments[_PASSES.get(name, slice(1 if name in _CONVERTS else 0))]
        arguments = [self.shape_of(each, node, into if each in passed else None) for each in call.arguments]
        for index, argument in enumerate(arguments if name in _ARGUMENTS else ()):
            argument.becomes(_argument(_ARGUMENTS[name][min(index, len(_ARGUMENTS[name]) - 1)]))
        result, first = Shape(), arguments[0] if arguments else Shape()
        if name in _PASSES:
            for argument in arguments[_PASSES[name]]:
                argument.becomes(result)
        elif name in ("int", "float", "bool"):
            first.becomes(result.like("bool" if name == "bool" else "int"), converted=True)
        elif name in _CONVERTS or name == "xml":
            first.becomes(result, converted=True)
        elif name == "json":
            first.parsed = first.parsed or Shape(type="")
            return first.parsed
        elif name == "split" and isinstance(constants[1], str) and first.separator in ("", constants[1]):
            first.separator, first.parts = constants[1], first.parts or Shape()
            return first.parts
        elif name in ("first", "last"):
            return first.item()
        elif name in ("createarray", "array"):
            for argument in arguments:
                argument.goes_into(result)
        elif name == "substring":
            first.least = max(first.least, sum(each for each in constants if isinstance(each, int)))
        elif name == "xpath" and isinstance(constants[1], str):
            first.wishes.append(Wish("equals", _document_with(constants[1]), weight=NEEDED))
        elif name.startswith(("greater", "less")):
            for argument, other in zip(arguments, reversed(call.arguments), strict=True):
                argument.becomes(_comparable_with(other))
        elif name in ("base64tostring", "decodebase64"):
            first.wishes.append(Wish("equals", "e30=", weight=NEEDED))
        return result

    def _root(self, function: str, name: str, node: Node | None) -> Shape:
        if function == "pipeline":
            root = Shape()
            root.fields = {"parameters": self.parameters, "globalparameters": self.owner.global_parameters}
            root.fields["libraryvariables"] = self.owner.library_variables
            return root
        if function == "item":
            around = (*node.containers, node) if node else ()
            loop = next((each for each in reversed(around) if each.kind in ("foreach", "filter")), None)
            shape = self._items[loop] if loop else Shape()
            shape.is_read = True
            return shape
        if function in ("dataset", "linkedservice"):
            return self.parameters
        return {"variables": self.variables, "activity": self.outputs}.get(function, Shape()).field(name)


def _argument(kind: str) -> Shape:
    shape = Shape(type="string", looks="date") if kind == "date" else Shape(type="string" if kind in _FIXED else kind)
    shape.wishes += [Wish("equals", _FIXED[kind], weight=NEEDED - 1)] if kind in _FIXED else []
    return shape


def _comparable_with(other: parser.Node) -> Shape:
    if isinstance(other, Literal):
        return Shape(type="string" if isinstance(other.value, str) else "int")
    name = other.function.name.lower() if isinstance(other, Call) else ""
    if name in ("int", "length", "ticks") or _ARGUMENTS.get(name) == ("int",):
        return Shape(type="int")
    is_time = name == "utcnow" or _ARGUMENTS.get(name, ("",))[0] == "date"
    return _argument("date") if is_time and not isinstance(other, Access) else Shape()


def _document_with(path: str) -> str:
    text = "1"
    for name in reversed(re.findall(r"/([A-Za-z_][\w.-]*)(?![\w(])", path) or ["root"]):
        text = f"<{name}>{text}</{name}>"
    return text
