"""An image is changed on its way to a model only where the vendor would refuse it, or misread it."""

import io

import PIL.Image
import pytest
from PIL import ExifTags

from hardbank.shared.domain.images import in_places
from hardbank.shared.domain.replies import read_choice
from hardbank.shared.errors import CallFailedError, InvalidInputError
from hardbank.shared.image_files import describe
from hardbank.shared.models.images import for_model
from tests.support.pictures import picture


async def sent(data, spec, frames=0):
    image = describe(data)
    image.data = data
    (found,) = await for_model([image], spec, frames)
    return found


def saved(drawn, kind, **options):
    drawn.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "size", "spec", "frames", "expected"),
    [
        ("png", (9000, 2), "openai:m", 0, None),
        ("gif", (20, 20), "openai:m", 0, None),
        ("webp", (20, 20), "gemini:m", 0, None),
        ("jpeg", (4000, 8), "anthropic:m", 19, None),
        ("gif", (20, 20), "gemini:m", 0, ("PNG", (20, 20))),
        ("bmp", (20, 20), "openai:m", 0, ("PNG", (20, 20))),
        ("png", (16000, 4), "anthropic:m", 0, ("PNG", (8000, 2))),
        ("jpeg", (4000, 8), "anthropic:m", 20, ("JPEG", (2000, 4))),
        ("png", (1200, 1100), "anthropic:m", 0, ("JPEG", (1200, 1100))),
    ],
)
async def test_what_each_vendor_gets(kind, size, spec, frames, expected):
    found = await sent(data := picture(1, kind, size), spec, frames)
    opened = PIL.Image.open(io.BytesIO(found.data))
    assert found.media_type == opened.get_format_mimetype()
    assert (None if found.data == data else (opened.format, opened.size)) == expected


@pytest.mark.parametrize(("mode", "dark", "light"), [("RGBA", (0, 0, 0, 255), (0, 0, 0, 0)), ("I;16", 300, 60000)])
@pytest.mark.parametrize("kind", ["tiff", "png"])
async def test_an_image_keeps_its_contrast_in_a_decoder_that_knows_only_rgb(mode, dark, light, kind):
    drawn = PIL.Image.new(mode, (2, 1), light)
    drawn.putpixel((0, 0), dark)
    found = PIL.Image.open(io.BytesIO((await sent(saved(drawn, kind), "openai:m")).data)).convert("L")
    assert (found.getpixel((0, 0)) < 5, found.getpixel((1, 0)) > 250) == (True, True)


async def test_a_photograph_is_turned_upright_and_an_opaque_image_is_left_alone():
    (exif := PIL.Image.Exif())[ExifTags.Base.Orientation] = 6
    found = await sent(saved(PIL.Image.new("RGB", (16, 8)), "jpeg", exif=exif), "openai:m")
    assert PIL.Image.open(io.BytesIO(found.data)).size == (8, 16)
    opaque = saved(PIL.Image.new("RGBA", (4, 4), "red"), "png")
    assert (await sent(opaque, "openai:m")).data == opaque


@pytest.mark.parametrize("kind", ["gif", "tiff", "webp"])
async def test_a_model_is_not_shown_the_first_frame_in_place_of_all(kind):
    first, second = (PIL.Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    with pytest.raises(CallFailedError, match="several frames or pages"):
        await sent(saved(first, kind, save_all=True, append_images=[second]), "openai:m")


def test_a_small_file_of_too_many_pixels_is_refused():
    with pytest.raises(InvalidInputError, match="100 million pixels"):
        describe(saved(PIL.Image.new("1", (10_001, 10_000)), "png"))


def test_each_image_comes_once_after_its_first_mention_or_else_first():
    parts = in_places("Is <image 3> in <image 3>, <image 9> or <image 1>?", 3)
    assert list(parts) == ["<image 2>", 1, "Is <image 3>", 2, " in <image 3>, <image 9> or <image 1>", 0, "?"]
    assert list(in_places("Which? <image 3>", 3)) == [0, 1, "Which? <image 3>", 2]


@pytest.mark.parametrize("reply", ["<image 2>", "B. <image 2>", "The answer is <image 2>.", "<answer>B</answer>"])
def test_a_reply_may_name_an_option_by_its_image(reply):
    assert read_choice(reply, ["<image 1>", "<image 2>"]) == 1
