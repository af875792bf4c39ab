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


@pytest.fixture
def expect(tmp_path, binaries):
    """Collects cases. Calling it with nothing has Kindling compute them all, in batches, and compares."""
    tensors, cases, expected = {}, {}, {}

    def add(metric=None, inputs=(), value=None, tolerance=1e-9, **options):
        if metric:
            name = str(len(cases))
            tensors.update({f"{name}/{i}": np.ascontiguousarray(each).copy() for i, each in enumerate(inputs)})
            cases[name] = json.dumps({"metric": metric, **options})
            expected[name] = np.asarray(value, dtype=float), tolerance
            return
        save_file(tensors, tmp_path / "cases", cases)
        subprocess.run([binaries / "score_metrics", tmp_path / "cases", tmp_path / "results"], check=True)
        results = load_file(tmp_path / "results")
        assert expected
        for name, (value, tolerance) in expected.items():
            np.testing.assert_allclose(results[name], value, tolerance, tolerance, err_msg=cases[name], strict=True)

    return add
