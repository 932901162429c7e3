"""Generates the Python contracts from the protos. With --check, only says whether they are current."""

import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

PROTOS = Path(__file__).resolve().parent.parent / "protos"
TOOLS = Path(sys.executable).parent


def run_protoc(sources: list[Path], *outputs: str) -> None:
    includes = [f"-I{PROTOS}", f"-I{files('grpc_tools') / '_proto'}"]
    plugins = [f"--plugin=protoc-gen-{name}={TOOLS}/protoc-gen-{name}" for name in ("mypy", "mypy_grpc")]
    if protoc.main(["protoc", *includes, *plugins, *outputs, *map(str, sources)]):
        sys.exit("protoc failed")


def generated(root: Path) -> dict[Path, bytes]:
    return {path.relative_to(root): path.read_bytes() for path in root.glob("hardbank/v1/*_pb2*")}


def generate() -> dict[Path, bytes]:
    sources = sorted(PROTOS.glob("hardbank/v1/*.proto"))
    services = [path for path in sources if "\nservice " in path.read_text()]
    with tempfile.TemporaryDirectory() as out:
        run_protoc(sources, f"--python_out={out}", f"--mypy_out=quiet:{out}")
        run_protoc(services, f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}")
        return generated(Path(out))


def main() -> None:
    wanted, present = generate(), generated(PROTOS)
    stale = sorted(path for path in wanted | present if wanted.get(path) != present.get(path))
    if stale and "--check" in sys.argv:
        sys.exit(f"Run `make protos`. Out of date: {', '.join(path.name for path in stale)}")
    for path in stale:
        if path in wanted:
            (PROTOS / path).write_bytes(wanted[path])
        else:
            (PROTOS / path).unlink()


if __name__ == "__main__":
    main()
