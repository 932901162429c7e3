"""Prints how often the local writer is right on generated timelines: python -m tests.benchmarks.writer_quality"""

import argparse

from hardbank.services.mirror_gen.local import write_mirror, write_questions
from tests.support import timelines
from tests.support.timeline_styles import SETS


def share(part, whole):
    return f"{part:,} of {whole:,} ({part / max(whole, 1):.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--timelines", type=int, default=1000, help="how many for each set")
    parser.add_argument("--show-wrong", action="store_true", help="print each wrongly keyed question with its seed")
    arguments = parser.parse_args()
    for name, styles in SETS.items():
        counts, reasons, wrong = timelines.measure(styles, range(arguments.timelines), write_mirror, write_questions)
        print(f"{name}: {arguments.timelines:,} timelines, {counts['questions']:,} questions")
        print(f"  right mirror keys:       {share(counts['mirrors_right'], counts['mirrors'])}")
        print(f"  right new keys:          {share(counts['drafts_right'], counts['drafts'])}")
        print(f"  valid mirrors written:   {share(counts['mirrors_right'], counts['valid'])}")
        for reason, count in reasons.most_common():
            print(f"    {count:5,} passed over: {reason}")
        for seed, question in wrong if arguments.show_wrong else ():
            print(f"    wrong, seed {seed}: {question.question} {list(question.options)} {question.answer}")


if __name__ == "__main__":
    main()
