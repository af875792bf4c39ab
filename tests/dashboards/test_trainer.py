"""The trainer's own run, killed and resumed, as the real dashboards show it."""

import json
import subprocess
import time

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_a_killed_run_shows_what_its_own_log_holds(tmp_path, binaries, mlflow_server, mlflow_client):
    config = {
        "threads": 1,
        "data": {"type": "synthetic", "rows": 20000},
        "model": "mlp",
        "train": {"epochs": 12, "batch_size": 16, "step": "eager"},
        "handlers": [
            {"type": "jsonl", "every": 100},
            {"type": "tensorboard", "every": 100},
            {"type": "mlflow", "every": 100, "uri": mlflow_server.url, "experiment": "trainer"},
        ],
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    command = [binaries / "kindling", "train", "config.json", "--out", "run", "--resume"]
    log = tmp_path / "run" / "metrics.jsonl"
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        while first.poll() is None and not (log.exists() and log.read_text().count("\n") >= 38):
            time.sleep(0.002)
        first.kill()
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    rows = [json.loads(line) for line in log.read_text().splitlines()]
    events = EventAccumulator(str(tmp_path / "run" / "tensorboard")).Reload()
    (run,) = mlflow_client.search_runs([mlflow_client.get_experiment_by_name("trainer").experiment_id])
    assert (run.info.status, run.info.run_name) == ("FINISHED", "run")
    assert run.data.params["train.batch_size"] == "16"
    for tag in ("train/loss", "val/loss", "lr"):
        expected = {row["global_step"]: row[tag] for row in rows if tag in row}
        assert [point.step for point in events.Scalars(tag)] == list(expected)
        assert [point.value for point in events.Scalars(tag)] == pytest.approx(list(expected.values()))
        # What was still waiting to be sent at the kill is lost, and replayed steps are there twice.
        sent = {point.step: point.value for point in mlflow_client.get_metric_history(run.info.run_id, tag)}
        assert sent == pytest.approx({step: expected[step] for step in sent})
        assert {step for step in expected if step > 6000} <= set(sent)
