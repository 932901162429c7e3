"""Whether the harness lets a capable writer and checker succeed, beside release 0.1.0: make bench-writer

A simulation. The videos' events are in their frames alone, and the model is `tests.support.lamp_model`.
"""

import argparse
import random
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from hardbank.clients.sdk import Client
from hardbank.shared.domain.questions import key_text
from hardbank.shared.names import VERDICTS
from hardbank.v1.verdict_pb2 import CRITIQUE_RESULT_PASSED
from tests.benchmarks import release
from tests.support import banks, lamp, lamp_model
from tests.support.agent import ScriptedAgent
from tests.support.model_server import ModelServer

# For each share: what it is a share of, and the least that it may be.
SHARES = {
    "valid mirrors written": ("valid mirrors", 0.8),
    "written keys that are right": ("written keys", 0.99),
    "counting keys that are right": ("counting keys", 0.99),
    "first/last keys that are right": ("first/last keys", 0.99),
    "right keys confirmed": ("right keys", 0.95),
    "wrong keys stopped": ("wrong keys", 0.95),
}
ONE_HOME_AT_A_TIME = threading.Lock()
SPENT = [f"{role} {what}" for role in ("writing:", "checking:") for what in ("calls", "frames sent")]


def record(name, video_id, question, key, others, rng, **fields):
    """Its key is never A, which the solver always picks."""
    options = rng.sample(options := list(dict.fromkeys([key, *others]))[:4], len(options))
    options = options[::-1] if options[0] == key else options
    asked = {"question": question, "options": options, "answer": "ABCD"[options.index(key)]}
    return {"question_id": f"{video_id}_{name}", "video_id": video_id, **asked, **fields}


def to_mirror(video_id, order, rng):
    """One on first or last and two on before or after. Where the order allows no mirror, the writer should decline."""
    sides = [
        f"Which colour does the lamp show right {side} {name}?"
        for name in dict.fromkeys(order)
        for side in [rng.choice(["before", "after"])]
    ]
    wordings = [f"Which colour does the lamp show {rng.choice(['first', 'last'])}?"]
    wordings += [each for each in sides if lamp.answer(each, order)][:2]
    for number, wording in enumerate(wordings):
        others = [lamp.answer(mirrored(wording), order), *order, *lamp.COLOURS]
        others = [name for name in others if name and name not in wording]
        task_type = "Action Recognition" if number else "Counting"  # A refill asks for the types that were lost.
        yield record(number, video_id, wording, lamp.answer(wording, order), others, rng, task_type=task_type)


def mirrored(wording):
    swaps = {"before": "after", "after": "before", "first?": "last?", "last?": "first?"}
    return " ".join(swaps.get(word, word) for word in wording.split())


def to_check(video_id, lit, rng):
    """Each question with its right key, and with a wrong one. A count or a last colour is what it is before the end.

    Each cites the places that support its key, as its author would.
    """
    order = [colour for _, _, colour in lit]
    anchor = rng.choice([name for name in order[:-1] if order.count(name) == 1])
    wordings = ["Which colour does the lamp show last?", f"How many times does the lamp turn {order[-1]}?"]
    for number, wording in enumerate([*wordings, f"Which colour does the lamp show right after {anchor}?"]):
        right, early = lamp.answer(wording, order), lamp.answer(wording, order[:-1])
        pool = lamp.TIMES if right in lamp.TIMES else [name for name in [*order, *lamp.COLOURS] if name != anchor]
        wrong = early if early not in (right, None) else next(each for each in pool if each != right)
        for name, key, seen in (("right", right, lit), ("wrong", wrong, lit[:-1])):
            cited = [{"start": start, "end": end} for start, end, colour in seen if colour in wording + key]
            yield record(f"{number}_{name}", video_id, wording, key, [right, wrong, *pool], rng, evidence=cited)


def campaign(folder, records, role, flags, variables):
    """Its entries, and what the model was sent."""
    home = Path(tempfile.mkdtemp(dir=folder))
    with ModelServer() as model:
        model.script = lamp_model.careful
        variables = variables | {"HARDBANK_HOME": str(home), "OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "sk-lamp"}
        bank = banks.write(home / "bank.json", records)
        report = release.hardbank(folder, "run", bank, "--materials", "videos", *flags, codes=(0, 3), **variables)
        spent = {f"{role} calls": len(model.requests), f"{role} frames sent": sum(len(r.jpegs) for r in model.requests)}
    if report["verdicts"]["undecided"]:
        sys.exit(f"Calls failed: {report}")
    with ONE_HOME_AT_A_TIME, Client(home=home) as client:
        return list(client.entries(report["campaign_id"])), Counter(spent)


def writing(folder, orders, variables):
    rng = random.Random(1)
    records = [each for video_id, order in orders.items() for each in to_mirror(video_id, order, rng)]
    with closing(ScriptedAgent()) as solver:
        solver.script = lambda request: "A"
        flags = ("--solver", solver.url, "--writer", "openai:lamp", "--rounds", 2, "--target-size", 2 * len(records))
        entries, counts = campaign(folder, records, "writing:", flags, variables)
    for entry in entries:
        question, order = entry.question, orders[entry.question.video_id]
        has_mirror = entry.verdict.HasField("mirror")
        if entry.round == 1 and lamp.answer(mirrored(question.question), order) in {*question.options} - {
            key_text(question)
        }:
            counts["valid mirrors"] += 1
            counts["valid mirrors written"] += has_mirror and is_right(entry.verdict.mirror, order)
        is_new = entry.round > 1 and entry.critique.result == CRITIQUE_RESULT_PASSED
        for written in [question] * is_new + [entry.verdict.mirror] * has_mirror:
            kinds = {"written": True, "counting": key_text(written) in lamp.TIMES}
            kinds["first/last"] = "first" in written.question or "last" in written.question
            for kind in filter(kinds.get, kinds):
                counts[f"{kind} keys"] += 1
                counts[f"{kind} keys that are right"] += is_right(written, order)
    return counts


def is_right(written, order):
    return key_text(written) == lamp.answer(written.question, order)


def checking(folder, videos, variables):
    rng = random.Random(2)
    records = [each for video_id, lit in videos.items() for each in to_check(video_id, lit, rng)]
    misses = [{"question_id": each["question_id"], "prediction": "A"} for each in records]
    flags = (
        "--solver",
        f"recorded:{banks.write(Path(tempfile.mkdtemp(dir=folder), 'misses.json'), misses)}",
        "--checker",
        "openai:lamp",
    )
    entries, counts = campaign(folder, records, "checking:", flags, variables)
    for entry in entries:
        kind = entry.question.question_id.rpartition("_")[2]
        counts[f"{kind} keys"] += 1
        counts["right keys confirmed"] += kind == "right" and entry.verdict.kept
        counts["wrong keys stopped"] += kind == "wrong" and VERDICTS[entry.verdict.kind] == "pending_review"
    return counts


def measure(folder, count, seconds, lasting, versions):
    videos = {f"v{number}": lamp.events(f"{seconds}/{number}", seconds, lasting) for number in range(count)}
    for video_id, lit in videos.items():
        lamp.render(folder / "videos" / f"{video_id}.mp4", lit, seconds)
    orders = {video_id: [colour for _, _, colour in lit] for video_id, lit in videos.items()}
    with ThreadPoolExecutor() as pool:
        runs = {
            name: (pool.submit(writing, folder, orders, env), pool.submit(checking, folder, videos, env))
            for name, env in versions.items()
        }
    found = {name: written.result() + checked.result() for name, (written, checked) in runs.items()}
    print(f"\n{count} videos of {seconds // 60} min, with events of {lasting[0]} to {lasting[1]} s")
    print(f"{'':32}" + "".join(f"{name:>22}" for name in found))
    for name, (whole, _) in SHARES.items():
        shares = (f"{each[name]} of {each[whole]} ({each[name] / (each[whole] or 1):.0%})" for each in found.values())
        print(f"{name:32}" + "".join(f"{share:>22}" for share in shares))
    for name in SPENT:
        print(f"{name:32}" + "".join(f"{each[name]:>22,}" for each in found.values()), flush=True)
    today = found["today"]
    return [name for name, (whole, least) in SHARES.items() if today[name] < least * (today[whole] or 1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", type=int, default=12, help="how many videos of 1 minute")
    parser.add_argument("--long", type=int, default=2, help="how many videos of 30 minutes")
    parser.add_argument("--lasting", type=int, nargs=2, default=(6, 40), help="seconds of an event in a long video")
    given, missed = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        versions = {"today": {}, release.COMMIT: release.unpack(Path(name, "release"))}
        for count, seconds, lasting in ((given.short, 60, (3, 4)), (given.long, 1800, given.lasting)):
            if count:
                missed += measure(Path(name, str(seconds)), count, seconds, lasting, versions)
    sys.exit(f"Below their limits: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
