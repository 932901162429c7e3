"""Videos that a vendor holds for its model. Each is uploaded once for a key, and again when the vendor has lost it.

The handles are in the call store, numbered from 0 for each video and key, so every process and campaign finds them.
"""

import asyncio
import json
import tempfile
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass

import grpc

from hardbank.shared.calls.slots import LeasedSlots
from hardbank.shared.calls.store import CallStore
from hardbank.shared.errors import CallFailedError, HaltedError, PreconditionError
from hardbank.shared.hashing import digest
from hardbank.shared.models.errors import ModelHaltedError, RequestRefusedError
from hardbank.shared.models.metered import Account, Model
from hardbank.shared.models.types import Upload
from hardbank.shared.rpc.peers import Peers
from hardbank.shared.rpc.status import from_rpc_error
from hardbank.v1.decision_pb2 import DECISION_KIND_GENERATE, Decision
from hardbank.v1.materials_pb2 import ExportVideoRequest, ReadMediaRequest
from hardbank.v1.verdict_pb2 import ModelCall
from hardbank.v1.verdict_store_pb2 import RecordRequest

_VERSION = 1  # Raise it with any change to what is uploaded.
_SLOWEST_BYTES_A_SECOND = 100_000
_MOST_PROCESSING_SECONDS = 1800
_FIRST_WAIT, _LONGEST_WAIT = 0.2, 5.0
_REFUSED_SECONDS = 60
_REMEMBERED = 1024


@dataclass
class _Known:
    """What this process knows of one video at one vendor."""

    turn: LeasedSlots  # Held while its upload is looked for or made.
    ready: Upload | None = None
    refusal: str = ""  # Kept for a while, so that the video's other questions do not each convert or upload it in vain.
    refused_until: float = 0


class Uploads:
    def __init__(self, peers: Peers, call_store: CallStore) -> None:
        self._peers = peers
        self._call_store = call_store
        self._known: OrderedDict[str, _Known] = OrderedDict()

    async def get(
        self, model: Model, account: Account, material_id: str, *, lasting: float, lost: Upload | None = None
    ) -> Upload:
        """An upload that is ready, and that is kept for `lasting` more seconds. `lost` is one that has just failed."""

        def usable(upload: Upload | None) -> Upload | None:
            return upload if upload and upload != lost and upload.expires > time.time() + lasting else None

        with _as_call_errors():
            media = await self._peers.materials.ReadMedia(ReadMediaRequest(material_id=material_id, length=1))
        address = model.client.provider.address
        key = digest("upload", _VERSION, media.sha256, address.base_url, address.key, address.headers)
        known = self._recall(key)
        if ready := usable(known.ready):
            return ready
        async with known.turn:
            if ready := usable(known.ready):
                return ready
            if time.monotonic() < known.refused_until:
                raise CallFailedError(known.refusal, reason="VIDEO_REFUSED")
            number, stored = await self._latest(account, key)
            try:
                with _as_call_errors():
                    known.ready = await self._ready(model, account, material_id, f"{key}/{number}", usable(stored))
            except (CallFailedError, RequestRefusedError) as error:
                known.refusal, known.refused_until = str(error), time.monotonic() + _REFUSED_SECONDS
                raise
            return known.ready

    def _recall(self, key: str) -> _Known:
        if key not in self._known:
            self._known[key] = _Known(LeasedSlots(self._peers, f"upload/{key}", 1))
        self._known.move_to_end(key)
        if len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return self._known[key]

    async def _latest(self, account: Account, key: str) -> tuple[int, Upload | None]:
        """The next number, and the handle before it."""
        number, latest = 0, None
        while call := await self._call_store.find_model_call(account.campaign_id, f"{key}/{number}", reuse=True):
            number, latest = number + 1, Upload(**json.loads(call.completion_json))
        return number, latest

    async def _ready(self, model: Model, account: Account, material_id: str, key: str, stored: Upload | None) -> Upload:
        """The stored upload, or else a new one, whose handle is stored under `key`."""
        if stored:
            with suppress(RequestRefusedError):
                return await self._processed(model, account, stored)
        return await self._processed(model, account, await self._upload(model, account, material_id, key))

    async def _upload(self, model: Model, account: Account, material_id: str, key: str) -> Upload:
        account.before_call()
        await self._call_store.require_budget(account.campaign_id, account.limits)
        client = model.client
        with tempfile.TemporaryFile() as file:
            request = ExportVideoRequest(material_id=material_id, max_bytes=client.provider.max_video_bytes)
            async for chunk in self._peers.materials.ExportVideo(request):
                await asyncio.to_thread(file.write, chunk.data)
            size = file.tell()
            upload = await client.retried(
                lambda: client.provider.upload_video(file, chunk.content_type),
                timeout=_timeout(account) + size / _SLOWEST_BYTES_A_SECOND,
                max_tries=account.limits.max_tries,
            )
        trail: list[Decision] = []
        with model.audit.decision("upload_video", DECISION_KIND_GENERATE, trail, model=model.name) as note:
            until = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(upload.expires))
            note.say(f"The video was uploaded as {upload.name}, which is kept until {until}.", bytes=size)
        # Like the preflight, it prepares calls and is no reply. It is stored before the wait, which a kill may end.
        call = ModelCall(campaign_id=account.campaign_id, key=key, role="preflight")
        call.completion_json = json.dumps(asdict(upload))
        await self._call_store.record(RecordRequest(model_calls=[call], decisions=trail))
        return upload

    async def _processed(self, model: Model, account: Account, upload: Upload) -> Upload:
        """Waits while the vendor processes it. Raises RequestRefusedError when it is gone, or was no use."""
        client, wait, deadline = model.client, _FIRST_WAIT, time.monotonic() + _MOST_PROCESSING_SECONDS
        while time.monotonic() < deadline:
            if await client.retried(
                lambda: client.provider.video_is_ready(upload),
                timeout=_timeout(account),
                max_tries=account.limits.max_tries,
            ):
                return upload
            account.before_call()
            await asyncio.sleep(wait)
            wait = min(2 * wait, _LONGEST_WAIT)
        message = f"{model.name} was still processing the video after {_MOST_PROCESSING_SECONDS // 60} minutes"
        raise CallFailedError(message, reason="VIDEO_REFUSED")


@contextmanager
def _as_call_errors() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        if isinstance(failure := from_rpc_error(error), PreconditionError):  # Only this video is at fault.
            raise CallFailedError(str(failure), reason=failure.reason) from error
        raise
    except ModelHaltedError as error:
        raise HaltedError(str(error), reason=error.reason) from error


def _timeout(account: Account) -> float:
    return account.limits.timeout.ToNanoseconds() / 1e9
