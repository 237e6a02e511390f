"""What published checkpoints have, and the tiny ones lack."""

import logging

import numpy as np
import pytest
import transformers as tf
from safetensors.torch import load_file, save_file

import semvid_kernels as sk
from semvid_kernels.models import ModelUnavailableError

from . import tiny
from .rig import Rig, Video, close

VIDEO = Video(count=4)


def encode(model, processor):
    return sk.VideoModel(model, processor).encode(VIDEO.frames, np.arange(4) / 2)


def test_qwens_ordinary_added_tokens_are_tokens_in_a_question(device):
    model, processor = tiny.build(device=device, vocab_size=300)
    processor.tokenizer.add_tokens(["<tool_call>", "<think>"])
    row = [VIDEO, "Reason in <think> tags, without a <tool_call>."]
    expected = model(**Rig("qwen3_vl", model, processor).inputs(row)).logits[0]
    trace = encode(model, processor).forward(row[1], keep=1)
    assert trace.prompt_length == len(expected)
    close(trace.logits, expected[-1:])


@pytest.mark.parametrize("last", ["<|im_end|>", "<|endoftext|>"])
def test_a_reply_ends_with_its_turn_where_the_config_names_another_end(qwen, last):
    model, end = qwen.copy().model, qwen.tokens(last).item()
    model.generation_config = tf.GenerationConfig(
        eos_token_id=qwen.tokens("<|endoftext|>").item(), sequence_bias=[[[end], 99.0]]
    )
    assert encode(model, qwen.processor).ask("Why?", max_new_tokens=3).token_ids == [end]


def test_a_checkpoints_sampling_settings_neither_apply_nor_warn(qwen, caplog, monkeypatch):
    model = qwen.copy().model
    expected = encode(model, qwen.processor).ask("Why?", max_new_tokens=3).text
    model.generation_config.update(
        do_sample=True, temperature=9.0, num_return_sequences=2, max_length=32768, pad_token_id=None
    )
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    assert encode(model, qwen.processor).ask("Why?", max_new_tokens=3).text == expected
    assert not caplog.messages


def test_load_refuses_a_checkpoint_that_lacks_weights(tmp_path):
    pytest.importorskip("accelerate")
    tiny.save("qwen3_vl", tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    kept = {name: value.clone() for name, value in weights.items() if "merger" not in name}
    (tmp_path / "model.safetensors").unlink()
    save_file(kept, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(ModelUnavailableError, match=r"lacks model\.visual"):
        sk.load(tmp_path)
