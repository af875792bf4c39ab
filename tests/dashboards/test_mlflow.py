import math

import pytest


@pytest.fixture
def logged(request, mlflow_server, mlflow_client, log_known_values):
    """Runs the program, and returns the only run of its experiment."""

    def run(ending, *plan):
        experiment = f"it's {request.node.name} & é"
        result = log_known_values("mlflow", mlflow_server.url, ending, *plan, EXPERIMENT=experiment)
        assert result.stderr == ("failing as asked\n" if ending == "fail" else "")
        (found,) = mlflow_client.search_runs([mlflow_client.get_experiment_by_name(experiment).experiment_id])
        return found

    return run


def history(client, run, key):
    return sorted((each.step, each.value) for each in client.get_metric_history(run.info.run_id, key))


def test_a_run_has_its_params_tags_and_values(logged, mlflow_client):
    run = logged("complete")
    assert (run.info.status, run.info.run_name) == ("FINISHED", "known values")
    assert run.info.start_time <= run.info.end_time
    assert run.data.params == {"attempt": "0", "long": "x" * 6000} | {f"layer.{i}": str(i) for i in range(150)}
    assert run.data.tags["note"] == 'it\'s "é"'
    assert history(mlflow_client, run, "half") == [(step, step / 2) for step in range(1, 13)]
    assert history(mlflow_client, run, "recall_at_5") == [(4, 4), (8, 8), (12, 12)]
    assert run.data.metrics["pair/1"] == 13
    assert run.data.metrics["_2E./_C3_A9/_2F_FF"] == 1
    assert math.isnan(run.data.metrics["nan"])
    assert run.data.metrics["low"] < -1e308


@pytest.mark.parametrize(("ending", "status"), [("interrupt", "KILLED"), ("fail", "FAILED")])
def test_the_status_tells_how_a_run_ended(logged, ending, status):
    assert logged(ending).info.status == status


def test_a_resumed_run_is_the_same_run_and_replayed_steps_are_added(logged, mlflow_client):
    run = logged("complete", "0:3", "4:7")
    assert run.info.status == "FINISHED"
    steps = sorted([1, 2, *range(1, 7), *range(5, 13)])
    assert history(mlflow_client, run, "half") == [(step, step / 2) for step in steps]
    assert (run.data.params["attempt"], run.data.tags["attempt"]) == ("0", "2")
