"""Orientation, shape and colour of the decoded frames."""

from fractions import Fraction

import av
import numpy as np
import pytest

from semvid_kernels.video import VideoError, probe_video, read_video

from .clips import frame_numbers, numbered_frame, write_clip

COLOURS = np.array([[220, 30, 30], [30, 200, 60], [40, 60, 220], [235, 235, 235]])


def quadrants(width, height):
    right, low = np.arange(width) >= width / 2, np.arange(height) >= height / 2
    return COLOURS[2 * low[:, None] + right].astype(np.uint8)


def assert_quadrants(frame, tolerance=12):
    height, width, _ = frame.shape
    found = [frame[height * y // 4, width * x // 4] for y in (1, 3) for x in (1, 3)]
    np.testing.assert_allclose(np.array(found, int), COLOURS, atol=tolerance)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_phone_clips_come_out_upright(tmp_path, degrees, mirrored):
    # A player turns the stored picture counter-clockwise by `degrees`, then mirrors it.
    upright = quadrants(48, 80)
    stored = np.rot90(upright[:, ::-1] if mirrored else upright, -degrees // 90).copy()
    clip = write_clip(
        tmp_path / "clip.mov",
        [stored] * 30,
        configure=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored),
    )
    info = probe_video(clip)
    assert (info.width, info.height) == (48, 80)
    for max_side, shape in ((None, (80, 48, 3)), (40, (40, 24, 3))):
        frame = read_video(clip, times=[2.7], max_side=max_side).frames[0]
        assert frame.shape == shape
        assert_quadrants(frame)


@pytest.mark.parametrize(("degrees", "shape"), [(0, (48, 96)), (90, (96, 48))])
def test_non_square_pixels(tmp_path, degrees, shape):
    def configure(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(degrees)

    stored = np.rot90(quadrants(48, 64), -1).copy() if degrees else quadrants(64, 48)
    frame = read_video(write_clip(tmp_path / "clip.mp4", [stored], configure=configure)).frames[0]
    assert frame.shape[:2] == shape
    assert_quadrants(frame)


@pytest.mark.parametrize("size", [(16, 16), (31, 639), (639, 31), (65, 49)])
@pytest.mark.parametrize(("codec", "pix_fmt"), [("libvpx-vp9", "yuv420p"), ("libx264", "yuv444p")])
def test_odd_and_tiny_sizes(tmp_path, size, codec, pix_fmt):
    clip = write_clip(tmp_path / "clip.mkv", [quadrants(*size)] * 2, codec=codec, pix_fmt=pix_fmt)
    frames = read_video(clip, fps=None, max_side=1000).frames
    assert frames.shape == (2, size[1], size[0], 3)
    assert_quadrants(frames[1])
    smallest = read_video(clip, max_side=8).frames.shape[1:3]
    assert max(smallest) == 8 and min(smallest) >= 1


@pytest.mark.parametrize("restart_clock", [False, True])
def test_change_of_size_midway(tmp_path, restart_clock):
    clip = tmp_path / "clip.ts"
    with clip.open("wb") as file:
        for part, size in enumerate([(64, 48), (128, 96), (32, 48)]):
            frames = [numbered_frame(20 * part + number, size) for number in range(20)]
            times = 1 + np.arange(20) / 10 + (0 if restart_clock else 2 * part)
            file.write(write_clip(tmp_path / "part.ts", frames, times=times).read_bytes())

    video = read_video(clip, times=[0.5, 3.5, 5.5])
    assert video.frames.shape == (3, 48, 64, 3)
    assert frame_numbers(video.frames[:2]) == [5, 35]
    assert frame_numbers(video.frames[2:, :, 16:48]) == [55]  # centred, not stretched
    assert not video.frames[2, :, :16].any() and not video.frames[2, :, 48:].any()
    np.testing.assert_array_equal(read_video(clip, times=[5.5]).frames[0], video.frames[2])


def yuv_clip(path, rgb, weights, full_range, bits, **tags):
    """Encode RGB in 0..1 by the standards' formulas, not by FFmpeg's converter."""
    red, blue = weights
    luma = rgb @ [red, 1 - red - blue, blue]
    chroma = [(rgb[..., 2] - luma) / (2 - 2 * blue), (rgb[..., 0] - luma) / (2 - 2 * red)]
    offset, luma_span, chroma_span = (0, 255, 255) if full_range else (16, 219, 224)
    planes = [offset + luma_span * luma, *(128 + chroma_span * c[::2, ::2] for c in chroma)]

    pix_fmt, dtype = ("yuv420p", np.uint8) if bits == 8 else ("yuv420p10le", np.uint16)
    frame = av.VideoFrame(rgb.shape[1], rgb.shape[0], pix_fmt)
    for plane, values in zip(frame.planes, planes, strict=True):
        padded = np.zeros((plane.height, plane.line_size // dtype().nbytes), dtype)
        padded[:, : plane.width] = np.round(values * 2 ** (bits - 8))
        plane.update(padded)

    def configure(stream):
        for name, value in (tags | {"color_range": 2 if full_range else 1}).items():
            setattr(stream.codec_context, name, value)

    return write_clip(path, [frame], pix_fmt=pix_fmt, options={"qp": "1"}, configure=configure)


BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(
    ("tag", "weights"), [(1, BT709), (2, BT601), (3, BT601), (6, BT601), (9, BT2020), (10, BT2020)]
)
def test_colours_follow_the_matrix_and_range(tmp_path, tag, weights, full_range, bits):
    rgb = quadrants(64, 48) / 255
    clip = yuv_clip(tmp_path / "clip.mp4", rgb, weights, full_range, bits, colorspace=tag)
    assert_quadrants(read_video(clip).frames[0], tolerance=3)
    assert_quadrants(read_video(clip, max_side=32).frames[0], tolerance=3)


def test_hdr10_white_is_white(tmp_path):
    rgb = np.zeros((48, 64, 3))
    rgb[:, 32:] = 0.58  # reference white, 203 nits, which read as SDR would be a grey of 148
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": 16}
    frame = read_video(yuv_clip(tmp_path / "clip.mp4", rgb, BT2020, False, 10, **tags)).frames[0]
    assert frame[24, 8].max() < 5 and frame[24, 56].min() > 230


def test_a_matrix_that_ffmpeg_cannot_convert_is_named(tmp_path):
    clip = yuv_clip(tmp_path / "clip.mp4", quadrants(64, 48) / 255, BT709, False, 8, colorspace=14)
    with pytest.raises(VideoError, match="matrix coefficients 14"):
        read_video(clip)
