"""The limit on cached frames and clips."""

import os

from hardbank.services.materials.video.cache import FrameCache

BLOCK = 4096
BODY = b"x" * (BLOCK - 4)


def stored(root):
    return [path for path in root.rglob("*") if path.is_file()]


def test_it_never_passes_its_limit_and_keeps_what_is_in_use(tmp_path):
    cache = FrameCache(tmp_path, 20 * BLOCK)
    cache.put("used", "v/0", BODY)
    for number in range(60):
        cache.put(video := f"{number:04}", "v/0", BODY * (5 if number == 30 else 1))
        os.utime(tmp_path / "00" / video / "v" / "0", (number, number))
        assert cache.get("used", "v/0") == BODY
        assert sum(path.stat().st_size for path in stored(tmp_path)) <= 20 * BLOCK

    assert cache.get("0000", "v/0") is None and not (tmp_path / "00" / "0000").exists()
    assert len(stored(tmp_path)) >= 18


def test_a_new_process_counts_what_is_there_and_stores_nothing_larger_than_its_limit(tmp_path):
    earlier = FrameCache(tmp_path, 100 * BLOCK)
    for number in range(30):
        earlier.put("video", f"v/{number}", BODY)

    later = FrameCache(tmp_path, 10 * BLOCK)
    later.put("video", "v/new", BODY)
    later.put("video", "v/large", BODY * 11)

    assert (len(stored(tmp_path)), later.get("video", "v/new"), later.get("video", "v/large")) == (10, BODY, None)
