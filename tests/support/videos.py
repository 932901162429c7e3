"""Small real videos, made with PyAV, and ways to tell what a frame shows."""

import io
from fractions import Fraction

import av
from PIL import Image

RED, GREEN, BLUE, WHITE = (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)

_CODECS = {".webm": "libvpx", ".ogv": "libvpx", ".mpg": "mpeg2video", ".wmv": "wmv2", ".avi": "mpeg4"}
_BITS = 16
_MILLISECOND = Fraction(1, 1000)


def plain(colour, size=(64, 32)):
    return Image.new("RGB", size, colour)


def numbered(number, size=(128, 32)):
    """A picture whose stripes spell a number under 65,536, which `number_in` reads back."""
    stripes = Image.frombytes("L", (_BITS, 1), bytes(255 * (number >> bit & 1) for bit in range(_BITS)))
    return stripes.resize(size, Image.Resampling.NEAREST).convert("RGB")


def number_in(jpeg):
    stripes = Image.open(io.BytesIO(jpeg)).convert("L").resize((_BITS, 1), Image.Resampling.BOX)
    return sum(1 << bit for bit, level in enumerate(stripes.tobytes()) if level > 127)


def colour_in(jpeg, x=0.5, y=0.5):
    """The nearest pure colour, at shares of the width and height."""
    image = Image.open(io.BytesIO(jpeg)).convert("RGB")
    return tuple(255 * (level > 127) for level in image.getpixel((int(image.width * x), int(image.height * y))))


def write_counter(path, seconds, *, rate=10, start=0, size=(128, 32), **settings):
    """Frame n shows the number n, from n / rate seconds after the start."""
    pictures = ((start + number / rate, numbered(number, size)) for number in range(round(seconds * rate)))
    return write_video(path, pictures, rate=rate, **settings)


def write_video(
    path,
    pictures,
    *,
    rate=10,
    codec=None,
    keyframe_every=12,
    rotation=0,
    mirrored=False,
    pixel_aspect=None,
    subtitles=(),
    sound=0,
    muxer=None,
    title=None,
):
    """Takes (seconds, image) pairs, subtitle tracks that are lists of (start, end, text), and seconds of silence."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=muxer or {}) as container:
        video = container.add_stream(codec or _CODECS.get(path.suffix, "libx264"), rate=rate)
        if title:
            container.metadata["title"] = video.metadata["title"] = title
        encoder = video.codec_context
        encoder.gop_size, encoder.thread_count, encoder.bit_rate = keyframe_every, 1, 400_000
        encoder.time_base = Fraction(1, rate) if path.suffix in (".mpg", ".avi", ".ogv") else _MILLISECOND
        encoder.options = {"x264-params": "scenecut=0:b-adapt=0:bframes=2:subme=1", "sc_threshold": "1000000000"}
        if pixel_aspect:
            encoder.sample_aspect_ratio = pixel_aspect
        if rotation or mirrored:
            video.set_display_rotation(rotation, hflip=mirrored)
        others = [packet for track in subtitles for packet in _subtitle_packets(container, track, path.suffix)]
        audio = container.add_stream("aac", rate=8000, layout="mono") if sound else None
        for seconds, image in pictures:
            if not encoder.is_open:
                video.width, video.height = image.size
            frame = av.VideoFrame.from_image(image)
            frame.pts, frame.time_base = round(seconds / encoder.time_base), encoder.time_base
            container.mux(_lasting(video.encode(frame), rate))
        container.mux(_lasting(video.encode(), rate))
        container.mux([*others, *(_silence(audio, sound) if audio else [])])
    return path


def _lasting(packets, rate):
    for packet in packets:
        packet.duration = round(1 / (rate * packet.time_base))
    return packets


def _silence(stream, seconds):
    frame = av.AudioFrame("s16", "mono", round(seconds * 8000))
    frame.planes[0].update(bytes(frame.planes[0].buffer_size))
    frame.sample_rate, frame.pts = 8000, 0
    return [*stream.encode(frame), *stream.encode()]


def _subtitle_packets(container, track, suffix):
    stream = container.add_mux_stream({".mp4": "mov_text", ".webm": "webvtt"}.get(suffix, "subrip"))
    stream.time_base = _MILLISECOND
    for start, end, text in track:
        data = text if isinstance(text, bytes) else text.encode()
        packet = av.Packet(len(data).to_bytes(2) + data if suffix == ".mp4" else data)
        packet.stream, packet.time_base = stream, _MILLISECOND
        packet.pts = packet.dts = round(start * 1000)
        packet.duration = round((end - start) * 1000)
        yield packet
