"""Backs up a server while a campaign runs as fast as it can, restores that, and finishes the campaign from there."""

import argparse
import threading
import time
from contextlib import closing
from pathlib import Path

from hardbank.v1.ops_pb2 import OPERATION_STATE_SUCCEEDED
from tests.benchmarks.workload import CONCURRENCY, conclude, workload
from tests.support import reviews
from tests.support.sites import Site


def timed(call, *arguments, **options):
    started = time.monotonic()
    operation = call(*arguments, **options)
    if operation.state != OPERATION_STATE_SUCCEEDED:
        raise SystemExit(operation.summary)
    return operation, time.monotonic() - started


def peak_megabytes(site):
    status = Path(f"/proc/{site.server.process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=20_000)
    parser.add_argument("--database-url", help="of an empty PostgreSQL database")
    args = parser.parse_args()
    with workload(args.questions, 0, 0) as work:
        profiles = f"hardbank: {{profiles: {{m: {{spec: 'openai:m', base_url: '{work.url}'}}}}}}"
        (work.folder / "hardbank.yaml").write_text(profiles)
        with closing(Site(work.folder, args.database_url)) as site:
            client, backup, waits, stop = site.client, work.folder / "backup.zip", [], threading.Event()

            def keep_writing():
                while not stop.wait(0.02):
                    started = time.monotonic()
                    reviews.doubted(client)
                    waits.append(time.monotonic() - started)

            campaign_id = client.start(work.folder / "bank.json", solver="m", concurrency=CONCURRENCY).campaign_id
            while client.report(campaign_id).calls.attempts_made < 0.8 * args.questions:
                time.sleep(0.5)
            (writer := threading.Thread(target=keep_writing)).start()
            _, backing_up = timed(site.ops.back_up, backup)
            stop.set()
            writer.join()
            first = client.follow(campaign_id)
            restore, restoring = timed(site.ops.restore, backup, confirm=True)
            held = client.report(campaign_id).calls.attempts_made
            client.resume(campaign_id)
            second = client.follow(campaign_id)
            print(f"{restore.result.counts['rows']:,} rows, {backup.stat().st_size / 1e6:.1f} MB, {held:,} attempts")
            print(f"backup {backing_up:.1f} s, the slowest write meanwhile {max(waits):.2f} s")
            print(f"restore {restoring:.1f} s, the server's peak {peak_megabytes(site):.0f} MB")
    same = first.campaign.output_bank.content_hash == second.campaign.output_bank.content_hash
    conclude(("the restored campaign ends with the same bank", same and first.overall == second.overall))


if __name__ == "__main__":
    main()
