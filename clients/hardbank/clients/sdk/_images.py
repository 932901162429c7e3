"""Uploads the images of a bank that was read."""

from collections.abc import Iterable

from hardbank.clients.formats.containers.image_spool import ImageSpool
from hardbank.clients.sdk._connection import Stubs
from hardbank.shared.batching import MESSAGE_BUDGET
from hardbank.shared.domain.images import carried
from hardbank.v1.question_pb2 import Question
from hardbank.v1.verdict_store_pb2 import FindImagesRequest, UploadImagesRequest

_AT_ONCE = 1000


def upload_images(stubs: Stubs, questions: Iterable[Question], spool: ImageSpool) -> None:
    """Sends those that the server lacks, so an upload that was cut short goes on where it stopped."""
    images = list(
        {each.sha256: each for question in questions for each in carried(question) if spool.holds(each)}.values()
    )
    for start in range(0, len(images), _AT_ONCE):
        some = images[start : start + _AT_ONCE]
        stored = set(stubs.verdict_store.FindImages(FindImagesRequest(sha256s=[each.sha256 for each in some])).sha256s)
        lacking = [each for each in some if each.sha256 not in stored]
        files: list[bytes] = []
        for image in lacking:
            files.append(spool.read(image))
            if image is lacking[-1] or sum(map(len, files)) >= MESSAGE_BUDGET:
                stubs.verdict_store.UploadImages(UploadImagesRequest(files=files))
                files = []
