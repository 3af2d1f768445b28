"""A data flow's script as a list of steps, and edits to one step that leave the rest of the script as it is."""

import re
from collections.abc import Hashable
from copy import deepcopy
from typing import Any, Literal, NamedTuple

import msgspec

from shared.dataflows import syntax as tree
from shared.dataflows.options import SIGNATURES
from shared.dataflows.parser import Statement, Token, parse_expression, parse_script, tokens
from shared.dataflows.types import FlowError
from shared.definitions.loading.files import as_object, objects_in
from shared.definitions.settings import Json
from shared.editing.lists import Layout, align
from shared.errors import UsageError

Form = Literal["option", "assignment", "declaration", "clause", "expression"]
_SIGNS: dict[str, Form] = {":": "option", "=": "assignment", "as": "declaration"}
_LINKS = {"option": ": ", "assignment": " = ", "declaration": " as "}
_GROUPS = {"source": "sources", "input": "sources", "sink": "sinks", "output": "sinks"}


class Argument(msgspec.Struct, omit_defaults=True):
    """`name: text`, `name = text`, `name as text`, `name(items)`, or only `text`. Names and texts are script."""

    form: Form
    name: str = ""
    text: str = ""
    items: list["Argument"] = []
    # An option's value, if it is a constant. Only `text` is read.
    value: Any = None


class Step(msgspec.Struct):
    name: str
    kind: str
    inputs: list[str] = []
    outputs: list[str] = []
    arguments: list[Argument] = []


class FlowEdit(msgspec.Struct):
    """`step` takes the place of the step `replaces`. Either may be left out, to remove or to add one."""

    step: Step | None = None
    replaces: str = ""
    # Whether the steps that read an added step's first input now read the added step.
    inserts: bool = False
    parameters: list[Argument] | None = None


class _Written(NamedTuple):
    argument: Argument
    start: int
    end: int
    # Where its text or its items start.
    middle: int
    items: list["_Written"]


class _Statement(NamedTuple):
    step: Step
    tokens: list[Token]
    opening: int  # the indices in `tokens` of the parentheses around its arguments
    closing: int
    arguments: list[_Written]

    @property
    def span(self) -> tuple[int, int]:
        return self.tokens[0].start, self.tokens[-1].end


def steps_of(properties: Json) -> tuple[list[Argument], list[Step]]:
    """The parameters and the steps. Raises UsageError if the script does not parse."""
    script = _Script(_text_of(properties))
    return [each.argument for each in script.parameters], [each.step for each in script.statements]


def edited(properties: Json, edit: FlowEdit) -> Json:
    result, step = deepcopy(properties), edit.step
    settings = result["typeProperties"] = as_object(result.get("typeProperties"))
    script = _Script(_text_of(properties), "\t" if settings.get("script") else " " * 5)
    if edit.parameters is not None:
        script = script.with_parameters(edit.parameters)
    if step:
        _require_sound(step, [each.step.name for each in script.statements if each.step.name != edit.replaces])
    if edit.replaces:
        script = script.with_replaced(edit.replaces, step) if step else script.without(edit.replaces)
    elif step:
        script = script.with_added(step, inserts=edit.inserts)
    _update_entries(settings, edit)
    if settings.get("script") and not settings.get("scriptLines"):
        settings["script"] = script.text
    else:
        settings["scriptLines"] = _lines(script.text, settings.get("scriptLines") or [])
    return result


def _text_of(properties: Json) -> str:
    settings = as_object(properties.get("typeProperties"))
    lines = settings.get("scriptLines") or [settings.get("script") or ""]
    if str(properties.get("type")).lower() == "wranglingdataflow":
        raise UsageError("A Power Query flow has no canvas. Edit its JSON.")
    if not (isinstance(lines, list) and all(isinstance(line, str) for line in lines)):
        raise UsageError("typeProperties needs `script` or `scriptLines` as text.")
    if not any(lines) and any(entry.get("script") for entry in objects_in(settings.get("sources"))):
        raise UsageError("This data flow keeps a script in each step, as early ones did. Edit its JSON.")
    return "\n".join(lines)


def _lines(text: str, before: list[str]) -> list[str]:
    """An item of `scriptLines` that held several lines stays one item."""
    for item in before:
        if "\n" in item:
            text = text.replace(item, item.replace("\n", "\0"), 1)
    return [line.replace("\0", "\n") for line in text.split("\n")] if text else []


def _update_entries(settings: Json, edit: FlowEdit) -> None:
    """Each step has an entry beside the script, which holds a source's or sink's dataset."""
    for group in ("sources", "sinks", "transformations") if edit.replaces else ():
        for entry in objects_in(settings.get(group)):
            if entry.get("name") == edit.replaces and edit.step:
                entry["name"] = edit.step.name
            elif entry.get("name") == edit.replaces:
                settings[group].remove(entry)
    if edit.step and not edit.replaces:
        group = _GROUPS.get(edit.step.kind, "transformations")
        settings[group] = [*objects_in(settings.get(group)), {"name": edit.step.name}]


def _require_sound(step: Step, others: list[str]) -> None:
    if step.name in others:
        raise UsageError(f"Another step is named '{step.name}'.")
    if not all(re.fullmatch(r"\w+", name) for name in (step.name, step.kind, *step.outputs)):
        raise UsageError("The name of a step or a stream has only letters and digits.")


def _identity(argument: Argument) -> Hashable:
    return argument.form, argument.name, argument.text, tuple(map(_identity, argument.items))


def _closing(found: list[Token], opening: int) -> int:
    depth = 0
    for index in range(opening, len(found)):
        depth += (found[index].text in ("(", "[")) - (found[index].text in (")", "]"))
        if not depth:
            return index
    raise FlowError("A bracket is left open.")


def _constant(text: str) -> Any:
    computed: list[tree.Node] = []
    value = tree.to_json(
        parse_expression(text), lambda node: node.value if isinstance(node, tree.Literal) else computed.append(node)
    )
    return None if computed else value


class _Script:
    def __init__(self, text: str, tab: str = "\t") -> None:
        self.text, self._tab = text, tab
        statements = parse_script(text)[1]
        self.statements = [self._statement(each) for each in statements]
        head = text[: statements[0].start] if statements else text
        self._block = re.search(r"\bparameters\s*\{(.*)\}", head, re.DOTALL)
        self.parameters = self._split(tokens(text, *self._block.span(1)), ()) if self._block else []

    def _statement(self, statement: Statement) -> _Statement:
        found = tokens(self.text, statement.start, statement.end)
        opening = next(index for index, token in enumerate(found) if token.text == "(")
        closing, signature = _closing(found, opening), SIGNATURES.get(statement.kind)
        clauses = ("partitionBy", *(signature.clauses.split() if signature else ()))
        written = self._split(found[opening + 1 : closing], clauses)
        arguments = [each.argument for each in written]
        step = Step(statement.name, statement.kind, statement.inputs, statement.outputs, arguments)
        return _Statement(step, found, opening, closing, written)

    def _split(self, found: list[Token], clauses: tuple[str, ...]) -> list[_Written]:
        arguments, first, sign, index = [], 0, None, 0
        while index <= len(found):
            text = found[index].text if index < len(found) else ","
            if text == "," and index > first:
                arguments.append(self._argument(found[first:index], sign, clauses))
                first, sign = index + 1, None
            elif text in ("(", "["):
                index = _closing(found, index)
            elif text in _SIGNS and sign is None and index > first and (text == "=" or index == first + 1):
                is_local = text == ":" and found[first].kind == "sign"  # as in `-:total`
                sign = None if is_local else index - first
            index += 1
        return arguments

    def _argument(self, found: list[Token], sign: int | None, clauses: tuple[str, ...]) -> _Written:
        start, end = found[0].start, found[-1].end
        if sign and sign + 1 < len(found):
            form, middle = _SIGNS[found[sign].text], found[sign + 1].start
            text = self.text[middle:end]
            value = _constant(text) if form == "option" else None
            return _Written(
                Argument(form, self.text[start : found[sign - 1].end], text, [], value), start, end, middle, []
            )
        if found[0].text in clauses and found[1:] and found[1].text == "(" and _closing(found, 1) == len(found) - 1:
            items = self._split(found[2:-1], ())
            clause = Argument("clause", found[0].text, "", [each.argument for each in items])
            return _Written(clause, start, end, found[1].end, items)
        return _Written(Argument("expression", "", self.text[start:end]), start, end, start, [])

    def _find(self, name: str) -> _Statement:
        found = next((each for each in self.statements if each.step.name == name), None)
        if found is None:
            raise UsageError(f"The data flow has no step '{name}'.")
        return found

    def _with(self, *edits: tuple[int, int, str]) -> "_Script":
        text = self.text
        for start, end, new in sorted(edits, reverse=True):
            text = text[:start] + new + text[end:]
        return _Script(text, self._tab)

    def _list(self, old: list[_Written], inside: tuple[int, int], new: list[Argument], depth: int) -> str:
        usual = "\n" + self._tab * depth
        if not (old and new):
            return f",{usual}".join(self._fresh(each, depth) for each in new)
        before = [each.argument for each in old]
        matches = align(before, new, _identity, lambda each: (each.form, each.name))
        items = [
            (at, self._fresh(each, depth) if at is None else self._changed(old[at], each, depth))
            for at, each in zip(matches, new, strict=True)
        ]
        return Layout(self.text, inside, [(each.start, each.end) for each in old], usual).joined(items)

    def _changed(self, old: _Written, new: Argument, depth: int) -> str:
        if _identity(old.argument) == _identity(new):
            return self.text[old.start : old.end]
        if (old.argument.form, old.argument.name) != (new.form, new.name):
            return self._fresh(new, depth)
        head = self.text[old.start : old.middle]
        if new.form == "clause":
            return f"{head}{self._list(old.items, (old.middle, old.end - 1), new.items, depth + 1)})"
        self._fresh(new, depth)
        return head + new.text

    def _fresh(self, argument: Argument, depth: int) -> str:
        """Raises UsageError unless it is one argument, so that what is typed in one field cannot reach another."""
        if argument.form == "clause":
            return f"{argument.name}({self._list([], (0, 0), argument.items, depth + 1)})"
        if argument.form != "declaration":
            parse_expression(re.sub(r"^\w+\s*:=", "", argument.text))  # a local, `name := value`, is one text
        if argument.form != "expression":
            parse_expression(argument.name)
        text = argument.name + _LINKS.get(argument.form, "") + argument.text
        if len(self._split_text(text)) != 1:
            raise UsageError("Give one name and one type.")
        return text

    def _split_text(self, text: str) -> list[_Written]:
        scratch = _Script("")
        scratch.text = text
        return scratch._split(tokens(text, 0, len(text)), ())

    def with_parameters(self, parameters: list[Argument]) -> "_Script":
        if self._block and self.parameters and parameters:
            inside = self._block.span(1)
            return self._with((*inside, self._list(self.parameters, inside, parameters, 1)))
        block = f"parameters{{\n{self._tab}{self._list([], (0, 0), parameters, 1)}\n}}\n" if parameters else ""
        start, end = self._block.span() if self._block else (0, 0)
        return self._with((start, end + (bool(end) and self.text[end : end + 1] == "\n"), block))

    def with_replaced(self, name: str, step: Step) -> "_Script":
        old = self._find(name)
        inside = old.tokens[old.opening].end, old.tokens[old.closing].start
        edits = [(*inside, self._list(old.arguments, inside, step.arguments, 1))]
        if (step.inputs, step.kind) != (old.step.inputs, old.step.kind):
            edits.append((old.span[0], old.tokens[old.opening].start, _head(step)))
        if (step.name, step.outputs) != (name, old.step.outputs):
            edits.append((old.tokens[old.closing + 2].start, old.span[1], _tail(step)))
        script = self._with(*edits)
        if len(step.outputs) == len(old.step.outputs):
            pairs = zip(old.step.outputs, step.outputs, strict=True)
            script = script._rewired(
                {f"{name}@{was}": f"{name}@{now}" for was, now in pairs if was not in step.outputs}
            )
        return script._renamed(name, step.name)

    def with_added(self, step: Step, *, inserts: bool) -> "_Script":
        stream = step.name + (f"@{step.outputs[0]}" if step.outputs else "")
        script = self._rewired({step.inputs[0]: stream}) if inserts and step.inputs else self
        text = f"{_head(step)}({self._list([], (0, 0), step.arguments, 1)}) ~> {_tail(step)}"
        # As ADF orders them: sources, transformations, sinks.
        ranks = [_rank(each.step) for each in script.statements]
        later = next((each for each, rank in zip(script.statements, ranks, strict=True) if rank > _rank(step)), None)
        if later:
            return script._with((later.span[0], later.span[0], f"{text}\n"))
        end = len(script.text.rstrip())
        return script._with((end, end, "\n" * bool(end) + text))

    def without(self, name: str) -> "_Script":
        """What read the step reads its first input instead."""
        old = self._find(name)
        (start, end), source = old.span, next(iter(old.step.inputs), "")
        if line_end := re.compile(r"[ \t]*\r?\n").match(self.text, end):
            end = line_end.end()
        else:
            start = len(self.text[:start].rstrip())
        streams = (name, *(f"{name}@{output}" for output in old.step.outputs))
        return self._with((start, end, ""))._rewired(dict.fromkeys(streams, source))

    def _rewired(self, streams: dict[str, str]) -> "_Script":
        edits = []
        for each in self.statements:
            inputs = list(filter(None, (streams.get(stream, stream) for stream in each.step.inputs)))
            if inputs != each.step.inputs:
                edits.append((each.span[0], each.tokens[each.opening].start, _head(Step("", each.step.kind, inputs))))
        return self._with(*edits) if edits else self

    def _renamed(self, old: str, new: str) -> "_Script":
        """In the inputs of other steps, in `stream@column` and in `sink#lookup()`."""
        edits = []
        for each in self.statements if old != new else ():
            for index, token in enumerate(each.tokens[: each.closing]):
                is_stream = index < each.opening - 1 or each.tokens[index + 1].text[:1] in ("@", "#")
                if (
                    token.text in (old, f"{{{old}}}")
                    and is_stream
                    and not (index and each.tokens[index - 1].text == "@")
                ):
                    edits.append((token.start, token.end, new))
        return self._with(*edits) if edits else self


def _rank(step: Step) -> int:
    return {"sources": 0, "sinks": 2}.get(_GROUPS.get(step.kind, ""), 1)


def _head(step: Step) -> str:
    names = (re.sub(r"[^@]*[^\w@][^@]*", lambda found: f"{{{found[0]}}}", each) for each in step.inputs)
    return f"{', '.join(names)} {step.kind}".lstrip()


def _tail(step: Step) -> str:
    return step.name + (f"@({', '.join(step.outputs)})" if step.outputs else "")
