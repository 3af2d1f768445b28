"""Collects the problems of one resource, and lists the other resources that it needs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from shared.definitions import catalog
from shared.definitions.catalog.entries import Plugin
from shared.definitions.factory import LABELS, REFERENCE_TYPES, Factory, Kind, Resource, references_in
from shared.definitions.inspection import Check
from shared.definitions.loading.files import as_object
from shared.definitions.parameters import TYPES, global_value, typed
from shared.definitions.settings import Finding, Json, Settings, check, literal
from shared.definitions.validation.problems import Problem, Severity
from shared.errors import HeadraceError, UsageError, did_you_mean
from shared.expressions import ExpressionError, Reference, expressions_in, is_expression, lookup, point_at, references

# Each "Did you mean" compares a name with every known one, which is slow in a large factory.
_MAX_HINTS = 20
# Git folders often leave these out, and a run does without them.
_OPTIONAL: tuple[Kind, ...] = ("integrationRuntime", "credential")


class Inspector:
    """Implements `Inspection`. New problems are reported against `activity`, the one being checked."""

    def __init__(self, factory: Factory, resource: Resource, local: bool) -> None:
        self.factory = factory
        self.resource = resource
        self.local = local
        self.owner = f"{LABELS[resource.kind]} '{resource.name}'"
        self.activity = ""
        self.problems: list[Problem] = []
        # The resources that this one refers to, each with the name of the referring activity.
        self.needs: list[tuple[Resource, str]] = []
        self._hints = 0

    def report(self, severity: Severity, path: str, message: str, excerpt: str = "") -> None:
        if path and message[:1].islower():
            message = f"{path.rpartition('.')[2]}: {message}"
        self.problems.append(Problem(severity, message, self.resource.file, self.owner, self.activity, path, excerpt))

    def error(self, path: str, message: str) -> None:
        self.report("error", path, message)

    def warning(self, path: str, message: str) -> None:
        self.report("warning", path, message)

    def note(self, path: str, message: str) -> None:
        self.report("note", path, message)

    def hint(self, name: str, known: Iterable[str]) -> str:
        self._hints += 1
        return did_you_mean(name[:260], known) if self._hints <= _MAX_HINTS else ""

    def settings(self, path: str, model: type[Settings], data: Any) -> None:
        for finding in check(model, data, path):
            self.finding(finding)

    def finding(self, finding: Finding) -> None:
        # Fabric has settings that ADF's schema lacks.
        if finding.warning and not (self.resource.fabric_ids or self.resource.file.endswith("pipeline-content.json")):
            self.warning(finding.path, finding.warning)
        else:
            self.error(finding.path, finding.message)

    def target(self, reference: Any) -> Resource | None:
        kind = REFERENCE_TYPES.get(str(as_object(reference).get("type")).lower())
        name = literal(as_object(reference).get("referenceName"))
        found = self.factory.find(kind, name) if kind and isinstance(name, str) else None
        return None if found is None or found.broken else found

    def run_check(self, entry_check: Check | None, data: Json, since: int = 0) -> None:
        """Runs a catalog entry's own check. `problems[since:]` are those already found in the same data."""
        try:
            if entry_check:
                entry_check(self, data)
        except HeadraceError as error:
            self.error("", str(error))
        except (AttributeError, LookupError, TypeError, ValueError):
            # A check may rely on the shape of its data; where that is wrong, the model has usually said so.
            if all(problem.severity != "error" for problem in self.problems[since:]):
                self.error("", "The definition, or one that it names, does not have the shape that its type needs.")

    def unsupported(self, what: str, kind: Any, table: Callable[[Plugin], Json]) -> None:
        """Reports a type that is not in one of the catalog's tables."""
        if not kind or not isinstance(kind, str):
            self.error("type", f"The {what} needs a type.")
        else:
            # Only a near miss: a loose one would suggest another product.
            hint = self.hint(kind, (name for name, _ in catalog.entries(table) if _is_near(kind, name)))
            if kind.lower() in map(str.lower, catalog.RETIRED):
                hint = ""
            if any(name.lower() == kind.lower() for name, _ in catalog.local_only_entries(table)):
                hint = " It has a stand-in under --local."
            self.error("type", f"The {what} type '{kind}' {catalog.why_unknown(kind)}{hint}")

    def references(self, value: Any) -> None:
        """Checks every reference in JSON, and notes its target as needed."""
        for path, kind, reference in references_in(value):
            if kind in _OPTIONAL or is_expression(reference["referenceName"]):
                continue
            name = str(literal(reference["referenceName"]) or "")
            found = self.factory.find(kind, name)
            if found is None:
                hint = self.hint(name, (known.name for known in self.factory.all(kind)))
                self.error(path, f"There is no {LABELS[kind]} '{name}'.{hint}")
                continue
            self.needs.append((found, self.activity))
            # A flow's datasets get their values from its activity's datasetParameters, which its own check reads.
            is_of_flow = (
                self.resource.kind == "dataflow" or ".dataflowSinks[" in path or "typeProperties.sinks." in path
            )
            if not found.broken and kind in ("dataset", "linkedService") and not is_of_flow:
                self.arguments(f"{path}.parameters", found, reference.get("parameters"))

    def arguments(self, path: str, target: Resource, given: Any) -> None:
        """Compares the values given for a resource's parameters with what it declares."""
        if is_expression(given):
            return
        declared, owner = as_object(target.properties.get("parameters")), f"{LABELS[target.kind]} '{target.name}'"
        for name, value in as_object(given).items():
            if key := lookup(declared, name):
                kind = as_object(declared[key]).get("type", "string")
                self.value("warning", f"{path}.{name}", value, kind, f"Parameter '{key}' of {owner}")
            elif not target.overridden and not target.needs_override:
                hint = self.hint(name, declared)
                self.warning(f"{path}.{name}", f"There is no parameter '{name}' in {owner}, so it is ignored.{hint}")
        for name, declaration in declared.items() if target.kind != "pipeline" else ():
            if "defaultValue" not in as_object(declaration) and lookup(as_object(given), name) is None:
                # With an empty parameter the path leads to another folder, which a run could overwrite or delete.
                severity: Severity = (
                    "error" if target.kind == "dataset" and _requires_parameter(target, name) else "warning"
                )
                self.report(severity, path, f"Parameter '{name}' of {owner} is given no value and has no default.")

    def declarations(self, key: str, severity: Severity) -> Json:
        """The resource's `parameters` or `variables`. `severity` is that of a default of the wrong type."""
        declared = as_object(self.resource.properties.get(key))
        for name, declaration in declared.items():
            kind, default = as_object(declaration).get("type") or "string", as_object(declaration).get("defaultValue")
            if str(kind).lower() not in TYPES:
                self.error(f"{key}.{name}.type", f"There is no type '{kind}'.{self.hint(str(kind), TYPES)}")
            else:
                self.value(severity, f"{key}.{name}.defaultValue", default, kind, f"{key[:-1].title()} '{name}'")
        return declared

    def value(self, severity: Severity, path: str, value: Any, kind: Any, what: str) -> None:
        """Reports a literal that cannot become the declared type."""
        try:
            typed(literal(value), str(kind), what)
        except UsageError as error:
            self.report(severity, path, str(error))

    def uses(self, value: Any, severity: Severity = "error") -> Iterator["Use"]:
        """What the expressions in JSON refer to by name. Reports those that do not parse."""
        for path, text in expressions_in(value):
            try:
                found = references(text)
            except ExpressionError as error:
                self.report(severity, path, error.message, self.excerpt(text, error.start, error.end))
            else:
                yield from (Use(self, path, text, reference, severity) for reference in found)

    def excerpt(self, text: str, start: int, end: int) -> str:
        # A linked service's text may be a connection string with a password in it.
        return "" if self.resource.kind == "linkedService" else point_at(text, start, end)


def _is_near(written: str, known: str) -> bool:
    """Whether they differ by about two letters, or by one in a short name."""
    from difflib import SequenceMatcher

    return SequenceMatcher(None, written[:260].lower(), known.lower()).ratio() >= max(0.75, 1 - 2 / len(known))


def _requires_parameter(dataset: Resource, parameter: str) -> bool:
    with suppress(ExpressionError):
        texts = (text for _, text in expressions_in(dataset.properties.get("typeProperties")))
        return any(
            use.kind == "dataset" and use.name.lower() == parameter.lower() and not use.optional
            for text in texts
            for use in references(text)
        )
    return False


class Use:
    """One place where an expression refers to something."""

    def __init__(self, inspector: Inspector, path: str, text: str, reference: Reference, severity: Severity) -> None:
        self.path = path
        self.kind = reference.kind
        self.name = reference.name
        self._inspector = inspector
        self._text = text
        self._reference = reference
        self._severity = severity

    def report(self, message: str, severity: Severity | None = None) -> None:
        excerpt = self._inspector.excerpt(self._text, self._reference.start, self._reference.end)
        self._inspector.report(severity or self._severity, self.path, message, excerpt)

    def require(self, known: Json, missing: str, advice: str = "", severity: Severity | None = None) -> None:
        """Reports a name that is not among those known, unless it is computed or `?.` guards it."""
        if self.name and not self._reference.optional and lookup(known, self.name) is None:
            self.report(f"{missing} '{self.name}'.{self._inspector.hint(self.name, known) or advice}", severity)

    def require_in_factory(self) -> None:
        """Checks a global parameter or a library variable."""
        factory = self._inspector.factory
        if self.kind == "globalParameter":
            advice = " Declare it in the factory, or give it under globalParameters in --overrides."
            self.require(factory.global_parameters, "The factory has no global parameter", advice)
            for name, entry in factory.global_parameters.items():
                try:
                    if self.name.lower() in ("", name.lower()):
                        global_value(name, entry)
                except UsageError as error:
                    self.report(str(error))
        elif self.kind == "libraryVariable":
            library = factory.library_of(self._inspector.resource)
            if self.name and lookup(library, self.name) is None:
                advice = "Give it under libraryVariables in --overrides."
                self.report(f"The library variable '{self.name}' has no value here. {advice}", "warning")
