"""What a run of the benchmark has measured, and its file."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

OURS, REFERENCE = "kindling", "ignite-tuned"


@dataclass
class Result:
    """One side on one workload, over all rounds."""

    seconds: list[float] = field(default_factory=list)
    loss: float | None = None
    peak_bytes: int = 0
    # The path that the trainer's step took.
    step: str = ""
    not_applicable: str = ""
    error: str = ""

    @property
    def timed(self) -> bool:
        return bool(self.seconds) and not self.error

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)


@dataclass
class Finding:
    """One figure of a check."""

    what: str
    value: str
    detail: str = ""
    failed: bool = False


@dataclass
class Results:
    machine: str
    versions: dict[str, str]
    peak_flops: float | None = None
    workloads: dict[str, dict[str, Result]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def failed(self) -> bool:
        errors = (result.error for sides in self.workloads.values() for result in sides.values())
        return any(errors) or any(finding.failed for finding in self.findings)

    def speedup(self, workload: str, side: str) -> float | None:
        """The side's speed over the reference's, if both were timed."""
        result, reference = (self.workloads[workload].get(each, Result()) for each in (side, REFERENCE))
        return reference.median / result.median if result.timed and reference.timed else None

    def save(self, file: Path) -> None:
        file.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(file: Path) -> "Results":
        raw = json.loads(file.read_text())
        raw["workloads"] = {
            name: {side: Result(**each) for side, each in sides.items()} for name, sides in raw["workloads"].items()
        }
        raw["findings"] = [Finding(**each) for each in raw["findings"]]
        return Results(**raw)
