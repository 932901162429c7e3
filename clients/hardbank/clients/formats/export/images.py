"""The images of an export. Records name each by its reference, and its bytes are fetched only as they are written."""

from collections.abc import Callable, Iterable
from functools import partial

from hardbank.shared.domain.images import carried, reference
from hardbank.shared.errors import NotFoundError
from hardbank.v1.question_pb2 import Image, Question

ImageBytes = Callable[[Image], bytes]  # Raises NotFoundError for an image that it does not have.


def no_images(image: Image) -> bytes:
    raise NotFoundError(f"the image {reference(image)} is not at hand", reason="NO_SUCH_IMAGE")


def image_files(questions: Iterable[Question], image_bytes: ImageBytes) -> dict[str, Callable[[], bytes]]:
    """The files to write beside records that hold references, by their paths."""
    return {reference(image): partial(image_bytes, image) for each in questions for image in carried(each)}
