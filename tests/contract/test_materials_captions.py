"""Joining captions into a stored video, on a real database. The samples are model-written."""

from pathlib import Path

import pytest

from hardbank.services.materials import store, upload
from hardbank.services.materials.derived import add_captions, store_set
from hardbank.services.materials.video_tree import caption_spans
from hardbank.services.materials.videos import Videos
from hardbank.shared.database.engine import open_database
from hardbank.shared.errors import InvalidInputError, PreconditionError
from hardbank.shared.rpc.paging import Page
from hardbank.v1 import materials_pb2 as pb
from tests.support.materials import media_messages, video
from tests.support.videos import write_counter


async def stream(messages):
    for message in messages:
        yield message


@pytest.fixture
async def database(tmp_path):
    async with open_database(tmp_path, "materials", Path(store.__file__).parent / "migrations") as opened:
        yield opened


@pytest.fixture
async def uploaded(database, tmp_path):
    """A video of 30 s with one subtitle, and timed text alone."""
    videos = Videos(database, tmp_path)
    data = write_counter(tmp_path / "v.mkv", 30, rate=2, subtitles=[[(1, 2, "Hello.")]]).read_bytes()
    media = pb.Media(sha256=await videos.folder.receive(stream(media_messages(data))), name="v.mkv")
    messages = [video("film", media=media), video("text", [(0, 1, "Hello.")])]
    response = await upload.receive(database, videos, stream(messages))
    videos.close()
    return await listed(database, response.material_set_id)


async def listed(database, set_id):
    return (await database.read(lambda db: store.list_materials(db, set_id, Page(pb.ListMaterialsRequest()))))[0]


async def nodes_of(database, material):
    return await database.read(lambda db: store.all_nodes(db, material.material_id))


async def test_captions_make_a_new_material_of_the_same_video(database, uploaded):
    film, text = uploaded
    before = await nodes_of(database, film)
    captions = dict(zip(caption_spans(before), ["A door opens.", " ", "A cat sits."], strict=True))
    captioned = await add_captions(database, film.material_id, captions, video_id="film")

    clips = [node for node in await nodes_of(database, captioned) if node.kind == pb.NODE_KIND_CLIP]
    assert [(node.start, node.end, node.text) for node in clips] == [
        (0, 10, "A door opens."),
        (1, 2, "Hello."),
        (10, 20, ""),
        (20, 30, "A cat sits."),
    ]
    assert await nodes_of(database, film) == before
    assert clips[1].node_id in {node.node_id for node in before}
    assert await database.read(
        lambda db: store.get_media(db, captioned.material_id) == store.get_media(db, film.material_id)
    )
    assert await add_captions(database, captioned.material_id, captions, video_id="film") == captioned
    assert await add_captions(database, film.material_id, {}, video_id="film") == film

    broken = pb.Material(video_id="broken", problem="broken.mp4: it is empty")
    assert await listed(database, await store_set(database, [text, captioned, broken])) == [broken, captioned, text]


async def test_bad_captions_and_sets_are_refused(database, uploaded):
    film, text = uploaded
    with pytest.raises(PreconditionError, match="no video file"):
        await add_captions(database, text.material_id, {(0, 1): "A cat."})
    with pytest.raises(InvalidInputError, match="no stretch"):
        await add_captions(database, film.material_id, {(2, 1): "A cat."})
    for members in ([], [film, film], [pb.Material(material_id=film.material_id)]):
        with pytest.raises(InvalidInputError, match="video_id"):
            await store_set(database, members)
