"""Models of a pipeline and of what all its activities have in common."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, Literal

from msgspec import field

from shared.definitions.settings import Json, Settings

Condition = Literal["Succeeded", "Failed", "Completed", "Skipped"]
BODY_KEYS = ("activities", "ifTrueActivities", "ifFalseActivities", "defaultActivities")
LOOPS = ("foreach", "until")
CONTAINERS = (*LOOPS, "ifcondition", "switch")
# As in ADF, these ignore a policy's retry and timeout. Only secureInput and secureOutput apply.
UNRETRIED = (*CONTAINERS, "setvariable", "appendvariable", "filter", "wait", "fail")


class Reference(Settings):
    accepted = ("type", "name")
    reference_name: str
    parameters: Json = {}
    # The linked service type to assume under --local when a computed name is not in the factory.
    stand_in: str = ""


class Declaration(Settings):
    """A parameter or a variable."""

    accepted = ("description", "identity", "metadata")
    type: str = "String"
    default_value: Any = None


class Dependency(Settings):
    activity: str
    dependency_conditions: list[Condition] = field(default_factory=lambda: ["Succeeded"])


class Policy(Settings):
    timeout: timedelta | None = None
    retry: int = 0
    retry_interval_in_seconds: float = 30
    secure_input: bool = False
    secure_output: bool = False


class Activity(Settings):
    """Fields typed `Json` may hold expressions, and get their own model once evaluated."""

    accepted = ("description",)
    name: str
    type: str
    depends_on: list[Dependency] = []
    state: Literal["Active", "Inactive"] = "Active"
    on_inactive_mark_as: Literal["Succeeded", "Failed", "Skipped"] = "Succeeded"
    policy: Json = {}
    user_properties: list[Json] = []
    type_properties: Json = {}
    inputs: list[Json] = []
    outputs: list[Json] = []
    linked_service_name: Json | None = None


class Pipeline(Settings):
    accepted = ("description", "folder", "lastPublishTime", "policy", "runDimensions")
    activities: list[Json] = []
    parameters: dict[str, Declaration] = {}
    variables: dict[str, Declaration] = {}
    concurrency: int | None = None
    annotations: list[Any] = []


def bodies_of(activity: Json) -> Iterator[tuple[str, list[Any]]]:
    """The activity lists inside a container, each with its path below `typeProperties`."""
    properties = activity.get("typeProperties")
    if str(activity.get("type")).lower() not in CONTAINERS or not isinstance(properties, dict):
        return
    for key in BODY_KEYS:
        if isinstance(properties.get(key), list):
            yield key, properties[key]
    cases = properties.get("cases")
    for index, case in enumerate(cases if isinstance(cases, list) else []):
        if isinstance(case, dict) and isinstance(case.get("activities"), list):
            yield f"cases[{index}].activities", case["activities"]
