"""Fuzzes one reader with atheris, guided by coverage. `make fuzz` runs it for each. See docs/architecture.md."""

import argparse
import hashlib
import inspect
import os
import random
import shutil
import signal
import sys
import time
import traceback
from pathlib import Path

import atheris

_OURS = ["hardbank.clients.formats", "hardbank.shared.domain", "hardbank.shared.text_files"]
_OF_REPLIES = [
    *(f"hardbank.shared.models.{name}" for name in ("typed", "openai.response", "openai.failures", "agent.actions")),
    *(f"hardbank.services.agent_gate.solvers.{name}" for name in ("base", "http_agent")),
    "hardbank.services.mirror_gen.model.replies",
]
_LONGEST = 32 * 1024
_CPU_SECONDS_AN_INPUT = 3  # Instrumented code is several times slower.
_HUNG_SECONDS = 300  # For native code, which no Python signal handler can interrupt.


class TooSlow(BaseException):
    """No reader's `except Exception` may take it for a damaged file."""


def _too_slow(*_):
    raise TooSlow(f"over {_CPU_SECONDS_AN_INPUT} s of CPU")


def _instrument():
    from hardbank.shared.errors import InvalidInputError
    from tests.fuzz import readers

    prefixes = (*_OURS, *_OF_REPLIES)
    for module in [module for name, module in sys.modules.items() if name.startswith(prefixes)]:
        members = [each for each in vars(module).values() if getattr(each, "__module__", "") == module.__name__]
        members += [method for each in members if isinstance(each, type) for method in vars(each).values()]
        # A property, a class method, a cache and a context manager each wrap their function.
        for function in (inspect.unwrap(each.fget if isinstance(each, property) else each) for each in members):
            if getattr(function, "__name__", "") == "_repaired":  # Its tracer would draw the search to slow repairs.
                continue
            if hasattr(function, "__code__") and function.__code__.co_filename == module.__file__:
                atheris.instrument_func(function)
    return readers, InvalidInputError


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU")
    parser.add_argument("--folder", type=Path, default=Path(".tools/fuzz/runs"))
    given = parser.parse_args()
    readers, refusal = _instrument()
    from tests.fuzz.mutations import mutated

    corpus, faults, files = (given.folder / given.reader / name for name in ("corpus", "faults", "files"))
    shutil.rmtree(faults, ignore_errors=True)
    for folder in (corpus, faults, files):
        folder.mkdir(parents=True, exist_ok=True)
    for data in readers.valid_inputs(given.reader):
        (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)
    found, tried, end = set(), 0, time.process_time() + given.seconds
    signal.signal(signal.SIGPROF, _too_slow)

    def try_one(data):
        nonlocal tried
        tried += 1
        try:
            signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS_AN_INPUT)
            try:
                readers.READERS[given.reader](data, files)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except refusal:
            pass
        except (Exception, TooSlow) as error:  # The run goes on, and keeps the first input of each fault.
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "hardbank" in frame.filename]
            fault = "-".join([type(error).__name__, *(f"{Path(at.filename).stem}-{at.name}" for at in ours[-1:])])
            if fault not in found:
                found.add(fault)
                (faults / fault).write_bytes(data)
                print(faults / fault, *traceback.format_exception(error, limit=-6), sep="\n", flush=True)
        if time.process_time() > end:
            print(f"{given.reader}: {tried:,} inputs, {len(found)} faults", flush=True)
            os._exit(bool(found))  # libFuzzer's own limit is on the clock, and it has no other way to stop.

    def mutate(data, longest, seed):
        chance = random.Random(seed)
        return mutated(data, chance, longest) if chance.random() < 0.6 else atheris.Mutate(data, longest)

    flags = [f"-max_len={_LONGEST}", "-len_control=0", f"-timeout={_HUNG_SECONDS}", f"-artifact_prefix={faults}/"]
    flags += ["-verbosity=0", "-entropic_scale_per_exec_time=1", f"-report_slow_units={_HUNG_SECONDS}"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], try_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
