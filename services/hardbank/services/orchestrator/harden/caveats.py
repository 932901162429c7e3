"""What a hardening campaign did and did not check, in plain words."""

from hardbank.shared.domain.thresholds import most_tries
from hardbank.v1.campaign_pb2 import Campaign
from hardbank.v1.gates_pb2 import Race
from hardbank.v1.report_pb2 import Report


def checks(campaign: Campaign, report: Report) -> list[str]:
    rules, audit = campaign.harden.settings.thresholds, report.audit
    solvers = ", ".join(each.name for each in (campaign.solver, *campaign.panel))
    made = {
        f"Too easy: {_race(rules.cheat)}, with the material, by {solvers}.": True,
        f"Answerable without the material: {_race(rules.blind)}.": rules.HasField("blind"),
        "Answered by habit, wherever a question has an axis and a valid mirror.": True,
        f"Each kept key, by {campaign.checker.name} or by a person: {_race(rules.key)}.": campaign.HasField("checker"),
        f"Hardness, by {campaign.holdout.name}, which took no part.": campaign.HasField("holdout_result"),
        f"A random sample of {audit.error_rate.count:,} kept questions, by people.": audit.error_rate.count,
        "Shortcuts that need no understanding, before and after.": campaign.HasField("findings"),
    }
    return [check for check, done in made.items() if done]


def caveats(campaign: Campaign, report: Report) -> list[str]:
    rules, audit = campaign.harden.settings.thresholds, report.audit
    skipped, undecided = report.overall.verdicts["flip_skipped"], audit.asked - audit.error_rate.count
    copied = report.overall.verdicts["not_gated"] * campaign.harden.settings.keep_ungated
    open_points = {
        "Each gate gave the solver one try, so a guess can drop a hard question: one time in four, with four "
        "options.": most_tries(rules.cheat) == 1,
        "No question was asked without its material, so some may not need it.": not rules.HasField("blind"),
        "The keys were not checked, and a question with a wrong key always looks hard.": not campaign.HasField(
            "checker"
        ),
        f"{skipped:,} of the kept questions had no valid mirror, and may be answered by habit.": skipped,
        "The solver that filtered this bank scores low on it by construction. Only a solver that took no part can "
        "show that the bank is hard, and none was run.": not campaign.HasField("holdout_result"),
        f"{copied:,} questions of other task types were copied in unchecked.": copied,
        "No person has looked at a sample of the kept questions.": not audit.asked,
        f"{undecided:,} of the audit sample's {audit.asked:,} questions still wait for a person.": undecided,
    }
    return [caveat for caveat, applies in open_points.items() if applies]


def _race(rule: Race) -> str:
    return "one try" if most_tries(rule) == 1 else f"{rule.right} right before {rule.wrong} wrong"
