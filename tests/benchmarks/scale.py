"""Times `hardbank run` on a bank, on a tenth of it, and as release 0.1.0. The endpoint answers at once."""

import argparse
import compileall
import sys
from concurrent.futures import ThreadPoolExecutor

from tests.benchmarks import release
from tests.benchmarks.workload import conclude, workload

MOST_TIMES = 11
MOST_MEGABYTES = 600
MOST_OF_THE_RELEASES_CPU = 0.5


def as_released(work):
    """The variables that make `hardbank` run the release's code."""
    variables = release.unpack(folder := work.folder / "release")
    compileall.compile_dir(folder, quiet=1)
    imported = work.measure(sys.executable, "-c", "import hardbank.clients as c; print(c.__file__)", **variables)
    if not imported.output.startswith(str(folder)):
        sys.exit("Python does not import the release's code")
    return variables


def side_by_side(questions):
    """Today's run and the release's at the same time, so that a machine whose speed drifts slows both."""
    with workload(questions, 0, 0) as ours, workload(questions, 0, 0) as theirs, ThreadPoolExecutor() as threads:
        variables = as_released(theirs)
        today, released = threads.submit(ours.hardbank), threads.submit(theirs.hardbank, **variables)
        return today.result(), released.result()


def shown(code, questions, run):
    figures = "".join(f"{figure:9.1f}" for figure in (run.wall, run.before, run.after, run.cpu))
    print(f"{code:9}{questions:9,}{figures}{run.megabytes:9.0f}", flush=True)
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=100_000, help="in the larger bank")
    questions = parser.parse_args().questions
    print(f"{'':9}{'questions':>9}{'wall s':>9}{'before s':>9}{'after s':>9}{'CPU s':>9}{'peak MB':>9}")
    with workload(questions // 10, 0, 0) as work:
        small = shown("today", work.questions, work.hardbank())
    with workload(questions, 0, 0) as work:
        large = shown("today", questions, work.hardbank())
    print("at the same time:")
    today, released = side_by_side(questions)
    share = shown("today", questions, today).cpu / shown(release.VERSION, questions, released).cpu
    ratio = large.wall / small.wall
    conclude(
        (f"ten times the questions take {ratio:.1f} times as long; the limit is {MOST_TIMES}", ratio <= MOST_TIMES),
        (f"the peak is {large.megabytes:.0f} MB; the limit is {MOST_MEGABYTES}", large.megabytes < MOST_MEGABYTES),
        (
            f"they take {share:.2f} of the CPU time of {release.VERSION}; the limit is {MOST_OF_THE_RELEASES_CPU}",
            share <= MOST_OF_THE_RELEASES_CPU,
        ),
    )


if __name__ == "__main__":
    main()
