"""Evaluates references to datasets and linked services against one run's definitions."""

import builtins
import os
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import msgspec

from shared.credentials import MASK, holds_mask, without_credentials
from shared.definitions import catalog
from shared.definitions.catalog.entries import Connector, DatabaseConnector, DatasetType
from shared.definitions.factory import LABELS, Factory, Kind, Resource
from shared.definitions.parameters import bind, global_values, is_secure
from shared.definitions.pipeline import Declaration, Reference
from shared.definitions.settings import Json, S, Settings, at, is_secret, read
from shared.errors import ActivityError, CannotRunHere, UsageError
from shared.expressions import ExpressionError, Scope, SecureReads, lookup, resolve
from shared.expressions.evaluator import evaluate as evaluate_text
from shared.expressions.gaps import mark_blank, marked_or_real, resolve_marked, unmarked
from shared.expressions.properties import Evaluator
from shared.runs.masking import made_from, masked


class Service(NamedTuple):
    """A linked service with its parameters applied."""

    name: str
    type: str
    entry: Connector
    properties: Json  # typeProperties; secrets are still references
    runtime: str  # the integration runtime that `connectVia` names
    # The folder of stand-ins under --local, unless overrides name this service. `properties` is then not to be used.
    local: Path | None
    resolver: "Resolver"

    @property
    def own_writer(self) -> Callable[..., int] | None:
        """The connector's `apply_changes`, unless a stand-in's tables take the rows."""
        return self.entry.apply_changes if isinstance(self.entry, DatabaseConnector) and not self.local else None

    def is_real(self, model: builtins.type) -> bool:
        """Whether it has this kind of properties and is contacted: not a stand-in, nor overridden to another type."""
        return issubclass(self.entry.model, model) and not self.local

    def settings(self, model: builtins.type[S]) -> S:
        """The typed properties, with their secrets fetched."""
        if self.local and self.entry.plugin:
            raise CannotRunHere(
                f"Linked service '{self.name}' ({self.type}) is not contacted under --local. To use the real service, "
                "name it in --overrides. Or mock the activity with --mocks or in a test."
            )
        try:
            if holds_mask(self.properties):
                raise UsageError(f"It holds {MASK}, the mask of a secret. Give the real one in --overrides.")
            return read(model, self.resolver.reveal(self.properties), "typeProperties")
        except UsageError as error:
            raise ActivityError(f"Linked service '{self.name}': {error}") from None


class Dataset(NamedTuple):
    """A dataset with its parameters applied."""

    name: str
    type: str
    entry: DatasetType
    properties: Json  # typeProperties
    schema: Any  # `schema`, or the legacy `structure`, as written
    service: Service

    def settings(self, model: builtins.type[S]) -> S:
        try:
            return read(model, self.service.resolver.reveal(self.properties), "typeProperties")
        except UsageError as error:
            raise ActivityError(f"Dataset '{self.name}': {error}") from None


class _Parameterised(Settings):
    parameters: dict[str, Declaration] = {}


class _ResourceScope(Scope):
    def __init__(self, resolver: "Resolver", parameters: Mapping[str, Any], reads: SecureReads | None = None) -> None:
        self.reads = reads
        self._resolver = resolver
        self._parameters = parameters
        self._random: Random | None = None

    def dataset(self) -> Mapping[str, Any]:
        return self._parameters

    def linked_service(self) -> Mapping[str, Any]:
        return self._parameters

    def pipeline(self) -> Json:
        factory = self._resolver.factory
        return {
            **self._resolver.system,
            "globalParameters": global_values(factory.global_parameters),
            "libraryVariables": factory.library_variables,
        }

    def now(self) -> datetime:
        return self._resolver.now

    def random(self) -> Random:
        self._random = self._random or Random(self._resolver.seed)
        return self._random


class Resolver:
    """`now` and `seed` fix `utcNow()`, `guid()` and `rand()`, so a repeated task resolves to the same paths."""

    def __init__(
        self,
        factory: Factory,
        local: Path | None,
        now: datetime,
        seed: str = "",
        system: Json | None = None,
        secret_variables: Mapping[str, str] | None = None,
        evaluator: Evaluator = evaluate_text,
    ) -> None:
        self.factory = factory
        self.local = local
        self.now = now
        self.seed = seed
        self.system = system or {}
        self._evaluator = evaluator
        self._secret_variables = os.environ if secret_variables is None else secret_variables
        # The secrets to mask in errors and outputs. Add any token or password that you derive.
        self.secrets: set[str] = set()
        # The definitions in use, and their arguments. Apart from credentials, their words need no masking in errors.
        self.public: list[Any] = []
        # Data from the run, such as a Lookup's row, that only looks like a secret reference. It is never resolved.
        self.lookalikes: list[Json] = []
        # Set for a preview: a database source then refuses to write, whatever its query says.
        self.is_read_only = False
        # One call asks for each several times: to take its turn, to work, and for its record.
        self._datasets: dict[tuple[bool, str], Dataset] = {}

    def dataset(self, reference: Reference | Json, *, marked: bool = False) -> Dataset:
        """With `marked`, the reference and the result show where empty values left gaps. Open no such dataset."""
        key = marked, repr(reference)
        if key not in self._datasets:
            self._datasets[key] = self._dataset(reference, marked)
        return self._datasets[key]

    def _dataset(self, reference: Reference | Json, marked: bool) -> Dataset:
        resource, evaluate = self._bind("dataset", reference, marked)
        return self.inline_dataset(
            resource.name,
            resource.type,
            evaluate("typeProperties") or {},
            self.service(evaluate("linkedServiceName") or {}, marked=marked),
            evaluate("structure") or evaluate("schema"),
        )

    def inline_dataset(self, name: str, kind: str, properties: Json, service: Service, schema: Any = None) -> Dataset:
        entry = catalog.dataset_type(kind)
        if entry is None:
            raise CannotRunHere(f"Dataset '{name}' has the type '{kind}', which {catalog.why_unknown(kind)}")
        return Dataset(name, kind, entry, properties, schema, service)

    def service(self, reference: Reference | Json, *, marked: bool = False) -> Service:
        resource, evaluate = self._bind("linkedService", reference, marked)
        entry = catalog.connector(resource.type)
        if entry is None:
            why = catalog.why_unknown(resource.type)
            raise CannotRunHere(f"Linked service '{resource.name}' has the type '{resource.type}', which {why}")
        local = None if resource.overridden else self.local
        if resource.needs_override and not local:
            raise CannotRunHere(f"Linked service '{resource.name}': {resource.needs_override}")
        runtime = str((evaluate("connectVia") or {}).get("referenceName", ""))
        properties = {} if local and entry.plugin else evaluate("typeProperties") or {}
        without_credentials(properties, self.secrets)
        return Service(resource.name, resource.type, entry, properties, runtime, local, self)

    def definition(self, kind: Kind, reference: Reference | Json) -> Json:
        """A resource of any type, evaluated, as ADF passes one to a service. Secrets are still references."""
        resource, evaluate = self._bind(kind, reference)
        return {
            "name": resource.name,
            "properties": {key: evaluate(key) for key in resource.properties if key != "parameters"},
        }

    def reveal(self, value: Any) -> Any:
        """A copy of JSON in which every SecureString and Key Vault reference is its text."""
        if not isinstance(value, dict):
            return [self.reveal(item) for item in value] if isinstance(value, list) else value
        if is_secret(value) and value not in self.lookalikes:
            secret = self._secret(value)
            self.secrets.add(secret)
            return secret
        return {key: self.reveal(item) for key, item in value.items()}

    def supplied_secret(self, name: str) -> str | None:
        """The value that a variable gives a Key Vault secret, which is used before the vault."""
        return self._secret_variables.get(secret_variable(name))

    def _secret(self, value: Json) -> str:
        if value["type"] == "SecureString":
            if value.get("value") == MASK:
                raise ActivityError(f"A SecureString is {MASK}, the mask of a secret. Give the real value.")
            return str(value.get("value") or "")
        name = str(value.get("secretName", ""))
        self.secrets.discard(name)  # a parameter called `password` may hold only this name, which errors must show
        supplied = self.supplied_secret(name)
        if supplied is not None:
            return supplied
        vault = self.service(value.get("store") or {})
        if vault.local:
            raise CannotRunHere(f"The Key Vault secret '{name}' has no stand-in. Set {secret_variable(name)}.")
        from shared.connections.keyvault import Vault  # loads the HTTP client

        return Vault(vault).secret(name, value.get("secretVersion") or None)

    def _bind(
        self, kind: Kind, reference: Reference | Json, marked: bool = False
    ) -> tuple[Resource, Callable[[str], Any]]:
        """Applies a reference's parameters. Returns the resource, and a function that evaluates one property."""
        if not isinstance(reference, Reference):
            reference = read(Reference, reference, f"{kind} reference")
        name = reference.reference_name
        if self.local and reference.stand_in and not self.factory.find(kind, name):
            resource = Resource(kind, name, {"type": reference.stand_in})
        else:
            resource = self.factory.get(kind, name)
        owner = f"{LABELS[kind]} '{resource.name}'"
        written = resource.properties.get("parameters")
        declared = read(_Parameterised, {"parameters": written}).parameters if written else {}
        # Unlike a pipeline's, these defaults may be expressions.
        plain = _ResourceScope(self, {})
        defaults = {
            key: msgspec.structs.replace(entry, default_value=resolve(entry.default_value, plain))
            for key, entry in declared.items()
            if lookup(reference.parameters, key) is None
        }
        given = reference.parameters
        parameters = bind(declared | defaults, unmarked(given) if marked else given, owner)
        if marked:
            # One that has neither a value nor a default is a gap too.
            marks = {key: marked_or_real(at(given, key), real) for key, real in parameters.items()}
            marks |= {key: mark_blank(None) for key in defaults if parameters[key] is None}
            return resource, lambda key: resolve_marked(resource.properties.get(key), _ResourceScope(self, marks))
        self.secrets.update(parameters[key] for key in declared if is_secure(declared[key]) and parameters[key])
        if parameters:
            without_credentials(parameters, self.secrets)
        # A parameter of any type is secure if it was given a secret.
        reads, shown = SecureReads(), masked(parameters, self.secrets) if parameters else {}
        scope = _ResourceScope(
            self, reads.watch(parameters, [key for key in shown if shown[key] != parameters[key]]), reads
        )
        self.public += [resource.name, resource.properties.get("typeProperties"), shown]

        def track_secrets(compute: Callable[[], Any]) -> Any:
            result = reads.during(compute)
            self.secrets.update(made_from(reads.values, result) if reads.values else ())
            return result

        def evaluate(key: str) -> Any:
            if key not in resource.properties:
                return None
            try:
                return resolve(resource.properties[key], scope, track_secrets, evaluator=self._evaluator)
            except ExpressionError as error:
                raise ActivityError(f"In {owner}, {key}.{error.path}: {error}", "InvalidTemplate") from None

        return resource, evaluate


def secret_variable(name: str) -> str:
    return "HEADRACE_SECRET_" + name.upper().replace("-", "_")
