"""Runs the demo, and tells its result in one screen. Every count and example is read from the campaign's verdicts."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from hardbank.clients.cli import options, terminal
from hardbank.clients.cli.campaigns import following
from hardbank.clients.cli.campaigns.progress import Progress
from hardbank.clients.cli.summaries import print_report
from hardbank.clients.demo import CONFIG, start_demo
from hardbank.clients.presentation import files
from hardbank.clients.sdk import Client
from hardbank.shared.domain.questions import key_text
from hardbank.shared.gates.key import keys_go_unchecked
from hardbank.v1 import campaign_pb2
from hardbank.v1 import verdict_pb2 as pb
from hardbank.v1.verdict_pb2 import Entry


def run_demo(where: options.Where, preset: str, out: Path | None, *, as_json: bool) -> int:
    """Returns the exit code. Leaving questions for a person is what the demo sets out to show, so that is a success."""
    say = terminal.err if as_json else terminal.out
    with Client(
        server=where.server, home=where.home, config=CONFIG, on_warning=terminal.warn, on_note=lambda _: None
    ) as client:
        files.check_writable(out or client.home)
        terminal.err("Hardening a model-written sample bank against a small local agent, the solver.")
        campaign_id = start_demo(client, preset=preset).campaign_id
        out = following.results_folder(client, campaign_id, out)
        with following.pausing_on_signals(client, campaign_id), Progress(only_bar=True) as progress:
            report = client.follow(campaign_id, out=out, on_progress=progress.show)
        campaign = report.campaign
        if as_json:
            print_report(report, as_json=True)
        if campaign.state == campaign_pb2.CAMPAIGN_STATE_COMPLETED:
            client.acknowledge(campaign_id)
        elif campaign.state != campaign_pb2.CAMPAIGN_STATE_WAITING_FOR_REVIEW:
            following.say_how_to_go_on(campaign)
            return following.exit_code(campaign)
        for line in _story(list(client.entries(campaign_id)), campaign):
            say(line)
    say(f"Every verdict is in {out / files.REPORT_HTML}")
    say(f"To browse and review: {following.command_line('console')}")
    return 0


def _story(entries: Sequence[Entry], campaign: campaign_pb2.Campaign) -> Iterator[str]:
    def having(kind: int) -> list[Entry]:
        return [entry for entry in entries if entry.verdict.kind == kind]

    written = [entry for entry in entries if entry.origin == pb.ORIGIN_GENERATED]
    easy, blind = having(pb.VERDICT_KIND_FILTERED_TOO_EASY), having(pb.VERDICT_KIND_FILTERED_BLIND)
    habit, held = having(pb.VERDICT_KIND_FILTERED_NO_FLIP), having(pb.VERDICT_KIND_PENDING_REVIEW)
    kept, new = ([entry for entry in group if entry.verdict.kept] for group in (entries, written))
    given = len(entries) - len(written)
    yield f"hardbank judged {given} given questions, and {len(written)} that it wrote to refill the bank."

    yield ""
    unseen = f", {len(blind)} of them answered without the video" if blind else ""
    yield f"Too easy: {len(easy) + len(blind)} dropped{unseen}"
    for entry in easy[:1]:
        yield f"  {entry.question.question}"
        yield f'  The solver says "{key_text(entry.question)}", which is right.'

    yield ""
    yield f"Answered by habit: {len(habit)} dropped"
    for entry in habit[:1]:
        yield f"  {entry.question.question}"
        yield f"  {entry.verdict.mirror.question} (its mirror)"
        yield f'  The solver says "{entry.verdict.pick}" to both, though their answers differ.'

    if held:
        yield ""
        yield f"Perhaps broken: {len(held)} held for a person"
        entry = max(held, key=lambda entry: entry.verdict.review_priority)
        yield f"  {entry.question.question}"
        if entry.verdict.review_priority > 1:
            yield f'  The key is "{key_text(entry.question)}", but solver and checker say "{entry.verdict.pick}".'
        else:
            yield f"  {entry.verdict.reason}"
    elif keys_go_unchecked(campaign):
        yield ""
        yield "No key was checked, so a question with a wrong key is kept as if it were hard."

    yield ""
    yield f"Newly written, and missed by the solver: {len(new)} kept"
    for entry in new[:1]:
        yield f"  {entry.question.question}"
        yield f'  The key is "{key_text(entry.question)}", and the solver says "{entry.verdict.pick}".'

    yield ""
    if others := len(entries) - sum(map(len, (easy, blind, habit, held, kept))):
        yield f"Left out for other reasons, such as a repeated option: {others}"
    waiting = f", and {len(held)} under review" if held else ""
    yield (
        f"The new bank has {len(kept) - len(new)} given and {len(new)} new questions{waiting}. "
        f"Its target is {campaign.target_size}."
    )
