"""Checks against the real TensorBoard and MLflow, served on 127.0.0.1. Run them with scripts/test-dashboards."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# The user's own server and credentials play no part.
for variable in [name for name in os.environ if name.startswith("MLFLOW_")]:
    del os.environ[variable]
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", no_proxy="127.0.0.1,localhost")


class Server:
    def __init__(self, process, url, log):
        self.process, self.url, self.log = process, url, log

    def read(self, path, **query):
        with urllib.request.urlopen(f"{self.url}/{path}?{urllib.parse.urlencode(query)}", timeout=60) as reply:
            return reply.read()

    def json(self, path, **query):
        return json.loads(self.read(path, **query))

    def wait_until(self, condition):
        deadline = time.monotonic() + 180
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if condition():
                    return
            time.sleep(0.1)
        pytest.fail(f"the server did not get there:\n{self.log.read_text()}")


@contextlib.contextmanager
def serving(arguments, folder, **variables):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", *arguments, "--host", "127.0.0.1", "--port", str(port)]
    env = {**os.environ, **variables, "TMPDIR": str(folder)}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        yield Server(process, f"http://127.0.0.1:{port}", folder / "log")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="session")
def binaries():
    return Path(os.environ.get("KINDLING_BUILD", ROOT / "build")) / "bin"


@pytest.fixture(scope="session")
def log_known_values(binaries):
    def run(*arguments, **variables):
        command = [binaries / "log_known_values", *arguments]
        return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True, timeout=600)

    return run


@pytest.fixture(scope="module")
def tensorboard_server(tmp_path_factory):
    """Starts TensorBoard, with its Rust data server, on a folder. It reads in the background: use wait_until."""
    with contextlib.ExitStack() as stack:

        def start(logdir):
            arguments = ["tensorboard.main", "--logdir", str(logdir), "--load_fast=true", "--reload_interval=1"]
            server = stack.enter_context(serving(arguments, tmp_path_factory.mktemp("tensorboard")))
            server.wait_until(lambda: server.json("data/runs"))
            return server

        yield start


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    """A tracking server on SQLite. Give each test an experiment of its own."""
    arguments = ["mlflow", "server", "--backend-store-uri", "sqlite:///mlflow.db", "--workers", "1"]
    with serving(arguments, tmp_path_factory.mktemp("mlflow"), MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false") as server:
        server.wait_until(lambda: server.read("health"))
        yield server


@pytest.fixture(scope="session")
def mlflow_client(mlflow_server):
    from mlflow import MlflowClient

    return MlflowClient(mlflow_server.url)
