"""Measures how many dropped questions repair returns to a bank, and whether one with two right options gets in.

It is a simulation. The solver follows word overlap and then length. The writer plants a second right option in a
quarter of its repairs, and the critic passes everything. Each script reads only what it is sent.
"""

import argparse
import tempfile
from pathlib import Path

from hardbank.clients.sdk import Client
from hardbank.shared.domain.questions import key_text
from hardbank.shared.domain.repairs import REPAIRABLE
from tests.benchmarks.workload import conclude
from tests.support import banks, repairing
from tests.support.model_server import ModelServer

LEAST_RETURNED, PLANTED_SHARE = 0.5, 0.25
RUNS = [("basic", repairing.check), ("basic", repairing.check_hastily), ("strict", repairing.check)]


def measure(folder, stories, preset, checker):
    records, timelines = repairing.bank(stories, as_video=lambda number: number % 2)
    for video_id, cues in timelines.items():
        banks.write(folder / "materials" / f"{video_id}.json", cues)
    with ModelServer() as server:
        server.script = repairing.cast(writer=repairing.Writer(PLANTED_SHARE), checker=checker)
        roles = ("solver", "writer", "checker")
        profiles = {role: {"spec": f"openai:{role}", "base_url": server.url, "frames": 0} for role in roles}
        profiles["solver"]["mode"] = "one_call"
        config = banks.write(folder / "hardbank.yaml", {"hardbank": {"profiles": profiles}})
        with Client(home=folder / "home", config=config, on_warning=lambda _: None) as client:
            options = {"materials": folder / "materials", "preset": preset, "rounds": 3, "audit_sample": 0}
            report = client.harden(
                banks.write(folder / "bank.json", records), repair=True, **options, **{role: role for role in roles}
            )
            entries = list(client.entries(report.campaign.campaign_id))

    def right(question):
        text = question.passage or " ".join(cue["text"] for cue in timelines[question.video_id])
        return repairing.right_options(text, question.question, question.options)

    repairs = [entry for entry in entries if entry.HasField("repair")]
    planted = [entry for entry in repairs if len(right(entry.question)) > 1]
    kept, found = [entry for entry in repairs if entry.verdict.kept], report.campaign.findings.repairs
    return {
        "dropped": sum(entry.round == 1 and entry.verdict.kind in REPAIRABLE for entry in entries),
        "written": len(repairs),
        "returned": len(kept),
        "planted": len(planted),
        "planted and not easy": sum(entry.verdict.kind not in REPAIRABLE for entry in planted),
        "unsound and kept": sum(right(entry.question) != [key_text(entry.question)] for entry in kept),
        "calls for each kept": round(found.calls / max(found.survived, 1), 1),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stories", type=int, default=20, help="Each has four questions.")
    stories, findings = parser.parse_args().stories, []
    for preset, checker in RUNS:
        with tempfile.TemporaryDirectory() as folder:
            found = measure(Path(folder), stories, preset, checker)
        name = f"{preset}, {checker.__name__}"
        print(f"{name}: " + ", ".join(f"{what} {count}" for what, count in found.items()), flush=True)
        share, tested = found["returned"] / found["dropped"], found["planted and not easy"]
        findings += [
            (f"{name}: {share:.0%} came back (at least {LEAST_RETURNED:.0%})", share >= LEAST_RETURNED),
            (f"{name}: none of {tested} planted repairs got in", tested > 0 and not found["unsound and kept"]),
        ]
    conclude(*findings)


if __name__ == "__main__":
    main()
