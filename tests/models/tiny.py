"""Tiny random models with real processors, built without a network.

    model, processor = build("qwen3_vl")
    folder = save("qwen3_vl", tmp_path)  # opens with sk.load(folder) and from_pretrained

The tokenizer is byte-level, so one character is one token. SmolVLM needs num2words.
"""

import numpy as np
import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

FAMILIES = (
    "qwen3_vl",
    "qwen3_vl_moe",
    "qwen3_5",
    "qwen3_5_moe",
    "qwen2_5_vl",
    "qwen2_vl",
    "llava_onevision",
    "smolvlm",
)
WIDTH = 32

_CHAT_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_QWEN_TOKENS = ["<|vision_start|>", "<|vision_end|>", "<|image_pad|>", "<|video_pad|>"]
_SMOL_TOKENS = ["<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]


def _template(opening, closing, image, video, reply, start=""):
    return (
        start + "{% for m in messages %}" + opening
        + "{% if m['content'] is string %}{{ m['content'] }}{% else %}"
        + "{% for part in m['content'] %}"
        + "{% if part['type'] == 'image' %}" + image
        + "{% elif part['type'] == 'video' %}" + video
        + "{% else %}{{ part['text'] }}{% endif %}{% endfor %}{% endif %}"
        + closing + "{% endfor %}{% if add_generation_prompt %}" + reply + "{% endif %}"
    )  # fmt: skip


def _qwen_template(reply="<|im_start|>assistant{{ '\n' }}"):
    return _template(
        "<|im_start|>{{ m['role'] + '\n' }}",
        "<|im_end|>{{ '\n' }}",
        "<|vision_start|><|image_pad|><|vision_end|>",
        "<|vision_start|><|video_pad|><|vision_end|>",
        reply,
    )


def _tokenizer(special, eos="<|im_end|>"):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({char: i for i, char in enumerate(alphabet)}, merges=[]))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(_CHAT_TOKENS + special)
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token=eos,
        pad_token="<|endoftext|>",
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],
    )


def _text_config(tokenizer, **overrides):
    return {
        "vocab_size": len(tokenizer),
        "hidden_size": WIDTH,
        "intermediate_size": 48,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 32768,
        "initializer_range": 0.2,  # large enough that a wrong position shows in the logits
        "bos_token_id": None,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": tokenizer.pad_token_id,
    } | overrides


def _qwen(family, text_overrides):
    tokenizer = _tokenizer(_QWEN_TOKENS)
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    text = _text_config(tokenizer, rope_parameters=rope)
    width = text_overrides.get("hidden_size", WIDTH)
    vision = {"depth": 2, "num_heads": 2, "initializer_range": 0.1}
    template = _qwen_template()
    if family.startswith("qwen3"):
        text["head_dim"] = 16
        vision |= {"hidden_size": 16, "intermediate_size": 32, "out_hidden_size": width}
        vision |= {"num_position_embeddings": 16}
        processor_class, patch = tf.Qwen3VLProcessor, 16
        videos = tf.Qwen3VLVideoProcessor(size={"shortest_edge": 4096, "longest_edge": 2**25})
    else:
        processor_class, patch = tf.Qwen2VLProcessor, 14
        videos = tf.Qwen2VLVideoProcessor(size={"shortest_edge": 3136, "longest_edge": 602112})
    videos.cap_pixels_per_frame = False
    if family.startswith("qwen3_vl"):
        vision["deepstack_visual_indexes"] = [0, 1]
        text["num_hidden_layers"] = 3  # what the last layer adds to a video token is never read
    if family.startswith("qwen3_5"):
        rope["partial_rotary_factor"] = 1.0
        text |= {
            "layer_types": ["linear_attention", "full_attention"],
            "linear_key_head_dim": 8,
            "linear_value_head_dim": 8,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 2,
        }
        template = _qwen_template("<|im_start|>assistant{{ '\n<think>\n' }}")
    if family.endswith("moe"):
        text |= {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    if family == "qwen3_5_moe":
        text["shared_expert_intermediate_size"] = 16
    if family == "qwen2_5_vl":
        processor_class = tf.Qwen2_5_VLProcessor
        vision |= {"hidden_size": 16, "intermediate_size": 32, "out_hidden_size": width}
        vision |= {"fullatt_block_indexes": [1], "window_size": 56, "tokens_per_second": 2}
    if family == "qwen2_vl":
        vision |= {"embed_dim": 16, "hidden_size": width, "mlp_ratio": 2}
    start, end, image, video = tokenizer.convert_tokens_to_ids(_QWEN_TOKENS)
    config = tf.AutoConfig.for_model(
        family,
        text_config=text | text_overrides,
        vision_config=vision,
        vision_start_token_id=start,
        vision_end_token_id=end,
        image_token_id=image,
        video_token_id=video,
    )
    images = tf.Qwen2VLImageProcessor(patch_size=patch)
    return config, processor_class(images, tokenizer, videos, chat_template=template)


def vision_config():
    return {
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "image_size": 64,
        "patch_size": 8,
        "initializer_range": 0.1,
    }


def _llava(text_overrides):
    tokenizer = _tokenizer(["<image>", "<video>"])
    size, pinpoints = {"height": 64, "width": 64}, [[64, 64]]
    config = tf.LlavaOnevisionConfig(
        text_config=_text_config(tokenizer, model_type="qwen2", **text_overrides),
        vision_config=vision_config()
        | {"model_type": "siglip_vision_model", "vision_use_head": False},
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        video_token_index=tokenizer.convert_tokens_to_ids("<video>"),
        image_grid_pinpoints=pinpoints,
    )
    return config, tf.LlavaOnevisionProcessor(
        tf.LlavaOnevisionImageProcessor(size=size, image_grid_pinpoints=pinpoints),
        tokenizer,
        tf.LlavaOnevisionVideoProcessor(size=size),
        num_image_tokens=64,
        vision_feature_select_strategy="full",
        chat_template=_template(
            "<|im_start|>{{ m['role'] + ' ' }}",
            "<|im_end|>",
            "<image>{{ '\n' }}",
            "<video>{{ '\n' }}",
            "<|im_start|>assistant{{ '\n' }}",
        ),
    )


def _smolvlm(text_overrides):
    tokenizer = _tokenizer(_SMOL_TOKENS, eos="<end_of_utterance>")
    config = tf.SmolVLMConfig(
        text_config=_text_config(tokenizer, model_type="llama", **text_overrides),
        vision_config=vision_config(),
        image_token_id=tokenizer.convert_tokens_to_ids("<image>"),
        pad_token_id=tokenizer.pad_token_id,
        scale_factor=2,
    )
    sizes = {"size": {"longest_edge": 64}, "max_image_size": {"longest_edge": 64}}
    return config, tf.SmolVLMProcessor(
        tf.SmolVLMImageProcessor(do_image_splitting=False, **sizes),
        tokenizer,
        tf.SmolVLMVideoProcessor(**sizes),
        image_seq_len=16,
        chat_template=_template(
            "{{ m['role'] | capitalize + ': ' }}",
            "<end_of_utterance>{{ '\n' }}",
            "<image>",
            "<video>",
            "Assistant:",
            start="<|im_start|>",
        ),
    )


def configure(family="qwen3_vl", **text_overrides):
    """The (config, processor) of a family. Keywords change the language model's config."""
    if family == "llava_onevision":
        return _llava(text_overrides)
    if family == "smolvlm":
        return _smolvlm(text_overrides)
    return _qwen(family, text_overrides)


def build(family="qwen3_vl", *, seed=0, device="cpu", dtype=torch.float32, **text_overrides):
    """A (model, processor) pair. The model writes printable ASCII and never stops by itself."""
    config, processor = configure(family, **text_overrides)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = tf.AutoModelForImageTextToText.from_config(config)
    tokenizer = processor.tokenizer
    printable = tokenizer.encode("".join(map(chr, range(32, 127))))
    model.generation_config = tf.GenerationConfig(
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
        suppress_tokens=sorted(set(range(len(tokenizer))) - set(printable)),
    )
    return model.to(device, dtype).eval(), processor


def save(family, folder, **options):
    """Write a tiny model and its processor to `folder`, and return the folder as a string."""
    for part in build(family, **options):
        part.save_pretrained(folder)
    return str(folder)


def random_frames(count=6, height=96, width=128, seed=0):
    """uint8 [count, height, width, 3] of coloured blocks, which survive resizing."""
    blocks = np.random.default_rng(seed).integers(0, 256, (count, 12, 16, 3), dtype=np.uint8)
    rows, columns = np.arange(height) * 12 // height, np.arange(width) * 16 // width
    return np.ascontiguousarray(blocks[:, rows][:, :, columns])
