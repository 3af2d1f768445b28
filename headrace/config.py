"""`headrace.toml`: settings for the commands that are run in its folder."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from shared.errors import UsageError, did_you_mean, unreadable_file

FILE_NAME = "headrace.toml"
_MAX_BYTES = 2**20
PATHS = ("factory", "local", "overrides", "home", "tls_cert", "tls_key")
# Each stands for the variable HEADRACE_<NAME>. Keys and secrets are left out, since the file is meant for Git.
OTHERS = (
    "url",
    "retention_days",
    "remote_runtimes",
    "memory",
    "dataflow_memory",
    "public_url",
    "stop_seconds",
    "stuck_seconds",
    "log_format",
)
# Each reaches its variable as JSON.
TABLES = ("triggers", "alerts")


class Config(NamedTuple):
    file: Path | None = None
    factory: Path | None = None
    variables: dict[str, str] = {}  # by environment variable


def read_config(named: str | os.PathLike[str] | None = None) -> Config:
    """By default `./headrace.toml`, which need not exist. Its paths start from its own folder."""
    file = Path(FILE_NAME if named is None else named)
    if named is None and not file.exists():
        return Config()
    import tomllib

    try:
        if file.stat().st_size > _MAX_BYTES:
            raise UsageError(f"{file}: is larger than the limit of 1 MB.")
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise unreadable_file(file, error) from None
    except UnicodeError:
        raise UsageError(f"{file}: is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{file}: not valid TOML: {error}. In a path, write / for \\.") from None
    values = {}
    for key, value in settings.items():
        if key not in (known := (*PATHS, *OTHERS, *TABLES)):
            raise UsageError(f"{file}: there is no setting '{key}'.{did_you_mean(key, known)}")
        if key in TABLES:
            values[key] = _checked_table(file, key, value)
            continue
        if type(value) not in ((str,) if key in PATHS else (str, int)) or not str(value).isprintable() or value == "":
            wanted = "text that is not empty. In a path, write / for \\" if key in PATHS else "text or a whole number"
            raise UsageError(f"{file}: '{key}' must be {wanted}.")
        values[key] = os.path.normpath(file.parent / os.path.expanduser(value)) if key in PATHS else str(value)
    if named is None and "url" in values and os.environ.get("HEADRACE_KEY") and not os.environ.get("HEADRACE_URL"):
        # A file that came with a clone must not decide who gets the key.
        raise UsageError(
            f"{file} names a server, which would be sent HEADRACE_KEY. To allow that, add --config {file}."
        )
    factory = values.pop("factory", None)
    return Config(
        file, Path(factory) if factory else None, {f"HEADRACE_{key.upper()}": value for key, value in values.items()}
    )


def _checked_table(file: Path, key: str, value: object) -> str:
    from monitor.alerts.rules import read_rules
    from triggers.chosen_states import read_states

    text = json.dumps(value, default=str)  # a time of day needs no quotes in TOML
    (read_rules if key == "alerts" else read_states)(text, str(file))
    return text
