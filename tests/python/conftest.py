"""Checks against independent oracles: PyTorch, scikit-learn, NumPy and the like. Run them with scripts/test-oracles."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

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
