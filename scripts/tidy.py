"""Runs clang-tidy on each unit of a build, and skips those that have passed before as they now are."""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def system_includes(compiler: str) -> list[str]:
    """The C++ library's headers of the build's compiler, which clang would not find by itself."""
    listing = subprocess.run([compiler, "-E", "-v", "-xc++", os.devnull], capture_output=True, text=True, check=True)
    folders = [os.path.normpath(line.strip()) for line in listing.stderr.splitlines() if line.startswith(" /")]
    return [f"-isystem{each}" for each in folders if os.path.isdir(each) and ("/c++" in each or "sysroot" in each)]


def fingerprint(command: list[str], directory: str, tidy: str) -> str:
    """A hash of the linter, its settings, the flags, and each of our files that the unit reads."""
    rule = subprocess.check_output([*command, "-MM"], cwd=directory, text=True)
    files = [Path(directory, name) for name in shlex.split(rule.replace("\\\n", " "))[1:]]
    text = "".join([tidy, *command, *(path.read_text() for path in [ROOT / ".clang-tidy", *files])])
    return hashlib.sha256(text.replace(str(ROOT), "").encode()).hexdigest()


def check(unit: dict[str, str], options: argparse.Namespace) -> bool:
    command = shlex.split(unit["command"])
    output = command.index("-o")
    del command[output : output + 2]
    command.remove("-c")
    passed = Path(options.cache, fingerprint(command, unit["directory"], options.tidy))
    if passed.exists():
        return True
    flags = [flag for flag in command[1:] if flag not in (unit["file"], "-Werror", "-fopenmp")]
    arguments = ["--quiet", f"--config-file={ROOT}/.clang-tidy", "--header-filter=.*", unit["file"], "--", "-w"]
    result = subprocess.run(
        [options.tidy, *arguments, "-nostdinc++", *system_includes(command[0]), *flags],
        cwd=unit["directory"],
        capture_output=True,
        text=True,
    )
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    passed.touch()
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("--tidy", "--build", "--cache"):
        parser.add_argument(name, required=True)
    parser.add_argument("--only", default="", help="just the units whose path has a match of this expression")
    options = parser.parse_args()
    os.makedirs(options.cache, exist_ok=True)
    units = json.loads(Path(options.build, "compile_commands.json").read_text())
    units = [unit for unit in units if re.search(options.only, os.path.relpath(unit["file"], options.build))]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda unit: check(unit, options), units))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
