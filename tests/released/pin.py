"""Pins the installed version in tests/released/VERSION/, for every later version to be held to.

Run `python -m tests.released.pin` with the released commit installed. It never rewrites a file.
"""

import json
import sys
from importlib.metadata import version

from tests.released import surface
from tests.released.compatibility import HERE


def main():
    folder = HERE / version("hardbank")
    missing = {name: part for name, part in surface.PARTS.items() if not (folder / f"{name}.json").exists()}
    if not missing:
        sys.exit(f"{folder.name} is pinned already. A release's pins never change: give the new one its own version.")
    folder.mkdir(exist_ok=True)
    for name, part in missing.items():
        lines = [f"{json.dumps(key)}: {json.dumps(facts)}" for key, facts in sorted(dict(part()).items())]
        with (folder / f"{name}.json").open("x") as file:
            file.write("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
