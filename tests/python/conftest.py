"""Checks against independent oracles: PyTorch, scikit-learn, NumPy and the like. Run them with scripts/test-oracles."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "apps" / "python"))


@pytest.fixture(scope="session")
def binaries():
    return Path(os.environ.get("KINDLING_BUILD", ROOT / "build")) / "bin"


@pytest.fixture
def train(tmp_path, binaries):
    """Trains a config in a temporary folder, and returns the run's folder."""

    def run(config, *arguments, program="kindling", out="run", env=None, status=0):
        (tmp_path / "config.json").write_text(json.dumps(config))
        command = [binaries / program, "train", "config.json", "--out", out, *arguments]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=env, timeout=600)
        assert result.returncode == status, result.stderr
        (tmp_path / "stderr").write_text(result.stderr)
        return tmp_path / out

    return run


class Expectations:
    """Collects cases of metrics, which Kindling computes all at once."""

    def __init__(self, folder, binaries):
        self.folder, self.binaries = folder, binaries
        self.tensors, self.cases, self.expected = {}, {}, {}

    def __call__(self, metric, inputs, value, tolerance=1e-9, **options):
        name = str(len(self.cases))
        self.tensors.update({f"{name}/{i}": np.ascontiguousarray(each).copy() for i, each in enumerate(inputs)})
        self.cases[name] = json.dumps({"metric": metric, **options})
        self.expected[name] = np.asarray(value, dtype=float), tolerance

    def compare(self):
        assert self.expected, "the test has expected nothing"
        save_file(self.tensors, self.folder / "cases", self.cases)
        subprocess.run([self.binaries / "score_metrics", self.folder / "cases", self.folder / "results"], check=True)
        results = load_file(self.folder / "results")
        for name, (value, tolerance) in self.expected.items():
            np.testing.assert_allclose(
                results[name], value, tolerance, tolerance, err_msg=self.cases[name], strict=True
            )


@pytest.fixture
def expect(tmp_path, binaries):
    """Takes a metric, its inputs and its value. All cases are compared when the test returns."""
    return Expectations(tmp_path, binaries)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    result = yield
    if "expect" in pyfuncitem.funcargs:
        pyfuncitem.funcargs["expect"].compare()
    return result
