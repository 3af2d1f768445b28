"""A user's program, run from a folder that has its own `shared`, `activities` and `api`, and a copy of the demo.

It imports all of Headrace, runs a pipeline, and prints what that changed in the process.
"""

import gc
import importlib
import json
import logging
import os
import pkgutil
import signal
import sys

import activities
import api
import shared

LIBRARIES = (
    "deltalake duckdb fastavro httpcore httpx mssql_python paramiko psycopg pyarrow pymongo pymysql "
    "pymysql.converters pyodbc sqlglot urllib3 uvicorn yaml"
)
libraries = [importlib.import_module(name) for name in LIBRARIES.split()]
pyarrow, mssql_python = sys.modules["pyarrow"], sys.modules["mssql_python"]


def settings():
    found = {
        "path": list(sys.path),
        # python-dateutil loads six, whose importer serves only names below `six.`.
        "importers": [each for each in sys.meta_path if type(each).__module__ != "six"],
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), sys.excepthook, sys.stdout, sys.stderr),
        "blocked modules": [name for name, module in sys.modules.items() if module is None],
        "arrow": (pyarrow.cpu_count(), pyarrow.io_thread_count(), pyarrow.default_memory_pool().backend_name),
        "pooling": mssql_python.PoolingManager.is_initialized(),
        "own packages": [sys.modules[name] for name in ("activities", "api", "shared")],
    }
    for name in ("", *LIBRARIES.split(), "uvicorn.access"):
        logger = logging.getLogger(name)
        found[f"logger {name}"] = (logger.level, logger.propagate, list(logger.handlers))
    for library in libraries:
        for name, value in vars(library).items():
            if not name.startswith("_"):
                found[f"{library.__name__}.{name}"] = dict(value) if isinstance(value, dict) else id(value)
    return found


before = settings()

import headrace  # noqa: E402

factory = headrace.Factory("demo/factory", local="demo/local", home="home")
run = factory.run("Medallion")
count = factory.sql("Shop", "SELECT COUNT(*) AS n FROM sales.orders")["n"][0].as_py()
extras = ("oracle", "snowflake", "cosmos", "databricks")
optional = ("blueprints", "function_app", "examples", "pytest_plugin", "pytest_items", *extras)
for module in pkgutil.walk_packages(headrace.__path__, "headrace.", onerror=lambda _: None):
    if not set(optional) & set(module.name.split(".")) and not module.name.endswith(".runs.spans"):
        importlib.import_module(module.name)

after = settings()
changed = [name for name in before if before[name] != after[name]]
owners = [each.OWNER for each in (activities, api, shared)]
print(json.dumps({"status": run.status, "orders": count, "changed": changed, "owners": owners}))
