"""Download a tiny chat model and write it as GGUF for llama.cpp: llama_model.py FOLDER

model.gguf is the whole model. model.shallow.gguf has only its first layer: it talks nonsense, but reads a long prompt
many times faster, which is all that a test of the window needs.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import deserialize

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
SIZES = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "head_count": "num_attention_heads",
    "head_count_kv": "num_key_value_heads",
    "layer_norm_rms_eps": "rms_norm_eps",
    "rope_freq_base": "rope_theta",
}


def add_vocabulary(writer: gguf.GGUFWriter, source: Path) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    control = {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in range(len(tokens))])
    writer.add_token_types([gguf.TokenType["CONTROL" if n in control else "NORMAL"] for n in range(len(tokens))])
    special = gguf.SpecialVocab(source, load_merges=True)
    special.chat_template = Path(__file__).with_name("llama_chat.jinja").read_text()  # its own leaves tools out
    special.add_to_gguf(writer, quiet=True)


def add_weights(writer: gguf.GGUFWriter, source: Path, config: dict) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    # Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours.
    paired = np.arange(head).reshape(2, -1).T.ravel()
    for name, tensor in sorted(deserialize((source / "model.safetensors").read_bytes())):
        if not (target := names.get_name(name, [".weight"])):
            continue
        raw = np.frombuffer(tensor["data"], np.uint8)
        values = gguf.dequantize(raw, gguf.GGMLQuantizationType[tensor["dtype"]]).reshape(tensor["shape"])
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            values = values[(np.arange(0, len(values), head)[:, None] + paired).ravel()]
        kind = gguf.GGMLQuantizationType["Q8_0" if values.ndim > 1 else "F32"]
        writer.add_tensor(target, gguf.quantize(values, kind), raw_dtype=kind)


def convert(source: Path, target: Path, **changes: int) -> None:
    config = json.loads((source / "config.json").read_text()) | changes
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    for size, key in SIZES.items():
        getattr(writer, f"add_{size}")(config[key])
    add_vocabulary(writer, source)
    add_weights(writer, source, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(target)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    source = Path(snapshot_download(MODEL, allow_patterns=FILES, local_dir=folder / "source"))
    convert(source, folder / "model.shallow.gguf", num_hidden_layers=1)
    convert(source, folder / "model.gguf")
