"""Tries the Airflow hook with Airflow's own Azure provider, outside the suite: uv run python -m tests.operating.airflow

uv installs the provider in an environment of its own. It exits with 1 unless every task and run ends as it should.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.control.steps import TEXT, fails, wait
from tests.deployments import served
from tests.harness import Lab, cli

HERE = Path(__file__).parent
IN_AIRFLOW = ["uv", "run", "--no-project", "--isolated", "--with", "apache-airflow-providers-microsoft-azure"]
WANTED = [
    ("Bad", "Failed", {}, "operator"),
    ("Good", "Succeeded", {"day": "2024-01-31"}, "operator"),
    ("Good", "Succeeded", {"day": "none"}, "operator"),
    ("Long", "Cancelled", {}, "operator"),
]


def settings(lab, url):
    def connection(role):
        key = cli("keys", "add", role, "--role", role, "--json", "--home", lab.home).json["key"]
        return json.dumps({"conn_type": "azure_data_factory", "host": url, "password": key})

    return {
        "AIRFLOW_CONN_HEADRACE": connection("operator"),
        "AIRFLOW_CONN_VIEWER": connection("viewer"),
        "AIRFLOW_HOME": str(lab.folder / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(HERE),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__CORE__PLUGINS_FOLDER": str(HERE.parents[2] / "infra/airflow"),
        "PYTHONPATH": str(HERE.parents[2] / "infra/airflow"),
        "SCARF_ANALYTICS": "false",
        # A call that missed the hook would then fail, without asking a metadata address or a sign-in service.
        "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
        "AZURE_AUTHORITY_HOST": "https://127.0.0.1:9",
    }


def main():
    with TemporaryDirectory() as folder:
        lab = Lab(Path(folder))
        lab.pipeline("Good", [wait("pause", 2)], parameters={"day": TEXT | {"defaultValue": "none"}})
        lab.pipeline("Bad", [fails("refuse")])
        lab.pipeline("Long", [wait("pause", 600)])
        with served(lab, lab.factory) as deployment:
            environment = os.environ | settings(lab, deployment.url)
            for command in (["airflow", "db", "migrate"], ["python", HERE / "dags.py"]):
                subprocess.run([*IN_AIRFLOW, *command], cwd=folder, env=environment, check=True)
        runs = [(run["pipelineName"], run["status"], run["parameters"], run["startedBy"]) for run in lab.runs()]
    if sorted(runs, key=repr) != WANTED:
        return f"The runs were {runs}, and not {WANTED}."
    print("ok: a run that succeeds, one that fails, a sensor, a kill that cancels, and a viewer's key that is refused")
    return 0


if __name__ == "__main__":
    sys.exit(main())
