"""What import-linter's contracts leave out: circles through TYPE_CHECKING, and dependencies' private names."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[2]
PARTS = ("services", "shared", "clients")


def test_no_modules_import_one_another_in_a_circle():
    graph = grimp.build_graph(*(f"hardbank.{part}" for part in PARTS), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    assert "hardbank.services.process" in TopologicalSorter(imports).static_order()  # A CycleError names the circle.


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from (package + each.name for each in node.names)


def test_nothing_private_is_imported_from_a_dependency():
    names = {name for part in PARTS for path in (ROOT / part).rglob("*.py") for name in imported_by(path)}
    outside = {name for name in names if not name.startswith(("hardbank.", "_typeshed."))}

    assert "sqlalchemy" in outside
    assert not {name for name in outside if any(p.startswith("_") and not p.endswith("__") for p in name.split("."))}
