"""How often the critique's rules on wording object to the questions of public banks, which are ordinary English.

python -m tests.benchmarks.critique_alarms [--show]

Each question is taken as a new draft with no material. Every objection counts as a false alarm, except that a key is
far longer than the other options. Picking the longest option answers those questions, so they are counted apart.
"""

import os
import sys
from collections import Counter
from pathlib import Path

from hardbank.clients.formats.banks.reader import read_bank
from hardbank.services.mirror_gen.critique import Draft, leakage, quality, safety

BANKS = (
    *(
        "nextqa/val.csv",
        "nextgqa/val.csv",
        "star/STAR.csv",
        "arc/ARC-Challenge-Dev.jsonl",
        "bbh/temporal_sequences.json",
    ),
    *(f"mmlu/{name}_test.csv" for name in ("abstract_algebra", "business_ethics", "college_chemistry")),
    *("mmlu_redux/bank.csv", "mmlu_pro/bank.jsonl.gz", "mmmu_pro/gpt-4o_standard10_direct.jsonl"),
)
LONG_KEY = "the right option is far longer"
MOST = 0.005


def main():
    worst, total = 0, Counter()
    print(f"{'Bank':42}{'Questions':>10}{'False alarms':>16}{'Long keys':>16}{'Refused':>16}")
    for name in BANKS:
        counts = Counter()
        for question in read_bank(Path(os.environ["HARDBANK_DATA"], name), warn=lambda _: None):
            problems = [each.problem for rule in (safety, leakage, quality) for each in rule(Draft(question, []))]
            alarms = [problem for problem in problems if not problem.startswith(LONG_KEY)]
            counts.update(
                questions=1, alarms=bool(alarms), long_keys=len(alarms) < len(problems), refused=bool(problems)
            )
            if alarms and "--show" in sys.argv:
                print(f"  {question.question_id}: {'; '.join(alarms)}")
        worst, total = max(worst, counts["alarms"] / counts["questions"]), total + counts
        print(row(name, counts))
    print(row("All", total))
    sys.exit(worst >= MOST)


def row(name, counts):
    shares = (
        f"{counts[kind]:8,}{counts[kind] / counts['questions']:8.2%}" for kind in ("alarms", "long_keys", "refused")
    )
    return f"{name:42}{counts['questions']:10,}{''.join(shares)}"


if __name__ == "__main__":
    main()
