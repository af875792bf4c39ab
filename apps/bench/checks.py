"""Figures of our own that need no peer: how costs scale, what metrics take, and whether memory stays flat."""

from collections.abc import Callable
from dataclasses import replace
from statistics import quantiles

from ranks_check import ranks, replayed_ranks
from results import OURS, Finding, Result
from runner import Failed, Runner
from workloads import WORKLOADS, Workload


def take_turns(runner: Runner, lesser: Workload, greater: Workload) -> tuple[Result, Result]:
    results = Result(), Result()
    for _ in range(5):
        for workload, result in zip((lesser, greater), results, strict=True):
            runner.run(OURS, workload, result)
            if result.error:
                raise Failed(result.error)
    return results


def growth(what: str, before: float, after: float, unit: str) -> Finding:
    return Finding(what, f"{after / before:.2f}x", f"{before:,.1f} to {after:,.1f} {unit}")


def rows(runner: Runner) -> list[Finding]:
    workload = replace(WORKLOADS["small"], epochs=5)
    few, many = take_turns(runner, workload, replace(workload, rows=10 * workload.rows))
    return [
        growth("`small`, ten times the rows: epoch time", few.median * 1e3, many.median * 1e3, "ms"),
        growth("`small`, ten times the rows: peak memory", few.peak_bytes / 1e6, many.peak_bytes / 1e6, "MB"),
    ]


def tables(runner: Runner) -> list[Finding]:
    workload = replace(WORKLOADS["recommender-1k"], epochs=2)
    results = take_turns(runner, replace(workload, tables=tuple(size // 10 for size in workload.tables)), workload)
    steps = -(-workload.rows // workload.batch_size)
    small, large = (result.median / steps * 1e6 for result in results)
    return [growth("`recommender-1k`, tables ten times as large: time per step", small, large, "µs")]


def metrics(runner: Runner) -> list[Finding]:
    report = runner.library("metrics", WORKLOADS["fashion-mlp"])
    part, whole = report["metric_seconds"], report["epoch_seconds"]
    what = "`fashion-mlp`, eager: share of the loss and accuracy metrics"
    return [Finding(what, f"{part / whole:.1%}", f"{part * 1e3:,.1f} of {whole * 1e3:,.1f} ms")]


def handlers(runner: Runner) -> list[Finding]:
    report = runner.library("handlers", WORKLOADS["fashion-mlp"])
    findings = []
    for side, what in (("logged", "without checkpoints"), ("saved", "with a checkpoint per epoch")):
        costs = [own / bare - 1 for bare, own in zip(report["bare"], report[side], strict=True)]
        low, middle, high = quantiles(costs, n=4)
        spread = f"quartiles {low:.1%} and {high:.1%} of {len(costs)} turns"
        findings.append(
            Finding(f"`fashion-mlp`, cost of the default handlers and TensorBoard, {what}", f"{middle:.1%}", spread)
        )
    return findings


def memory(runner: Runner) -> list[Finding]:
    report = runner.library("memory", WORKLOADS["small-64"])
    what = "`small-64`, from step 1,000 to step 100,000: resident memory"
    return [growth(what, report["bytes_after_1000"] / 1e6, report["bytes_after_100000"] / 1e6, "MB")]


def replay_memory(runner: Runner) -> list[Finding]:
    findings = []
    for name in ("custom-pinn", "fashion-cnn"):
        reports = [runner.custom_step(way, WORKLOADS[name], counts_bytes=True) for way in ("eager", "replayed")]
        eager, replayed = (report["tensor_bytes"] / 1e3 for report in reports)
        findings.append(growth(f"`{name}`, replayed over eager: peak bytes of tensors", eager, replayed, "kB"))
    return findings


CHECKS: dict[str, Callable[[Runner], list[Finding]]] = {
    "rows": rows,
    "tables": tables,
    "metrics": metrics,
    "handlers": handlers,
    "memory": memory,
    "replay-memory": replay_memory,
    "ranks": ranks,
    "replayed-ranks": replayed_ranks,
}


def findings_of(name: str, check: Callable[[Runner], list[Finding]], runner: Runner) -> list[Finding]:
    try:
        return check(runner)
    except Failed as error:
        return [Finding(name, "failed", str(error), failed=True)]
