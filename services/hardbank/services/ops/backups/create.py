"""Makes a backup.

Every store's writers are held back until each store has a snapshot. So the backup is what a crash of all the services
at one instant would have left, and they are built to go on from that.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from datetime import UTC, datetime

from hardbank.services.ops.backups.dump import SECRETS
from hardbank.services.ops.calls import StoreStream
from hardbank.shared import names
from hardbank.shared.maintenance import results
from hardbank.shared.maintenance.archive import STORES, Writer
from hardbank.shared.rpc.peers import Peers
from hardbank.v1 import maintenance_pb2 as pb
from hardbank.v1.maintenance_pb2 import DumpStoreRequest
from hardbank.v1.ops_pb2 import OperationResult


async def back_up(
    peers: Peers, write: Callable[[bytes], Awaitable[object]], result: OperationResult, *, with_videos: bool
) -> str:
    writer = Writer(with_videos=with_videos)

    async def pass_on(data: bytes) -> None:
        if data:
            await write(data)
            results.count(result, bytes=len(data))

    with ExitStack() as calls:
        streams = {store: StoreStream(peers, store, "DumpStore", calls) for store in STORES}
        for store, stream in streams.items():
            await stream.ask(DumpStoreRequest(step=pb.DUMP_STEP_OPEN, store=store, without_files=not with_videos))
        for store in sorted(streams, key=lambda name: name != "verdict_store"):  # The busiest is the slowest to hold.
            await streams[store].ask(DumpStoreRequest(step=pb.DUMP_STEP_HOLD))
        writer.manifest.time = datetime.now(UTC)
        for stream in streams.values():
            await stream.send(DumpStoreRequest(step=pb.DUMP_STEP_SEND))
        for store, stream in streams.items():
            if revisions := (await stream.answer()).revisions:
                writer.manifest.revisions[store] = dict(revisions)
            while (part := await stream.receive()) is not None:
                if part.HasField("note"):
                    results.note(result, part.note.kind, part.note.text)
                    if part.note.kind != SECRETS:
                        results.count(result, videos_left_out=1)
                else:
                    await pass_on(await asyncio.to_thread(writer.add, part.member, part.data))
    await pass_on(writer.finish())
    for sha256 in writer.damaged:
        results.note(result, "damaged_video", f"The video {sha256} is damaged, so it is not in the backup.")
        results.count(result, videos_left_out=1)
    videos = len(writer.manifest.videos())
    results.count(result, tables=len(writer.manifest.members) - videos, videos=videos)
    held = names.counted(videos, "video file") if with_videos else "the video files left out"
    if lacking := result.counts.get("videos_left_out"):
        held += f", and without {lacking:,} missing or damaged"
    return f"Backed up the state of {writer.manifest.time:%Y-%m-%d %H:%M:%S} UTC, with {held}."
