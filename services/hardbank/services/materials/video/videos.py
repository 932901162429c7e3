"""Work on stored video files, off the event loop and a few at a time. PyAV loads on first use."""

import asyncio
import os
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import TypeVar

from hardbank.services.materials import store
from hardbank.services.materials.media import MediaFolder
from hardbank.services.materials.video.cache import FrameCache
from hardbank.services.materials.video.facts import CHECKS, MICROSECONDS, BadVideoError, Facts
from hardbank.services.materials.video.sampling import Sampling, media_error
from hardbank.shared.config.settings import HardbankSection
from hardbank.shared.database.engine import Database
from hardbank.shared.errors import InvalidInputError
from hardbank.shared.memo import Memo
from hardbank.v1.materials_pb2 import ExportVideoResponse, Frame, GetFramesRequest, Media, ReadMediaResponse
from hardbank.v1.question_pb2 import Clip

T = TypeVar("T")

_DECODERS = min(os.cpu_count() or 1, 8)
_MAX_FRAME_BYTES = 24 * 1024 * 1024  # Of one response.
_CHUNK_BYTES = 1024 * 1024
_CONVERT_SECONDS = 60
_VERSION = 2  # Raise it with any change to which frame is chosen, or to how it is drawn.


class Videos:
    def __init__(self, database: Database, config: HardbankSection) -> None:
        self.folder = MediaFolder(config)
        self._db = database
        self._cache = FrameCache(config.home.absolute() / "frames", round(config.frame_cache_mb * 1e6))
        self._converting = asyncio.Lock()  # One clip at a time, so that solvers' frames still find a decoder.
        self._threads = ThreadPoolExecutor(_DECODERS, thread_name_prefix="decode")
        self._running: set[Event] = set()
        self._facts = Memo(self._load_facts, size=64)

    async def facts(self, media: Media) -> Facts:
        """Raises MEDIA_ERROR for a file that cannot be used."""
        with _naming(media):
            return await self._facts.get(media.sha256)

    async def frames(self, media: Media, request: GetFramesRequest) -> list[Frame]:
        facts = await self.facts(media)
        sampling = Sampling(request, media.name, facts.seconds)
        batch = _Batch(sampling, self._cache, media.sha256)
        if missing := await asyncio.to_thread(batch.take_cached):  # So that a hit never queues behind a decoder.
            with _naming(media):
                await self._run(partial(batch.decode, self.folder.path(media.sha256), facts, missing))
        return sampling.arrange(batch.found)

    async def read(self, media: Media, offset: int, length: int) -> ReadMediaResponse:
        facts = await self.facts(media)
        with _naming(media):
            data, size = await asyncio.to_thread(self.folder.read, media.sha256, offset, length)
        return ReadMediaResponse(data=data, size=size, content_type=facts.content_type, sha256=media.sha256)

    async def export(self, media: Media, max_bytes: int) -> AsyncIterator[ExportVideoResponse]:
        facts = await self.facts(media)
        with _naming(media), tempfile.TemporaryDirectory(prefix="hardbank-") as folder:
            work = partial(_export, self.folder.path(media.sha256), facts, max_bytes, Path(folder) / "video.mp4")
            path, content_type = await self._run(work)
            with path.open("rb") as file:
                while data := await asyncio.to_thread(file.read, _CHUNK_BYTES):
                    yield ExportVideoResponse(data=data, content_type=content_type)

    async def clip(self, media: Media, clip: Clip) -> bytes:
        """A WebM file of the stretch, as far as the video lasts."""
        facts = await self.facts(media)
        times = range(*(round(min(time, facts.seconds) * MICROSECONDS) for time in (clip.start, clip.end)))
        if not times:
            raise media_error(media.name, f"it ends at {facts.seconds:g} s, before the clip starts at {clip.start:g} s")
        name = f"v{_VERSION}-clips/{times.start}-{times.stop}"

        def convert(stop: Event) -> bytes:
            from hardbank.services.materials.video.export import for_browsers

            if (webm := self._cache.get(media.sha256, name)) is None:  # The request before it may have made it.
                webm = for_browsers(self.folder.path(media.sha256), facts, times, stop)
                self._cache.put(media.sha256, name, webm)
            return webm

        if cached := await asyncio.to_thread(self._cache.get, media.sha256, name):
            return cached
        with _naming(media):
            try:
                async with asyncio.timeout(_CONVERT_SECONDS), self._converting:
                    return await self._run(convert)
            except TimeoutError:
                raise BadVideoError(f"the clip was not converted within {_CONVERT_SECONDS} s") from None

    async def has_sound(self, media: Media) -> bool:
        audible, _ = await self._db.read(lambda db: store.find_sound(db, media.sha256))
        if audible is None:
            from hardbank.services.materials.video.sound import is_audible

            audible = await self._listen(media, is_audible)
            await self._db.write(partial(store.add_sound, sha256=media.sha256, audible=audible))
        return audible

    async def sound_levels(self, media: Media) -> bytes:
        _, found = await self._db.read(lambda db: store.find_sound(db, media.sha256))
        if found is None and await self.has_sound(media):
            from hardbank.services.materials.video.sound import levels

            found = await self._listen(media, levels)
            await self._db.write(partial(store.add_sound, sha256=media.sha256, audible=True, levels=found))
        return found or b""

    async def sound(self, media: Media, part: Clip) -> bytes:
        """A WAV file."""
        from hardbank.services.materials.video.sound import excerpt

        return await self._listen(media, partial(excerpt, part))

    def close(self) -> None:
        for stop in self._running:
            stop.set()
        self._threads.shutdown(cancel_futures=True)

    async def _listen(self, media: Media, work: Callable[[Path, Facts, Event], T]) -> T:
        facts = await self.facts(media)
        with _naming(media):
            return await self._run(partial(work, self.folder.path(media.sha256), facts))

    async def _load_facts(self, sha256: str) -> Facts:
        stored = await self._db.read(lambda db: store.find_facts(db, sha256))
        if stored and stored.checks >= CHECKS:
            return stored
        facts = await self._run(partial(_probe, self.folder.path(sha256)))
        await self._db.write(lambda db: store.add_facts(db, sha256, facts))
        return facts

    async def _run(self, work: Callable[[Event], T]) -> T:
        """A thread cannot be cancelled, so the work gets an event that tells it to stop."""
        self._running.add(stop := Event())
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, work, stop)
        finally:
            stop.set()
            self._running.remove(stop)


class _Batch:
    """The frames of one request, by the time that was asked for."""

    def __init__(self, sampling: Sampling, cache: FrameCache, sha256: str) -> None:
        self.found: dict[int, Frame] = {}
        self._uses = Counter(sampling.times())
        self._max_side = sampling.max_side
        self._cache = cache
        self._sha256 = sha256
        self._size = 0

    def take_cached(self) -> list[int]:
        """Returns the other times, in order."""
        for time in self._uses:
            if stored := self._cache.get(self._sha256, self._name(time)):
                self._add(time, Frame.FromString(stored))
        return sorted(self._uses.keys() - self.found.keys())

    def decode(self, path: Path, facts: Facts, times: list[int], stop: Event) -> None:
        from hardbank.services.materials.video.decoder import FrameReader, render

        with closing(FrameReader(path, facts, stop)) as reader:
            for time in times:
                frame = render(reader.frame_at(time), facts, self._max_side)
                self._cache.put(self._sha256, self._name(time), frame.SerializeToString())
                self._add(time, frame)

    def _name(self, time: int) -> str:
        return f"v{_VERSION}-{self._max_side}/{time}"

    def _add(self, time: int, frame: Frame) -> None:
        self.found[time] = frame
        self._size += frame.ByteSize() * self._uses[time]
        if self._size > _MAX_FRAME_BYTES:
            message = f"the frames take more than {_MAX_FRAME_BYTES >> 20} MiB; ask for fewer or smaller ones"
            raise InvalidInputError(message, reason="TOO_LARGE")


def _probe(path: Path, stop: Event) -> Facts:
    from hardbank.services.materials.video.probe import probe

    return probe(path, stop)


def _export(path: Path, facts: Facts, max_bytes: int, target: Path, stop: Event) -> tuple[Path, str]:
    from hardbank.services.materials.video.export import export

    return export(path, facts, max_bytes, target, stop)


@contextmanager
def _naming(media: Media) -> Iterator[None]:
    try:
        yield
    except BadVideoError as error:
        raise media_error(media.name, error) from error
    except OSError as error:
        cause = f"the server's copy cannot be read ({error.strerror}); upload the materials again"
        raise media_error(media.name, cause) from error
