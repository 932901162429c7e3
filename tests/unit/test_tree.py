"""The shape of trees. The samples are model-written."""

from hypothesis import given, settings
from hypothesis import strategies as st

from hardbank.services.materials.tree import build_tree, build_video_tree, material_id, new_lines
from hardbank.v1.materials_pb2 import NODE_KIND_CLIP, NODE_KIND_SEGMENT, NODE_KIND_VIDEO, Cue
from tests.support.materials import as_cues

LINES = as_cues((second, second + 1, f"Line {second}") for second in [*range(12), 40])


def spans(nodes, kind):
    return [(node.start, node.end) for node in nodes if node.kind == kind]


def test_timed_text_breaks_into_segments_at_ten_lines_and_at_a_long_pause():
    nodes = build_tree("v", LINES)
    assert spans(nodes, NODE_KIND_SEGMENT) == [(0, 10), (10, 12), (40, 41)]
    assert len(spans(nodes, NODE_KIND_CLIP)) == len(LINES)


def test_ids_never_change_since_stored_verdicts_and_banks_hold_them():
    assert material_id(build_tree("v", LINES)) == "m-a8eb9e7007d59af4939e20db"


def test_timed_text_that_says_nothing_has_no_tree():
    assert build_tree("v", as_cues([(0, 1, " ")])) == build_tree("v", [Cue(id="n", end=1)]) == []


def test_stretches_with_no_text_get_clips():
    nodes = build_video_tree(as_cues([(2, 4, "a"), (4.5, 6, "b")]), [], 30)
    clips = [(node.start, node.end, node.text) for node in nodes if node.kind == NODE_KIND_CLIP]
    assert clips == [(0, 2, ""), (2, 4, "a"), (4.5, 6, "b"), (6, 14, ""), (14, 22, ""), (22, 30, "")]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.tuples(st.floats(0, 400), st.floats(0, 30), st.sampled_from(["a", "b", " "]))), st.floats(0, 400))
def test_a_video_is_covered_whole_and_loses_no_line(drawn, duration):
    cues = as_cues((start, start + length, text) for start, length, text in drawn)
    root, *nodes = build_video_tree(cues[::2], cues[1::2], duration)
    assert (root.kind, root.start, root.end) == (NODE_KIND_VIDEO, 0, duration)
    for kind, slack in ((NODE_KIND_SEGMENT, 0), (NODE_KIND_CLIP, 1)):
        reached = 0
        assert spans(nodes, kind)
        for start, end in [*spans(nodes, kind), (duration, duration)]:
            assert min(start, duration) - reached <= slack
            reached = max(reached, end)
    assert {(n.start, n.end, n.text) for n in nodes if n.text} == {
        (c.start, c.end, c.text) for c in cues if c.text != " "
    }
    assert all(node.end - node.start < 10.01 for node in nodes if node.kind == NODE_KIND_CLIP and not node.text)
    assert len({node.node_id for node in nodes}) == len(nodes)


def test_an_imported_tree_keeps_its_nodes_and_the_rest_goes_beside_them():
    scene = Cue(id="scene", start=0, end=8, children=[Cue(id="n1", start=0, end=3, text="She sits.")])
    nodes = build_video_tree([Cue(id="film", end=8, text="Tea.", children=[scene])], as_cues([(1, 2, "Hi.")]), 15)
    added = nodes[3].node_id
    assert [(node.parent_id, node.start, node.end, node.text) for node in nodes] == [
        ("", 0, 15, "Tea."),
        ("film", 0, 8, ""),
        ("scene", 0, 3, "She sits."),
        ("film", 1, 15, ""),
        (added, 1, 2, "Hi."),
        (added, 8, 15, ""),
    ]


def test_derived_ids_avoid_imported_ones():
    derived = build_video_tree([Cue(id="n", end=1, text="a")], [], 5)[0].node_id
    nodes = build_video_tree([Cue(id=derived, end=1, text="a")], [], 5)
    assert len({node.node_id for node in nodes}) == len(nodes)


def test_a_line_is_a_copy_only_with_the_same_words_at_about_the_same_time():
    sidecar = as_cues([(1, 2, "No!"), (5, 6, "♪")])
    first = as_cues([(1.3, 2, "no"), (1, 2, "Nein!"), (9, 10, "No!"), (9.5, 10, "No!"), (5, 6, "♪"), (5, 6, "…")])
    assert new_lines(sidecar, [first, as_cues([(9.2, 10, "No.")])]) == [first[1], first[2], first[3], first[5]]
