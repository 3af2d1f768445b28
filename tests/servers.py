"""Starting real servers for tests, on loopback."""

import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("HEADRACE_TEST_TOOLS", Path.home() / ".cache" / "headrace-tests"))
ACCOUNT = "devstoreaccount1"
# Azurite's published development key.
ACCOUNT_KEY = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="


def missing(what):
    """A missing service fails in CI and skips elsewhere."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed; tests/run installs it")


def slow():
    """Skips a test whose server only `tests/run-slow` installs."""
    if not os.environ.get("HEADRACE_TEST_SLOW"):
        pytest.skip("tests/run-slow runs this test")


def program(name, *folders):
    """The path of a program, from PATH, the test tools or the given folders."""
    places = [os.environ["PATH"], TOOLS / "bin", TOOLS / "node_modules" / ".bin", "/usr/sbin", *folders]
    return shutil.which(name, path=os.pathsep.join(map(str, places))) or missing(name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, ports, log, **options):
    """Runs a command until the block ends. The block starts once all the ports accept connections."""
    with open(log, "wb") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options)
    try:
        deadline = time.monotonic() + 120
        for port in ports:
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{Path(log).read_text()[-2000:]}")
                time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()


@contextmanager
def azurite(folder, *options):
    """Yields the connection string of a fresh Azurite with blobs, queues and tables."""
    ports = {service: free_port() for service in ("blob", "queue", "table")}
    command = [program("azurite"), "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    command += options or ["--inMemoryPersistence"]
    for service, port in ports.items():
        command += [f"--{service}Host", "127.0.0.1", f"--{service}Port", port]
    with serving(command, ports.values(), Path(folder) / "azurite.log", cwd=folder):
        endpoints = "".join(
            f"{name.title()}Endpoint=http://127.0.0.1:{port}/{ACCOUNT};" for name, port in ports.items()
        )
        yield f"DefaultEndpointsProtocol=http;AccountName={ACCOUNT};AccountKey={ACCOUNT_KEY};{endpoints}"
