"""The wheel and the zip, away from the checkout."""

import json
import os
import shutil
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.deployment.tools import APP, ROOT, python, run, uv
from tests.harness import cli

pytestmark = pytest.mark.timeout(900)  # with an empty cache, uv downloads everything
EXPORT = "export --frozen --no-dev --no-hashes --no-emit-project --no-annotate -o requirements.txt"
STRAYS = (
    "shared/__pycache__/stale.pyc",
    "examples/medallion/.headrace/encryption.key",
    "examples/medallion/local/Shop.duckdb",
    "examples/medallion/local/Lake/bronze/rows.parquet",
)


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The work tree as a repository of its own, with files lying about that Git ignores."""
    folder = tmp_path_factory.mktemp("clone")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout.split("\0")
    for name in (*listed, *STRAYS):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if name in STRAYS:
            (folder / name).write_text("stray")
        elif (ROOT / name).is_file():
            shutil.copy(ROOT / name, folder / name)
    author = ("-c", "user.name=tests", "-c", "user.email=tests@example.invalid", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Everything"]):
        run("git", *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--wheel", "--python", sys.executable, "-o", folder, clone)
    return next(folder.glob("*.whl"))


def environment(folder, interpreter, *requirements):
    """The programs of a new virtual environment."""
    uv("venv", "--python", interpreter, folder / "venv", cwd=folder)
    uv("pip", "install", "--python", folder / "venv", *requirements, cwd=folder)
    return folder / "venv" / "bin"


def test_requirements_match_the_lock(tmp_path):
    for name in ("pyproject.toml", "uv.lock"):
        shutil.copy(ROOT / name, tmp_path)
    uv(*EXPORT.split(), "--python", sys.executable, cwd=tmp_path)

    wanted, kept = (
        [line for line in (folder / "requirements.txt").read_text().splitlines() if not line.startswith("#")]
        for folder in (tmp_path, ROOT)
    )
    assert kept == wanted, f"Run: uv {EXPORT}"


def test_the_wheel_has_one_top_level_name_and_no_strays(wheel):
    names = zipfile.ZipFile(wheel).namelist()

    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"headrace"}
    carried = {name.split("/")[2] for name in names if name.startswith("headrace/_app/")}
    assert carried == {*APP, "host.json", "requirements.txt", "examples", "__init__.py"}
    assert not [name for name in names if name.endswith(STRAYS)]


@pytest.mark.parametrize(
    ("source", "release"), [("wheel", "3.11"), ("wheel", "3.13"), ("git", "3.11"), ("git", "3.13")]
)
def test_an_installed_headrace_runs_the_demo_and_packages_the_app(source, release, wheel, clone, tmp_path):
    requirement = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    programs = environment(tmp_path, python(release), requirement, "-c", clone / "requirements.txt")

    assert run(programs / "python", "--version").stdout.startswith(f"Python {release}.")
    assert json.loads(run(programs / "headrace", "demo", "--json", cwd=tmp_path).stdout)["status"] == "Succeeded"
    run(programs / "headrace", "package", cwd=tmp_path)
    packaged = set(zipfile.ZipFile(tmp_path / "headrace.zip").namelist())
    assert packaged == set(run("git", "ls-files", *APP, "host.json", "requirements.txt", cwd=clone).stdout.splitlines())
    assert cli("package", tmp_path / "checkout.zip").code == 0
    assert (tmp_path / "headrace.zip").read_bytes() == (tmp_path / "checkout.zip").read_bytes()


@pytest.fixture(scope="module")
def installed(wheel, clone, tmp_path_factory):
    return environment(tmp_path_factory.mktemp("installed"), sys.executable, wheel, "-c", clone / "requirements.txt")


def test_the_library_works_beside_packages_of_the_same_names_and_changes_nothing(installed, tmp_path):
    for name in ("activities", "api", "shared"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "__init__.py").write_text("OWNER = 'user'")
    run(installed / "headrace", "demo", "demo", cwd=tmp_path)
    program = shutil.copy(Path(__file__).with_name("beside_a_program.py"), tmp_path)

    done = run(installed / "python", program, cwd=tmp_path)

    assert json.loads(done.stdout) == {"status": "Succeeded", "orders": 8, "changed": [], "owners": ["user"] * 3}
    assert done.stderr == ""


def test_pytest_finds_the_plug_in_of_the_wheel(installed, tmp_path):
    uv("pip", "install", "--python", installed / "python", f"pytest=={version('pytest')}", cwd=tmp_path)
    shutil.copytree(ROOT / "examples/hour-mask", tmp_path, dirs_exist_ok=True)
    (tmp_path / "pytest.ini").write_text("[pytest]\nheadrace_factory = factory\n")
    (tmp_path / "test_it.py").write_text("def test_it(headrace_factory):\n    assert headrace_factory.runs() == []\n")

    lines = run(installed / "pytest", "-v", cwd=tmp_path).stdout.splitlines()

    assert {line.split("/")[0].split("::")[0] for line in lines if "PASSED" in line} == {"factory", "test_it.py"}


def test_mypy_sees_the_types_of_the_wheel(installed, tmp_path):
    (tmp_path / "use.py").write_text(
        "import headrace\n"
        "run = headrace.Factory('.').run('Load')\n"
        "reveal_type((run.status, run.warnings[0].message, run.activity('Copy').duration_in_ms))\n"
    )

    done = run(
        sys.executable, "-m", "mypy", "--strict", "--python-executable", installed / "python", "use.py", cwd=tmp_path
    )

    assert "tuple[str, str, int | None]" in done.stdout.replace("builtins.", "")


def test_an_editable_install_holds_no_copy_of_the_app(clone, tmp_path):
    programs = environment(tmp_path, sys.executable, "--no-deps", "--editable", clone)

    found = run(programs / "python", "-c", "import shared; print(shared.__file__)", cwd=tmp_path).stdout
    assert Path(found.strip()) == clone / "shared" / "__init__.py"
    assert not list(tmp_path.glob("venv/lib/*/site-packages/headrace"))


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The zip and its requirements, with the worker that Azure supplies."""
    folder = tmp_path_factory.mktemp("packaged")
    assert cli("package", folder / "app.zip").code == 0
    shutil.unpack_archive(folder / "app.zip", folder / "app")
    worker = f"azure-functions-runtime=={version('azure-functions-runtime')}"
    # A remote build has no compiler to count on.
    programs = environment(folder, sys.executable, "--only-binary", ":all:", "-r", "app/requirements.txt", worker)
    return folder / "app", programs / "python"


def test_the_real_worker_indexes_the_zip(unpacked):
    app, interpreter = unpacked
    index = (interpreter, "-I", ROOT / "tests" / "hosts" / "index_app.py", app)

    triggers = json.loads(run(*index, cwd=app, env=os.environ | {"HEADRACE_INBOX": "inbox"}).stdout)

    # The template and host.json name these.
    wanted = {"event_grid": "eventGridTrigger", "inbox": "blobTrigger", "timer_tick": "timerTrigger"}
    levels = json.loads((app / "host.json").read_text())["logging"]["logLevel"]
    wanted |= {name.split(".")[1]: "activityTrigger" for name in levels if name.startswith("Function.")}
    assert wanted.items() <= triggers.items()


def test_importing_the_app_loads_no_driver_or_engine(unpacked):
    """So a missing system library cannot stop the app from starting, and starting stays quick."""
    app, interpreter = unpacked

    loaded = run(interpreter, "-c", "import sys, function_app; print(*sys.modules)", cwd=app).stdout.split()

    assert not {"pyodbc", "mssql_python", "psycopg", "duckdb", "deltalake", "pyarrow", "headrace"} & set(loaded)


@pytest.mark.skipif(sys.platform != "linux", reason="Azure runs the app on Linux")
def test_the_sql_server_driver_comes_with_the_requirements(unpacked):
    app, interpreter = unpacked
    # With no server named, it loads the driver and connects to nothing.
    connect = """
import contextlib, mssql_python
with contextlib.suppress(mssql_python.Error):
    mssql_python.connect("Database=none")
print(open("/proc/self/maps").read())
"""

    mapped = {line.split()[-1] for line in run(interpreter, "-c", connect).stdout.splitlines() if "odbc" in line}

    assert any("libmsodbcsql" in path for path in mapped)
    assert all(Path(path).is_relative_to(app.parent) for path in mapped), mapped


def test_the_zip_is_reproducible_and_takes_further_requirements(tmp_path):
    for name in ("a.zip", "new/b.zip"):
        assert cli("package", tmp_path / name, "--require", "oracledb").code == 0

    assert (tmp_path / "a.zip").read_bytes() == (tmp_path / "new/b.zip").read_bytes()
    assert zipfile.ZipFile(tmp_path / "a.zip").read("requirements.txt").splitlines()[-1] == b"oracledb"


def test_package_overwrites_nothing_but_a_zip(tmp_path):
    (tmp_path / "template.json").write_text("{}")

    output = cli("package", tmp_path / "template.json")

    assert (output.code, (tmp_path / "template.json").read_text()) == (2, "{}")
    assert "ending in .zip" in output.err
