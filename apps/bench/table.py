"""Prints results as Markdown."""

from results import Results
from workloads import ENGINE, WORKLOADS

COLUMNS = ["Median epoch (ms)", "Range (ms)", "Speed over tuned Ignite", "FMA peak", "Peak memory (MB)", "Final loss"]


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cell.replace("|", "/") for cell in cells), "|", flush=True)


def figures(results: Results, name: str, side: str) -> list[str]:
    workload, result = WORKLOADS[name], results.workloads[name][side]

    def show(seconds: float) -> str:
        return f"{seconds / workload.rows * 1e9:,.1f} ns" if workload is ENGINE else f"{seconds * 1e3:,.1f}"

    speedup = results.speedup(name, side)
    return [
        show(result.median),
        f"{show(min(result.seconds))} to {show(max(result.seconds))}" if len(result.seconds) > 1 else "one epoch",
        f"{speedup:.2f}x" if speedup else "",
        f"{workload.flop / result.median / results.peak_flops:.0%}" if workload.flop and results.peak_flops else "",
        f"{result.peak_bytes / 1e6:,.0f}",
        "" if result.loss is None else f"{result.loss:.4g}",
    ]


def print_workloads(results: Results) -> None:
    print()
    print_row(["Workload", "Side", *COLUMNS])
    print("|---|---|" + "--:|" * len(COLUMNS))
    notes = [f"`{ENGINE.name}` is timed per iteration."] if ENGINE.name in results.workloads else []
    for name, sides in results.workloads.items():
        for side, result in sides.items():
            if result.timed:
                cells = figures(results, name, side)
            else:
                verdict = "failed" if result.error else "not applicable"
                cells = [verdict, *[""] * (len(COLUMNS) - 1)]
                notes.append(f"`{name}`, {side}, {verdict}: {result.error or result.not_applicable}")
            print_row([f"`{name}`", f"{side} ({result.step} step)" if result.step else side, *cells])
    if notes:
        print("", *(f"- {note}" for note in notes), sep="\n")


def print_results(results: Results) -> None:
    peak = f", FMA peak {results.peak_flops / 1e9:,.0f} GFLOP/s" if results.peak_flops else ""
    print(f"{results.machine}{peak}. {', '.join(f'{name} {version}' for name, version in results.versions.items())}.")
    if results.workloads:
        print_workloads(results)
    if results.findings:
        print("\n| Check | Result | From |\n|---|--:|--:|")
        for finding in results.findings:
            print_row([finding.what, finding.value, finding.detail])
