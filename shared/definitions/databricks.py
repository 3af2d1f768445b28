"""Models of the Azure Databricks Delta Lake connector."""

import re

from shared.definitions.databases.objects import ObjectSink, ObjectSource
from shared.definitions.jobs import DatabricksLogin
from shared.definitions.settings import Settings

_SPARK_DEFAULTS = ("yyyy-MM-dd", "yyyy-MM-dd'T'HH:mm:ss[.SSS][XXX]")
_PART = re.compile(r"'[^']*'|([A-Za-z])\1*|.", re.S)
_SAME = "yyyy yy MMMM MMM MM M dd d HH H hh h mm m ss s"
_DOTNET = {name: name for name in _SAME.split()} | {"S" * digits: "f" * digits for digits in range(1, 8)}
_DOTNET |= {"a": "tt", "E": "ddd", "EEE": "ddd", "EEEE": "dddd", "XXX": "K", "xxx": "zzz", "''": "\\'"}


class Cluster(DatabricksLogin, kw_only=True):
    cluster_id: str = ""


class TextFormats(Settings):
    """Spark's patterns for the dates and times in delimited text."""

    accepted = ("type",)
    date_format: str = ""
    timestamp_format: str = ""


class DeltaLakeSource(ObjectSource):
    export_settings: TextFormats | None = None


class DeltaLakeSink(ObjectSink):
    import_settings: TextFormats | None = None


def dotnet_pattern(spark: str) -> str:
    """Empty for Spark's defaults, which need none. Raises ValueError for a part that .NET lacks."""

    def part(found: re.Match[str]) -> str:
        text = found[0]
        if text in _DOTNET or (text.startswith("'") and len(text) > 1):
            return _DOTNET.get(text, text)
        if found[1] or text in "[]{}#'":
            raise ValueError(f"'{text}' in the pattern {spark} is not supported.")
        return text if text in "-:/ .," else f"\\{text}"

    return "" if spark in _SPARK_DEFAULTS else _PART.sub(part, spark)
