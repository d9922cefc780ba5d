"""Videos whose content tells the time, so that a test can check what was decoded.

A frame is 128x96: a red top left corner on green, then eight bars that spell the frame's number in binary.
The sound is a tone of 400 Hz that rises by 200 Hz each second.
"""

import av
import numpy as np

FPS = 25
RED, GREEN = (255, 0, 0), (40, 180, 80)
X264 = {"g": "25", "bf": "3", "sc_threshold": "0", "b_strategy": "0", "preset": "veryfast"}


def picture(number):
    pixels = np.full((96, 128, 3), 32, np.uint8)
    pixels[:32], pixels[:32, :32] = GREEN, RED
    pixels[32:64] = np.repeat(np.unpackbits(np.uint8(number % 256)) * 255, 16)[:, None]
    return pixels


def number_of(pixels):
    height, width, _ = pixels.shape
    return int(np.packbits(pixels[height // 2, (np.arange(8) * 2 + 1) * width // 16, 0] > 128)[0])


def tones(seconds, rate):
    time = np.arange(round(seconds * rate)) / rate
    return (12000 * np.sin(2 * np.pi * (400 + 200 * np.floor(time)) * time)).astype(np.int16)


def pitch_of(sound, rate):
    return round(int(np.abs(np.fft.rfft(sound, rate)).argmax()), -1)


def write(
    path,
    *,
    frames=range(100),
    draw=picture,
    codec="libx264",
    options=X264,
    pixels="yuv420p",
    colours=None,
    prepare=lambda stream: None,
    sound=None,
    rate=48000,
    layout="mono",
    sound_codec="aac",
    sound_start=0.0,
    start=0.0,
    **container_options,
):
    """Write these frame numbers, and int16 `sound` of shape (samples,) or (samples, channels).

    `start` is the timestamp of frame 0 in seconds, and `prepare` may tag the video stream.
    """
    with av.open(str(path), "w", **container_options) as container:
        packets = []
        if len(frames):
            height, width, _ = draw(0).shape
            video = container.add_stream(codec, FPS, dict(options), width=width, height=height, pix_fmt=pixels)
            video.codec_context.thread_count = 1
            prepare(video)
        if sound is not None:
            audio = container.add_stream(sound_codec, rate, layout=layout)
            frame = av.AudioFrame.from_ndarray(sound.reshape(1, -1), "s16", layout)
            frame.sample_rate, frame.pts = rate, round((start + sound_start) * rate)
            packets += audio.encode(frame) + audio.encode(None)
        for number in frames:
            frame = av.VideoFrame.from_ndarray(draw(number), "rgb24").reformat(format=pixels, **colours or {})
            frame.pts = number + round(start * FPS)
            packets += video.encode(frame)
        if len(frames):
            packets += video.encode(None)
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def remux(source, target, keep=lambda packet: packet, **container_options):
    """Copy a file's packets into another container. `keep` may change a packet, or drop it by returning None."""
    with av.open(str(source)) as reader, av.open(str(target), "w", **container_options) as writer:
        streams = [writer.add_stream_from_template(stream) for stream in reader.streams]
        for packet in reader.demux():
            stream = streams[packet.stream_index]
            if packet.size and (packet := keep(packet)) is not None:
                packet.stream = stream
                writer.mux(packet)
    return target


def cut(path, start=0.0, end=1.0):
    """Keep a share of a file's bytes, in whole packets of a transport stream."""
    data = path.read_bytes()
    path.write_bytes(data[int(len(data) * start) // 188 * 188 : int(len(data) * end) // 188 * 188])
    return path
