"""How a question refers to its images: by their content, and by places such as <image 1> in its text."""

import re
from collections.abc import Iterator, Mapping, Sequence

from hardbank.shared import limits
from hardbank.v1.question_pb2 import Image, Question

EXTENSIONS = {
    "image/png": "png",
    "image/jpeg": "jpg",
    "image/gif": "gif",
    "image/webp": "webp",
    "image/bmp": "bmp",
    "image/tiff": "tiff",
    "image/avif": "avif",
}
FOLDER = "images"
PLACE = re.compile(r"<image ([1-9][0-9]{0,2})>")
# How our files name an image. It is the path of its file, and says all that a question needs to know of it.
REFERENCE = re.compile(rf"{FOLDER}/([0-9a-f]{{64}})\.({'|'.join(EXTENSIONS.values())})")
_MEDIA_TYPES = {extension: media_type for media_type, extension in EXTENSIONS.items()}


def reference(image: Image) -> str:
    """The path of its file in an export. One that could not be read keeps its name, so that it stays missing."""
    return f"{FOLDER}/{image.sha256}.{EXTENSIONS[image.media_type]}" if image.sha256 else image.name or "missing"


def from_reference(text: str) -> Image | None:
    found = REFERENCE.fullmatch(text)
    return found and Image(sha256=found[1], media_type=_MEDIA_TYPES[found[2]])


def carried(question: Question) -> Iterator[Image]:
    """The images to store and export with it: those that it shows, and those in its other fields, as in a solution."""
    yield from (image for image in question.images if image.sha256)
    for sha256, extension in REFERENCE.findall(question.extra_json):
        yield Image(sha256=sha256, media_type=_MEDIA_TYPES[extension])


def identities(question: Question) -> list[str]:
    """What tells its images from others."""
    return [image.sha256 or image.name for image in question.images]


def problem(question: Question) -> str:
    """Why it cannot be shown with all its images, or nothing."""
    for number, image in enumerate(question.images, 1):
        if not image.sha256:
            name = f'"{image.name}"' if image.name else number
            return f"its image {name} cannot be shown: {image.problem}"
    return ""


def storage_error(images: Sequence[Image]) -> str | None:
    if len(images) > limits.MAX_IMAGES:
        return f"the question has more than {limits.MAX_IMAGES} images"
    for image in images:
        if image.data:
            return "an image holds its data; send that with UploadImages, and give the question what that returns"
        is_sound = image.media_type in EXTENSIONS and REFERENCE.fullmatch(reference(image))
        if not (is_sound if image.sha256 else image.problem):
            return "an image needs the sha256 and media_type that UploadImages returns"
    return None


def in_places(text: str, count: int) -> Iterator[str | int]:
    """The pieces of a text, with the index of each of `count` images where it goes.

    An image follows the first mention of its place, and one that is not mentioned comes before the text. The names of
    the places stay, so that a later mention, or a reply, can refer to them. An image that so comes out of its order
    gets its name too, or "the second image" would be the first that is seen.
    """
    firsts: dict[int, int] = {}
    for place in PLACE.finditer(text):
        if int(place[1]) <= count:
            firsts.setdefault(int(place[1]) - 1, place.end())
    for at, index in enumerate(index for index in range(count) if index not in firsts):
        yield from (index,) if at == index else (f"<image {index + 1}>", index)
    start = 0
    for index, end in firsts.items():
        yield from (text[start:end], index)
        start = end
    if text[start:].strip():
        yield text[start:]


def renumbered(text: str, numbers: Mapping[int, int]) -> str:
    return PLACE.sub(lambda place: f"<image {numbers.get(int(place[1]), place[1])}>", text)


def places(*texts: str) -> list[int]:
    """The numbers that they mention, in the order of their first mentions."""
    return list(dict.fromkeys(int(number) for text in texts for number in PLACE.findall(text)))


def option_numbers(wording: str, options: Sequence[str], count: int) -> dict[int, int]:
    """New numbers for the images that only options show, so that they count up in the order that is shown.

    A number that moved with its option would show the bank's own order, and a liking for "<image 1>" would look like
    knowledge of the key.
    """
    fixed = places(wording)
    moving = [number for number in places(*options) if number <= count and number not in fixed]
    return dict(zip(moving, sorted(moving), strict=True))


def canonical(question: Question) -> Question:
    """With its options' images numbered by content, so that a copy with rotated options has the same texts."""
    if not question.images:
        return question
    moving = option_numbers(question.passage + question.question, question.options, len(question.images))
    known = identities(question)
    numbers = dict(zip(sorted(moving, key=lambda number: known[number - 1]), sorted(moving), strict=True))
    copy = Question()
    copy.CopyFrom(question)
    copy.options[:] = [renumbered(option, numbers) for option in question.options]
    for old, new in numbers.items():
        copy.images[new - 1].CopyFrom(question.images[old - 1])
    return copy


def drop_unplaced(new: Question, old: Question) -> None:
    """After an edit, an image goes with the last option that showed it. It would otherwise come before the wording."""
    mentioned = places(new.passage, new.question, *new.options)
    gone = set(option_numbers(old.passage + old.question, old.options, len(old.images))) - set(mentioned)
    kept = [number for number in range(1, len(old.images) + 1) if number not in gone]
    numbers = {number: place for place, number in enumerate(kept, 1)}
    for wording in (new, new.mirror) if new.HasField("mirror") else (new,):
        wording.question = renumbered(wording.question, numbers)
        wording.options[:] = [renumbered(option, numbers) for option in wording.options]
    new.passage = renumbered(new.passage, numbers)
    for number in sorted(gone, reverse=True):
        del new.images[number - 1]
