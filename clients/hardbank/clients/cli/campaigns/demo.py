"""`hardbank demo`."""

from typing import TYPE_CHECKING, Annotated

import typer

from hardbank.clients.cli import options, terminal
from hardbank.clients.cli.campaigns.run import Preset

if TYPE_CHECKING:
    from hardbank.v1.verdict_pb2 import Entry


def demo(
    preset: Annotated[Preset, typer.Option(help="How much evidence the gates need.")] = Preset.STRICT,
    out: options.Out = None,
    json: options.Json = False,
    server: options.Server = None,
    home: options.Home = None,
) -> None:
    """Harden a small model-written sample bank, with the local solver, writer and checker."""
    from hardbank.clients.cli.campaigns.following import exit_code, follow_campaign
    from hardbank.clients.demo import CONFIG, FOLDER, start_demo
    from hardbank.clients.presentation.files import check_writable
    from hardbank.v1.campaign_pb2 import PAUSE_CAUSE_UNSPECIFIED

    with options.Where(server, home, CONFIG).client() as client:
        check_writable(out or client.home)
        terminal.err(f"The sample bank and its timelines are model-written. They are in {FOLDER}.")
        campaign = start_demo(client, preset=preset)
        report = follow_campaign(client, campaign, out, as_json=json)
        _explain(campaign.campaign_id, list(client.entries(campaign.campaign_id)))
    code = exit_code(report.campaign)
    # Leaving questions for a person is what the demo sets out to show.
    only_waits = code == terminal.EXIT_UNFINISHED and report.campaign.pause_cause == PAUSE_CAUSE_UNSPECIFIED
    raise typer.Exit(0 if only_waits else code)


def _explain(campaign_id: str, entries: list["Entry"]) -> None:
    from hardbank.clients.cli.campaigns.following import command_line
    from hardbank.v1 import verdict_pb2 as pb

    def having(kind: int) -> list["Entry"]:
        return [entry for entry in entries if entry.verdict.kind == kind]

    blind, easy, habit = map(
        having, (pb.VERDICT_KIND_FILTERED_BLIND, pb.VERDICT_KIND_FILTERED_TOO_EASY, pb.VERDICT_KIND_FILTERED_NO_FLIP)
    )
    written = [entry for entry in entries if entry.origin == pb.ORIGIN_GENERATED]
    terminal.err(
        f"\nThe solver answered {len(blind)} questions without their video, {len(easy)} with it, and {len(habit)} by "
        f"habit, so those were dropped.\nThe writer wrote {len(written)} new ones, of which "
        f"{sum(entry.verdict.kept for entry in written)} were kept."
    )
    if held := having(pb.VERDICT_KIND_PENDING_REVIEW):
        wrong = [entry for entry in held if entry.verdict.review_priority > 1]
        terminal.err(
            f"The checker held {len(held)} for a person, and on {len(wrong)} it agrees with the solver against the key:"
        )
        for entry in wrong:
            terminal.err(f"  {entry.question.question} {entry.verdict.reason}")
    for entry in habit[:1]:
        terminal.err(f"See how one was judged: {command_line('explain', campaign_id, entry.question.question_id)}")
    terminal.err(f"See it all in a browser: {command_line('console')}")
