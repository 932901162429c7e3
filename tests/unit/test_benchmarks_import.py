"""The benchmarks and interop checks run only on request, so a move could break their imports unseen."""

from importlib import import_module

import pytest

from tests.support.processes import ROOT

PROGRAMS = [path for folder in ("benchmarks", "interop") for path in sorted((ROOT / "tests" / folder).glob("[!_]*.py"))]


@pytest.mark.parametrize("name", [f"tests.{path.parent.name}.{path.stem}" for path in PROGRAMS])
def test_it_imports(name):
    assert import_module(name).__doc__
