"""A form's files are taken only after its key, and only up to the cap."""

import tracemalloc

import pytest
from starlette.requests import Request

from hardbank.clients.console.web.forms import read_form
from hardbank.clients.console.web.uploads import uploads_of
from hardbank.shared import limits
from hardbank.shared.errors import InvalidInputError, NotAllowedError

KEY = b'--b\r\nContent-Disposition: form-data; name="form_key"\r\n\r\nours\r\n'
END = b"--b--\r\n"


def file_part(name, content):
    return f'--b\r\nContent-Disposition: form-data; name="f"; filename="{name}"\r\n\r\n'.encode() + content + b"\r\n"


async def received(chunks, length=""):
    """Takes from `chunks` only what the console asks for."""

    async def receive():
        chunk = next(chunks, b"")
        return {"type": "http.request", "body": chunk, "more_body": bool(chunk)}

    headers = {"content-type": "multipart/form-data; boundary=b", "cookie": "hardbank_form=ours"}
    pairs = [(name.encode(), value.encode()) for name, value in (headers | {"content-length": length}).items()]
    return await read_form(Request({"type": "http", "headers": pairs}, receive), with_files=True)


@pytest.mark.parametrize(
    ("start", "length", "refusal", "most_read"),
    [
        (b"", "", NotAllowedError, 1),
        (KEY.replace(b"ours", b"theirs"), "", NotAllowedError, 1),
        (KEY, "100000", InvalidInputError, 0),
        (KEY, "", InvalidInputError, 10),
    ],
    ids=["no key", "wrong key", "stated size", "unstated size"],
)
async def test_an_upload_is_refused_before_the_rest_is_read(monkeypatch, start, length, refusal, most_read):
    monkeypatch.setattr(limits, "MAX_UPLOAD_BYTES", 10_000)
    chunks = iter([start + file_part("a", b"x" * 1000), *[file_part("b", b"x" * 1000)] * 98, KEY + END])
    with pytest.raises(refusal):
        await received(chunks, length)
    assert 100 - len(list(chunks)) == most_read


async def test_many_small_files_arrive_whole_and_do_not_fill_memory():
    contents = [b"", *(bytes([at]) * (300_000 + at) for at in range(60)), b"", b"last"]
    body = KEY + b"".join(file_part(at, content) for at, content in enumerate(contents)) + END
    tracemalloc.start()
    try:
        form = await received(body[at : at + 250_000] for at in range(0, len(body), 250_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    with uploads_of(form) as uploads:
        assert [path.read_bytes() for path in uploads.each("f")] == contents
    await form.data.close()
    assert peak < len(body) / 3
