"""Peak memory on an hour of video, as a ratio to a minute of it. Linux only.

python -m tests.benchmarks.video_memory
"""

import argparse
import multiprocessing
import random
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import grpc
from PIL import Image, ImageChops

from hardbank.clients.sdk._connection import Stubs
from hardbank.clients.sdk._materials import MaterialFiles
from hardbank.shared.rpc.channels import service_options
from tests.support.materials import Materials
from tests.support.processes import Shell
from tests.support.videos import write_video

_RATE = 25
_LOOP_SECONDS = 10
_FRAMES = 64


def write_loop(path):
    noise = Image.frombytes("RGB", (160, 90), random.Random(0).randbytes(160 * 90 * 3)).resize((640, 360))
    pictures = ((number / _RATE, ImageChops.offset(noise, number)) for number in range(_LOOP_SECONDS * _RATE))
    return write_video(path, pictures, rate=_RATE, keyframe_every=2 * _RATE)


def repeat(loop, path, minutes):
    """Copies the packets over and over, which is far quicker than encoding so long a video."""
    path.parent.mkdir()
    with av.open(str(path), "w") as output, av.open(str(loop)) as template:
        stream = output.add_stream_from_template(template.streams.video[0])
        for offset in range(0, minutes * 60, _LOOP_SECONDS):
            with av.open(str(loop)) as source:
                for packet in source.demux():
                    if packet.size:
                        shift = round(offset / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        output.mux(packet)
    return path


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def timed(work):
    started = time.perf_counter()
    return work(), time.perf_counter() - started


def use(address, folder, minutes):
    """Runs in a process of its own, whose peak is the client's."""
    with grpc.insecure_channel(address, service_options(address)) as channel:
        stubs = Stubs(channel)
        materials = Materials(stubs)
        files = MaterialFiles(folder / "v.mp4", ["v"], folder / "client", print)
        set_id, upload = timed(lambda: files.upload(stubs))
        _, rerun = timed(lambda: files.upload(stubs))
        material = materials.listed(set_id)["v"]
        frames, decode = timed(lambda: materials.frames(material, count=_FRAMES))
        cached, hit = timed(lambda: materials.frames(material, count=_FRAMES))
    assert (round(material.duration), len(frames), cached) == (minutes * 60, _FRAMES, frames)
    return peak_megabytes("self"), upload, rerun, decode, hit


def measure(loop, minutes):
    path = repeat(loop, loop.parent / str(minutes) / "v.mp4", minutes)
    time.sleep(3)  # The client remembers no hash of a file that was only just written.
    shell = Shell(path.parent)
    shell.cold = True  # A fork would start with all that the launcher has loaded.
    try:
        server = shell.serve("materials")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as client:
            figures = client.submit(use, server.address, path.parent, minutes).result()
        return path.stat().st_size / 2**20, peak_megabytes(server.process.pid), *figures
    finally:
        shell.close()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder:
        loop = write_loop(Path(folder) / "loop.mp4")
        short, long = measure(loop, 1), measure(loop, minutes)
    names = ["file MB", "server peak MB", "client peak MB", "upload s", "upload again s"]
    names += [f"{_FRAMES} frames s", "the same again s"]
    print(f"{'':18}{'1 min':>9}{f'{minutes} min':>9}{'ratio':>8}")
    for name, one, other in zip(names, short, long, strict=True):
        print(f"{name:18}{one:9.2f}{other:9.2f}{other / one:8.2f}")


if __name__ == "__main__":
    main()
