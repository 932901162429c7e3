"""Materials' trees of timed text, through real gRPC. The samples are model-written."""

import math
import uuid
from array import array

import pytest

from hardbank.shared import limits
from hardbank.v1 import materials_pb2 as pb
from tests.support.materials import Materials, refused, video

DAY = [(0, 4, "A woman boils water."), (4, 9, "A dog chases a ball."), (30, 34, "A man repairs a bicycle.")]


@pytest.fixture
def materials(stubs):
    return Materials(stubs)


def test_the_same_content_gives_the_same_ids_however_it_is_sent(materials):
    whole = materials.upload(video("a", DAY), video("b", DAY[:1]), video("copy", DAY))
    split = materials.upload(video("copy", DAY), video("b", DAY[:1]), video("a", DAY[2:]), video("a", DAY[::-1]))
    assert whole == split
    listed = materials.listed(whole)
    assert list(listed) == ["a", "b", "copy"]
    assert listed["a"].material_id == listed["copy"].material_id != listed["b"].material_id
    assert materials.upload(video("a", DAY), video("b", DAY[:1])) != whole


def test_timed_text_is_described_and_has_no_frames(materials):
    material = materials.add(cues=DAY)
    described = pb.Material(material_id=material.material_id, node_count=6, duration=34, has_text=True)
    assert materials.rpc.GetMaterial(pb.GetMaterialRequest(material_id=material.material_id)).material == described
    with refused("FAILED_PRECONDITION", "NO_VIDEO"):
        materials.frames(material, count=1)
    with refused("FAILED_PRECONDITION", "NO_VIDEO"):
        materials.rpc.ReadMedia(pb.ReadMediaRequest(material_id=material.material_id))


def test_node_ids_survive_an_edit_elsewhere(materials):
    before, after = materials.add(cues=DAY), materials.add(cues=[*DAY[:2], (30, 34, "A man sells a bicycle.")])
    assert before.material_id != after.material_id
    same = [old.node_id == new.node_id for old, new in zip(*map(materials.nodes, (before, after)), strict=True)]
    assert same == [True] * 5 + [False]


def test_an_imported_tree_keeps_its_ids_and_shape(materials):
    shots = [pb.Cue(id="n2", start=5, end=9, text="She sits."), pb.Cue(id="n1", start=0, end=5, text="She enters.")]
    scene = pb.Cue(id="scene", start=0, end=9, text="A kitchen.", children=shots)
    nodes = materials.nodes(materials.add(cues=[pb.Cue(id="film", start=0, end=9, children=[scene])]))
    assert [(node.node_id, node.parent_id, node.kind) for node in nodes] == [
        ("film", "", pb.NODE_KIND_VIDEO),
        ("scene", "film", pb.NODE_KIND_SEGMENT),
        ("n1", "scene", pb.NODE_KIND_CLIP),
        ("n2", "scene", pb.NODE_KIND_CLIP),
    ]


def walk_pages(call, request, field):
    found = []
    while True:
        page = call(request)
        found.append(list(getattr(page, field)))
        if not page.next_page_token:
            return found
        request.page_token = page.next_page_token


def test_lists_come_in_pages(materials):
    set_id = materials.upload(*(video(f"v{number}", DAY) for number in (3, 1, 4, 0, 2)))
    request = pb.ListMaterialsRequest(material_set_id=set_id, page_size=2)
    found = walk_pages(materials.rpc.ListMaterials, request, "materials")
    assert [[each.video_id for each in page] for page in found] == [["v0", "v1"], ["v2", "v3"], ["v4"]]

    long = materials.add(cues=[(second, second + 1, f"Line {second}") for second in range(200)])
    found = walk_pages(materials.rpc.ListNodes, pb.ListNodesRequest(material_id=long.material_id), "nodes")
    assert [len(page) for page in found] == [100, 100, 21]
    assert [node for page in found for node in page] == materials.nodes(long)


def test_a_page_token_holds_only_for_its_own_list(materials):
    one, other = materials.add(cues=DAY), materials.add(cues=DAY[:2])
    token = materials.rpc.ListNodes(pb.ListNodesRequest(material_id=one.material_id, page_size=1)).next_page_token
    for fields in ({"page_token": token}, {"page_token": "?"}, {"page_size": -1}):
        with refused("INVALID_ARGUMENT", "BAD_PAGE"):
            materials.rpc.ListNodes(pb.ListNodesRequest(material_id=other.material_id, **fields))


def test_search_goes_by_meaning(materials):
    found = materials.search(materials.add(cues=DAY), "a puppy playing fetch", "fixing a bike", limit=2)
    assert [result.hits[0].node.text for result in found.results] == [DAY[1][2], DAY[2][2]]
    for result in found.results:
        best, second = result.hits
        assert best.score > second.score
    assert (found.searched.start, found.searched.end) == (0, 34)


@pytest.mark.parametrize(
    ("clip", "starts"), [((3, 5), {0, 4}), ((4, 30), {4}), ((31, 31), {30}), ((10, 20), set()), ((50, 60), set())]
)
def test_search_stays_inside_the_clip(materials, clip, starts):
    found = materials.search(materials.add(cues=DAY), "fixing a bike", clip=clip)
    [result] = found.results
    assert {hit.node.start for hit in result.hits} == starts
    assert found.HasField("searched") == bool(starts)


@pytest.mark.parametrize(
    ("lines", "phrases"),
    [
        (
            ["她把钥匙藏进抽屉", "她把抽屉锁好，拿走钥匙", "厨师翻炒蘑菇", "厨师清洗螃蟹", "邮递员敲窗户"],
            {"钥匙藏进": 0, "拿走钥匙": 1, "蘑菇": 2, "清洗螃蟹": 3, "谁在敲窗？": 4},
        ),
        (
            ["彼女は冷蔵庫を開ける", "彼女は封筒を開ける", "犬がボールを追う", "猫が椅子で眠る"],
            {"冷蔵庫": 0, "封筒を開ける": 1, "ﾎﾞｰﾙ": 2, "椅子で眠": 3},
        ),
        (["वह दिन भर सोता है", "वह दान देता है", "แมวกินปลา", "หมากินข้าว"], {"दिन": 0, "दान": 1, "กินปลา": 2}),
        (
            [
                "The dog bites.",
                "A man bites the dog, then drives off to buy paint",
                "We wait. " * 200 + "Gate B12 opens.",
            ],
            {"bites the DOG": 1, "gate b12": 2},
        ),
    ],
    ids=["Chinese", "Japanese", "Hindi and Thai", "English"],
)
def test_search_finds_the_words_themselves_in_any_script(materials, lines, phrases):
    material = materials.add(cues=[(at, at + 1, line) for at, line in enumerate(lines)])

    found = materials.search(material, *phrases, "?!", limit=1)

    *best, wordless = (result.hits[0] for result in found.results)
    assert [hit.node.start for hit in best] == list(phrases.values())
    assert (best[0].word_overlap, wordless.word_overlap) == (1, 0)


def test_embeddings_are_those_that_search_uses(materials):
    embedded = materials.rpc.EmbedTexts(pb.EmbedTextsRequest(texts=["fixing a bike", DAY[2][2]]))
    query, line = (array("f", vector) for vector in embedded.vectors)
    hit = materials.search(materials.add(cues=DAY), "fixing a bike").results[0].hits[0]
    assert sum(a * b for a, b in zip(query, line, strict=True)) == pytest.approx(hit.score, abs=1e-5)
    assert math.hypot(*query) == pytest.approx(1, abs=1e-5)


def test_a_request_id_repeats_only_with_the_same_content(materials):
    request_id = uuid.uuid4().hex
    first = materials.upload(video("v", DAY, request_id=request_id))
    assert materials.upload(video("v", DAY, request_id=request_id)) == first
    with refused("INVALID_ARGUMENT", "REQUEST_ID_REUSED"):
        materials.upload(video("v", DAY[:1], request_id=request_id))


def nested(depth):
    return pb.Cue(text="a", children=[nested(depth - 1)] if depth > 1 else [])


@pytest.mark.parametrize(
    ("messages", "reason", "saying"),
    [
        ([], "EMPTY_UPLOAD", ""),
        ([video("v", [(0, 1, " ")])], "EMPTY_UPLOAD", "no timed text"),
        ([video("", DAY)], "BAD_CUE", "video_id"),
        ([video("a", DAY), video("b", DAY), video("a", DAY)], "BAD_CUE", "follow one another"),
        ([video("v", [(2, 1, "a")])], "BAD_CUE", 'video "v": the cue at 2 s'),
        ([video("v", [(math.nan, 1, "a")])], "BAD_CUE", "no stretch"),
        ([video("v", [(0, math.inf, "a")])], "BAD_CUE", "no stretch"),
        ([video("v", [(0, 1, "a" * (limits.MAX_TEXT_LENGTH + 1))])], "BAD_CUE", "too long"),
        ([video("v", [pb.Cue(id="n", text="a")] * 2)], "BAD_CUE", 'repeats the id "n"'),
        ([video("v", [nested(limits.MAX_TREE_DEPTH + 1)])], "BAD_CUE", "nested"),
        ([video("v", [pb.Cue()] * 1000)] * 201, "TOO_LARGE", "200,000 cues"),
    ],
)
def test_a_bad_upload_is_refused_with_its_cause(materials, messages, reason, saying):
    with refused("INVALID_ARGUMENT", reason, saying):
        materials.upload(*messages)


@pytest.mark.parametrize(
    ("queries", "fields"),
    [([], {}), (["a"] * 65, {}), (["a"], {"limit": 51}), (["a"], {"limit": -1}), (["a"], {"clip": (5, 1)})],
)
def test_a_bad_search_is_refused(materials, queries, fields):
    material = materials.add(cues=DAY)
    with refused("INVALID_ARGUMENT", ""):
        materials.search(material, *queries, **fields)


def test_unknown_ids_are_not_found(materials):
    rpc, unknown = materials.rpc, {"material_id": "m-unknown"}
    for call, request in [
        (rpc.GetMaterial, pb.GetMaterialRequest(**unknown)),
        (rpc.ListNodes, pb.ListNodesRequest(**unknown)),
        (rpc.Search, pb.SearchRequest(queries=["a"], **unknown)),
        (rpc.GetFrames, pb.GetFramesRequest(count=1, **unknown)),
        (rpc.ReadMedia, pb.ReadMediaRequest(**unknown)),
    ]:
        with refused("NOT_FOUND", "NO_SUCH_MATERIAL", "m-unknown"):
            call(request)
    with refused("NOT_FOUND", "NO_SUCH_MATERIAL_SET"):
        materials.listed("s-unknown")
