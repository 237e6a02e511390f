"""Real SmolVLM2-500M on 32 frames at keep 0.125, against the stock model in the same run."""

from time import perf_counter

import numpy as np
import pytest

import semvid_kernels as sk
from semvid_kernels.models.loading import CPU_MODEL

from .measure import compare, record

pytest.importorskip("av")
pytest.importorskip("num2words")

FRAMES, KEEP, NEW_TOKENS = 32, 0.125, 33
FIRST, SECOND = "What happens in this video?", "What colour is the car?"


class TokenClock:
    """A streamer that notes when the prompt and each token arrive."""

    def __init__(self):
        self.times = []

    def put(self, ids):
        self.times.append(perf_counter())

    def end(self):
        pass


def from_frames(model, clip, question):
    """Seconds to the first token and for each later one, with the processor and `generate`."""
    start, clock, processor = perf_counter(), TokenClock(), model.processor
    content = [{"type": "video"}, {"type": "text", "text": question}]
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
    )
    metadata = {"fps": 1, "frames_indices": clip.times.tolist(), "duration": clip.duration}
    inputs = processor(
        text=[text],
        videos=[[clip.frames]],
        video_metadata=[metadata | {"total_num_frames": len(clip.times)}],
        do_sample_frames=False,
        return_tensors="pt",
    ).to(model.model.device)
    model.model.generate(
        **inputs, min_new_tokens=NEW_TOKENS, max_new_tokens=NEW_TOKENS, streamer=clock
    )
    return clock.times[1] - start, float(np.median(np.diff(clock.times[1:])))


@pytest.mark.weights
@pytest.mark.benchmark(group="models: SmolVLM2-500M, first token of a second question")
def test_smolvlm2(benchmark, tmp_path):
    from semvid_kernels.video.demo_clip import write_demo_clip

    model = sk.load(CPU_MODEL)
    clip = sk.read_video(write_demo_clip(tmp_path / "clip.mp4"), fps=None, max_frames=FRAMES)
    model.encode(clip.frames[:1], [0]).ask(FIRST, max_new_tokens=2)  # pages the weights in

    start = perf_counter()
    video = model.encode(clip)
    first = video.ask(FIRST, keep=KEEP, max_new_tokens=1)
    first_question = perf_counter() - start
    assert (first.tokens_total, first.tokens_kept) == (64 * FRAMES, 8 * FRAMES)

    compare(
        benchmark,
        lambda: video.ask(SECOND, keep=KEEP, max_new_tokens=1),  # selection included
        lambda: video.ask(SECOND, keep=1, max_new_tokens=1),
        rounds=3,
    )
    pruned, unpruned = (benchmark.extra_info[name] for name in ("seconds", "baseline_seconds"))
    stock_first_token, stock_token = from_frames(model, clip, SECOND)
    with sk.attach(model.model, model.processor, KEEP):
        attached_first_token, attached_token = from_frames(model, clip, SECOND)

    figures = {
        "prefill_speedup": unpruned / pruned,
        "second_question_speedup": stock_first_token / pruned,
        "first_question_speedup": stock_first_token / first_question,
        "decode_speedup": stock_token / attached_token,
        "preprocess_s": video.seconds["preprocess"],
        "vision_s": video.seconds["vision"],
        "unpruned_prefill_s": unpruned,
        "second_question_s": pruned,
        "first_question_s": first_question,
        "attached_first_token_s": attached_first_token,
        "stock_first_token_s": stock_first_token,
        "attached_token_s": attached_token,
        "stock_token_s": stock_token,
    }
    record(benchmark, **{name: round(value, 4) for name, value in figures.items()})
