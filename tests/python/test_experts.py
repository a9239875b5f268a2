"""Tiny random mixtures of experts from transformers, with its default routing, and FNet.

Mixtral runs by default, and TAPER_LONG_TESTS=1 adds the others.
"""

import os

import pytest
import torch
import transformers

from tests.models.catalog import ENCODER, TOKENS, Scored, labelled_text, without_cache
from tests.models.routes import ROUTES, TOLERANCE, eager, worst_error

SHARED = TOKENS | ENCODER | {"num_key_value_heads": 2, "num_experts_per_tok": 2}
SETTINGS = {
    "Mixtral": {"num_local_experts": 4},
    "Qwen3Moe": {"num_experts": 4, "moe_intermediate_size": 8},
    "GptOss": {"num_local_experts": 4, "head_dim": 8},
    # The second layer has no rotary embedding, and attends beyond its chunk.
    "Llama4": {
        "num_local_experts": 4,
        "head_dim": 8,
        "intermediate_size_mlp": 24,
        "num_hidden_layers": 2,
        "no_rope_layer_interval": 2,
        "attention_chunk_size": 8,
    },
    "DeepseekV3": {
        "n_routed_experts": 4,
        "n_group": 2,
        "topk_group": 1,
        "first_k_dense_replace": 0,
        "moe_intermediate_size": 8,
        "q_lora_rank": 8,
        "kv_lora_rank": 8,
        "qk_nope_head_dim": 4,
        "qk_rope_head_dim": 4,
        "v_head_dim": 8,
    },
}
NAMES = [*SETTINGS, "FNet"] if os.environ.get("TAPER_LONG_TESTS") == "1" else ["Mixtral"]


def build(name):
    if name == "FNet":
        config = transformers.FNetConfig(**TOKENS | ENCODER)
        return Scored(transformers.FNetModel(config)), {"x": labelled_text(config)["x"]}
    kind = getattr(transformers, f"{name}ForCausalLM")
    config = kind.config_class(**SHARED | SETTINGS[name])
    return without_cache(kind(config)), labelled_text(config)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", NAMES)
def test_outputs_and_gradients(name, route):
    torch.manual_seed(0)
    model, inputs = build(name)
    model.eval()
    error, where = worst_error(ROUTES[route](model, inputs), eager(model, inputs))
    assert error < TOLERANCE, where
