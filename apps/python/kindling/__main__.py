"""The `kindling` command, on the libraries of the installed torch package."""

import importlib.util
import os
import sys
from pathlib import Path


def main() -> None:
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None:
        sys.exit("kindling: error: the package torch is not installed")
    packages = Path(torch.origin).parents[1]
    own = Path(__file__).parent
    found = [own / "lib", packages / "torch" / "lib", *sorted(packages.glob("nvidia/*/lib"))]
    libraries = [*found, os.environ.get("LD_LIBRARY_PATH")]
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(str(folder) for folder in libraries if folder)
    program = str(own / "bin" / "kindling")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
