"""Times the trainer against its peers. Each side runs in a process of its own, and the sides take turns.

With neither --workloads nor --checks it runs all of both. A side that fails is reported, and makes the exit status 1.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from checks import CHECKS, findings_of
from machine import describe_machine, library_versions
from results import OURS, REFERENCE, Result, Results
from runner import CUSTOM_WAYS, GPU_PEERS, SIDES, VARIANTS, Failed, Runner
from sweep_workload import sweep
from table import print_results
from workloads import ENGINE, WORKLOADS, Workload

# It is timed as a whole job, and has a peer of its own.
SWEEP = "sweep"


def run_workload(workload: Workload, runner: Runner, options: argparse.Namespace) -> dict[str, Result]:
    sides = {side: Result() for side in options.sides if workload is not ENGINE or side in (OURS, REFERENCE)}
    if workload.is_custom and OURS in sides:
        sides = {side: Result() for side in CUSTOM_WAYS} | sides
    for index in range(options.rounds or workload.rounds):
        for side, result in sides.items():
            repeats = side in (*VARIANTS, *CUSTOM_WAYS, REFERENCE) or options.repeat_peers
            if index == 0 or (repeats and result.timed):
                runner.run(side, workload, result)
                outcome = f"{result.median * 1e3:,.1f} ms" if result.timed else result.error or result.not_applicable
                print(f"{workload.name}, {side}: {outcome}", file=sys.stderr)
    return sides


def measure_peak(runner: Runner, results: Results) -> None:
    """Keeps the best of the run, since a figure taken in a slow moment would flatter every side."""
    try:
        results.peak_flops = max(results.peak_flops or 0, runner.library("peak")["flops"])
    except Failed as error:
        print(f"no FMA peak: {error}", file=sys.stderr)


def measure(results: Results, options: argparse.Namespace) -> Iterator[str]:
    """Fills `results`, and yields the name of each workload or check once it is done."""
    everything = not options.workloads and options.checks is None
    with tempfile.TemporaryDirectory() as folder:
        runner = Runner(options.bin, Path(folder), options.device, options.threads)
        for name in [*WORKLOADS, SWEEP] if everything else options.workloads:
            if name == SWEEP:
                results.findings += findings_of(name, sweep, runner)
            else:
                if WORKLOADS[name].flop and options.device == "cpu":
                    measure_peak(runner, results)
                results.workloads[name] = run_workload(WORKLOADS[name], runner, options)
            yield name
        if everything or options.checks is not None:
            for name in options.checks or CHECKS:
                results.findings += findings_of(name, CHECKS[name], runner)
                yield name


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=[*WORKLOADS, SWEEP], default=[])
    parser.add_argument("--checks", nargs="*", choices=CHECKS, help="with no name, all of them")
    parser.add_argument("--sides", nargs="+", choices=sorted({*SIDES, *VARIANTS, *GPU_PEERS}), default=SIDES)
    parser.add_argument("--rounds", type=int, help="by default each workload's own number")
    parser.add_argument("--repeat-peers", action="store_true", help=f"run every peer in every round, like {REFERENCE}")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the raw results, after every workload")
    parser.add_argument("--load", type=Path, metavar="FILE", help="show saved results instead of measuring")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the chart, as SVG")
    parser.add_argument("--bin", type=Path, help="the folder of the built programs")
    options = parser.parse_args()
    if not options.bin and not options.load:
        parser.error("give --bin or --load")
    if options.load and not options.load.is_file():
        parser.error(f"there is no file {options.load}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    for file in (options.json, options.chart):
        if file and not file.parent.is_dir():
            parser.error(f"there is no folder {file.parent}")
    return options


def main() -> int:
    options = parse_options()
    if options.load:
        results = Results.load(options.load)
    else:
        results = Results(describe_machine(options.device, options.threads), library_versions())
        for name in measure(results, options):
            print(f"{name} is done", file=sys.stderr)
            if options.json:
                results.save(options.json)
    print_results(results)
    if options.chart:
        # Nothing else needs matplotlib.
        from chart import draw_chart

        draw_chart(results, options.chart)
    return 1 if results.failed else 0


if __name__ == "__main__":
    sys.exit(main())
