import pytest
import torch

import semvid_kernels as sk

pytest.importorskip("num2words")


@pytest.mark.weights
def test_smolvlm2_names_a_colour_the_same_way_through_both_doors():
    model = sk.load("HuggingFaceTB/SmolVLM2-256M-Video-Instruct")
    processor, question = model.processor, "What colour is the square?"
    frames = torch.full((2, 128, 128, 3), 255, dtype=torch.uint8)
    frames[0, 20:100, 10:90, 1:] = frames[1, 20:100, 30:110, 1:] = 0
    answer = model.encode(frames, [0, 1]).ask(question, keep=0.25, max_new_tokens=10)
    assert "red" in answer.text.lower()
    assert (answer.tokens_kept, answer.tokens_total) == (32, 128)

    content = [{"type": "video"}, {"type": "text", "text": question}]
    text = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
    )
    inputs = processor(
        text=[text],
        videos=[[frames.numpy()]],
        video_metadata=[{"total_num_frames": 2, "fps": 1, "frames_indices": [0, 1]}],
        do_sample_frames=False,
        return_tensors="pt",
    ).to(model.model.device)
    with sk.attach(model.model, processor, keep=0.25) as pruner:
        output = model.model.generate(**inputs, max_new_tokens=10)
    assert pruner.last[0].query == question
    assert output[0, inputs["input_ids"].shape[1] :].tolist() == answer.token_ids
