"""How often a comparison reports a change in a simulated agent. Run: python -m tests.benchmarks.false_alarms"""

import random
from collections import Counter

from hardbank.services.comparison.paired import pair
from hardbank.v1.trial_pb2 import Trial
from hardbank.v1.verdict_pb2 import OUTCOME_ANSWERED

SCENARIOS = 4


def period(chance, sizes, ease, drop):
    """Each period the agent has a good or a bad day on each video, which moves all of that video's questions."""
    trials = []
    for video, size in enumerate(sizes):
        odds = ease[video] + chance.choice((-0.3, 0.3)) - drop
        trials += [
            Trial(
                question_id=f"{video}_{at}",
                video_id=str(video),
                scenario=str(at % SCENARIOS),
                outcome=OUTCOME_ANSWERED,
                choice=int(chance.random() >= odds),
            )
            for at in range(size)
        ]
    return trials


def rates(runs, videos, drop=0.0, seed=0):
    chance, alarms = random.Random(seed), Counter()
    for _ in range(runs):
        sizes = [chance.randint(2, 16) for _ in range(videos)]
        ease = [chance.uniform(0.35, 0.65) for _ in range(videos)]
        paired = pair(period(chance, sizes, ease, 0), period(chance, sizes, ease, drop))
        alarms["overall"] += paired.overall.significant
        alarms["any"] += any(each.significant for each in (paired.overall, *paired.scenarios.values()))
        alarms["mcnemar"] += paired.overall.p_value < 0.05
    return {name: count / runs for name, count in alarms.items()}


if __name__ == "__main__":
    for videos in (5, 15, 40):
        print(f"{videos} videos, unchanged: {rates(1000, videos)}", flush=True)
    print(f"40 videos, 25 points worse: {rates(100, 40, drop=0.25)}")
