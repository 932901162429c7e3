"""Pins the installed version in tests/released/VERSION/, for every later version to be held to.

At a release, write its homes (tests/homes) and its program.py, and then run `python -m tests.released.pin` with the
released commit installed. It only adds files and their checksums, and never rewrites either.
"""

import hashlib
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from tests.released.compatibility import HERE
from tests.released.documents import documents
from tests.released.identities import identities
from tests.released.surface import commands, config, migrations, python, routes, tools

PARTS = {each.__name__: each for each in (python, commands, config, tools, routes, migrations, documents, identities)}
CHECKSUMS = HERE / "SHA256SUMS"
_ROOT = HERE.parents[1]


def released_files():
    paths = [*HERE.glob("[0-9]*/*.*"), *(_ROOT / "tests/homes").glob("*.tar.xz")]
    return {path.relative_to(_ROOT).as_posix(): path for path in sorted(paths)}


def main():
    folder = HERE / version("hardbank")
    folder.mkdir(exist_ok=True)
    for name, part in PARTS.items():
        if not (path := folder / f"{name}.json").exists():
            lines = [f"{json.dumps(key)}: {json.dumps(facts)}" for key, facts in sorted(dict(part()).items())]
            path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    if not (image := folder / "protos.binpb").exists():
        buf = Path(sys.executable).with_name("buf")
        subprocess.run([buf, "build", _ROOT / "protos", "--exclude-source-info", "--output", image], check=True)

    new = {name: path for name, path in released_files().items() if name not in CHECKSUMS.read_text().split()}
    if not new:
        sys.exit(f"{folder.name} is pinned already. A release's pins never change: give the new one its own version.")
    with CHECKSUMS.open("a") as file:
        file.writelines(f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {name}\n" for name, path in new.items())


if __name__ == "__main__":
    main()
