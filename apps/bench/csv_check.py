"""Loads a CSV file of five million rows with Kindling and with pandas.

Kindling also splits, fits and encodes; pandas only parses. As a program, this is the child that writes the file or
times pandas.
"""

import json
import sys
import time
from statistics import median

from results import Finding
from runner import Failed, Runner, run_for_report, run_process

ROWS = 5_000_000
ROUNDS = 3


def write_table(path: str) -> None:
    """Eight columns of decimals, one of integers, one of three words, and the target."""
    import numpy as np
    import pandas as pd  # type: ignore[import-untyped]

    random = np.random.default_rng(0)
    rows = ROWS // 50
    columns = {f"x{i}": random.normal(0, 10 ** (i % 3), rows).round(4) for i in range(8)}
    frame = pd.DataFrame(columns)
    frame["count"] = random.integers(0, 10_000, rows)
    frame["size"] = random.choice(["small", "medium", "large"], rows)
    frame["target"] = random.normal(100, 20, rows).round(2)
    header, _, body = frame.to_csv(index=False).partition("\n")
    with open(path, "w") as file:
        file.writelines([header, "\n", *[body] * (ROWS // rows)])


def time_pandas(path: str) -> None:
    import pandas as pd

    began = time.perf_counter()
    frame = pd.read_csv(path)
    print(json.dumps({"seconds": time.perf_counter() - began, "rows": len(frame)}))


def csv(runner: Runner) -> list[Finding]:
    path = runner.folder / "table.csv"
    run_process([sys.executable, __file__, "write", path])
    settings = json.dumps({"path": str(path), "threads": runner.threads})
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(run_for_report([runner.bin / "bench_load_csv", settings]))
        theirs.append(run_for_report([sys.executable, __file__, "pandas", path]))
    path.unlink()
    if any(report["rows"] != ROWS for report in ours + theirs):
        raise Failed("rows were lost")
    seconds, pandas_seconds = (median(report["seconds"] for report in side) for side in (ours, theirs))
    peak, tensors = max(report["peak_bytes"] for report in ours), ours[0]["tensor_bytes"]
    before = ours[0]["bytes_before"]
    what = f"CSV of {ROWS:,} rows"
    return [
        Finding(
            f"{what}: speed of loading, against pandas' `read_csv`",
            f"{pandas_seconds / seconds:.2f}x",
            f"{seconds:.2f} against {pandas_seconds:.2f} s",
        ),
        Finding(
            f"{what}: the process's peak memory, against the tensors",
            f"{peak / tensors:.2f}x",
            f"{peak / 1e6:,.0f} against {tensors / 1e6:,.0f} MB; {before / 1e6:,.0f} MB before loading",
        ),
    ]


if __name__ == "__main__":
    {"write": write_table, "pandas": time_pandas}[sys.argv[1]](sys.argv[2])
