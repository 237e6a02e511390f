import numpy as np
import pytest


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Clips by length in seconds: H.264, 640x360, 25 fps, a keyframe every 10 s (x264's default).

    The demo's scene pans and carries grain, so that no frame is free to decode.
    """
    # Not at the top: the selection benchmarks also run where there is no PyAV.
    from semvid_kernels.video import read_video
    from semvid_kernels.video.demo_clip import write_demo_clip
    from tests.video.clips import repeat_clip, write_clip

    folder = tmp_path_factory.mktemp("clips")
    scene = read_video(write_demo_clip(folder / "demo.mp4"), fps=None).frames
    random = np.random.default_rng(0)

    def frame(number):
        panned = np.roll(scene[number % len(scene)], 2 * number, axis=1)
        return (panned + random.integers(-10, 11, (360, 640, 1))).clip(0, 255).astype(np.uint8)

    options = {"preset": "medium", "b": "1M", "sc_threshold": "0"}
    short = write_clip(folder / "10.mp4", map(frame, range(250)), fps=25, gop=250, options=options)
    longer = {s: repeat_clip(short, folder / f"{s}.mp4", s // 10) for s in (60, 600, 3600)}
    return {10: short} | longer
