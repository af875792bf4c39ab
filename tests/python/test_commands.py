"""What a person at a terminal sees, and that each metric of the config can be computed."""

import json
import os
import pty
import shlex
import subprocess

import numpy as np
import pytest
from conftest import ROOT


@pytest.mark.parametrize("refit", ["true", "false"])
def test_a_run_ends_with_a_summary_whose_next_command_works(tmp_path, binaries, refit):
    reader, terminal = pty.openpty()
    command = [binaries / "kindling", "train", ROOT / "configs" / "table.json", "--out", "it's mine"]
    command += ["--set", f"train.refit={refit}"]
    quiet = 'handlers=[{"type": "progress", "enabled": false}]'
    out = subprocess.check_output([*command, "--set", "train.epochs=2", "--set", quiet], cwd=tmp_path, stderr=terminal)
    os.close(terminal)
    shown = os.read(reader, 1 << 16).decode()
    summary = json.loads(out)
    first_fit = f"those of epoch {summary['selected_epoch']}, the best by val/loss"
    assert ("those of a refit" if refit == "true" else first_fit) in shown
    assert f"mae {summary['metrics']['test/mae']:,.0f}" in shown.partition("  test  ")[2]
    words = shlex.split(shown.partition("  next  ")[2])
    subprocess.run([binaries / words[0], *words[1:]], cwd=tmp_path, check=True)
    assert (tmp_path / "predictions.csv").exists()


def test_every_metric_of_the_config_has_a_value_for_some_task(tmp_path, train, binaries):
    forms = json.loads(subprocess.check_output([binaries / "kindling", "schema"]))["properties"]["metrics"]
    listed = [each["properties"]["type"]["enum"][0] for each in forms["anyOf"][0]["items"]["anyOf"][:-1]]
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", rng.random((40, 1, 12, 12), np.float32) + 1)
    np.save(tmp_path / "labels.npy", np.arange(40) % 12)
    (tmp_path / "tags.csv").write_text("x,tag\n" + "".join(f"{i / 7},{('O', 'B-PER')[i % 2]}\n" for i in range(40)))
    tags = {"data": {"type": "csv", "path": "tags.csv", "target": "tag"}, "model": "mlp", "metrics": ["entity_f1"]}
    found = json.loads((train(tags) / "summary.json").read_text())["metrics"]
    for target, first, last in (("labels.npy", "accuracy", "mae"), ("x.npy", "mae", "throughput")):
        some = [name for name in listed[listed.index(first) : listed.index(last)] if name != "entity_f1"]
        data = {"type": "npy", "input": "x.npy", "target": target}
        folder = train({"data": data, "model": "mlp", "metrics": some, "train": {"epochs": 2}}, out=first)
        found |= json.loads((folder / "summary.json").read_text())["metrics"]
    numbers = {name.removeprefix("val/") for name, value in found.items() if value is not None}
    assert set(listed) - numbers == {"confusion_matrix", "throughput", "device_memory"}
    assert found["val/hit_rate"] == pytest.approx(found["val/recall_at_k"])
