"""What validation finds."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec.structs import replace

from shared.errors import first_few

# An error stops a pipeline from running. A warning may fail a run. A note is about ADF, or for information.
Severity = Literal["error", "warning", "note"]
_MOST_NAMED = 5


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    severity: Severity
    message: str
    file: str = ""
    resource: str = ""  # such as "dataset 'Orders'"
    activity: str = ""
    property: str = ""
    excerpt: str = ""  # the expression at fault, and carets under the token
    rule: str = ""  # the lint rule that found it
    # For an error in a dataset, linked service or data flow: the activities that need it, as `Pipeline/Activity`.
    blocks: tuple[str, ...] = ()

    def render(self) -> str:
        """Where, then what, for people."""
        name = self.resource.partition(" '")[2][:-1]
        resource = "" if f"/{name}." in f"/{self.file}" else self.resource
        places = (self.file, resource, self.activity and f"activity '{self.activity}'", self.property)
        lines = (": ".join(filter(None, places)), self.excerpt, self.message + (self.rule and f" [{self.rule}]"))
        blocks = self.blocks and f"It blocks: {first_few(self.blocks, _MOST_NAMED)}"
        return "\n".join(filter(None, (*lines, blocks or "")))


def merged(problems: Iterable[Problem]) -> list[Problem]:
    """Each once, with all the activities that it blocks."""
    blocks: dict[Problem, dict[str, None]] = {}
    for problem in problems:
        blocks.setdefault(replace(problem, blocks=()), {}).update(dict.fromkeys(problem.blocks))
    return [replace(problem, blocks=tuple(names)) for problem, names in blocks.items()]


class PipelineReport(msgspec.Struct):
    name: str
    runnable: bool
    # Its own, those of the datasets, linked services and data flows that it uses, and one for each unrunnable child.
    problems: list[Problem]


class Report(msgspec.Struct):
    pipelines: list[PipelineReport]
    # Of triggers and of files that no pipeline uses, and what lint found.
    problems: list[Problem] = []

    @property
    def runnable(self) -> bool:
        return all(pipeline.runnable for pipeline in self.pipelines)

    def every_problem(self) -> list[Problem]:
        """Each once, though several pipelines may share it."""
        return merged([*self.problems, *(each for report in self.pipelines for each in report.problems)])
