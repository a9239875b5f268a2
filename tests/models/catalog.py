"""Six architectures from transformers, either pretrained or small and random."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor, nn

BATCH, LENGTH = 2, 12


class Scored(nn.Module):
    """Returns a loss, then the model's main output."""

    def __init__(self, model: nn.Module, **keywords: Any) -> None:
        super().__init__()
        self.model = model
        self.keywords = keywords

    def forward(self, x: Tensor, mask: Tensor | None = None, labels: Tensor | None = None):
        given = {"attention_mask": mask, "labels": labels}
        result = self.model(x, **{k: v for k, v in given.items() if v is not None}, **self.keywords)
        if labels is not None:
            return result.loss, result.logits
        # A plain sum would hardly depend on what comes before the last normalization.
        return result.last_hidden_state.sin().mean(), result.last_hidden_state


def text(config) -> dict[str, Tensor]:
    mask = torch.ones(BATCH, LENGTH, dtype=torch.int64)
    mask[0, -3:] = 0
    return {"x": torch.randint(config.vocab_size, mask.shape), "mask": mask}


def labelled_text(config) -> dict[str, Tensor]:
    return text(config) | {"labels": torch.randint(config.vocab_size, (BATCH, LENGTH))}


def labelled_images(config) -> dict[str, Tensor]:
    side = getattr(config, "image_size", 224)
    labels = torch.randint(config.num_labels, (BATCH,))
    return {"x": torch.randn(BATCH, 3, side, side), "labels": labels}


def spectrogram(config) -> dict[str, Tensor]:
    return {"x": torch.randn(1, config.num_mel_bins, 2 * config.max_source_positions)}


@dataclass(frozen=True)
class Entry:
    repository: str
    class_name: str
    small: dict[str, Any]
    inputs: Callable[[Any], dict[str, Tensor]]
    wrap: Callable[[Any], nn.Module] = Scored

    def build(self, *, pretrained: bool) -> tuple[nn.Module, dict[str, Tensor]]:
        """The model in evaluation mode, and its keyword arguments. `pretrained` downloads it."""
        torch.manual_seed(0)
        kind = getattr(transformers, self.class_name)
        if pretrained:
            model = kind.from_pretrained(self.repository, dtype=torch.float32)
        else:
            model = kind(kind.config_class(**self.small))
        return self.wrap(model).eval(), self.inputs(model.config)


def without_cache(model) -> nn.Module:
    model.loss_type = "ForCausalLM"  # Else GPT-2 logs a warning, which Dynamo cannot trace.
    return Scored(model, use_cache=False)


TOKENS = {"vocab_size": 50, "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 0}
ENCODER = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}
WHISPER_HALVES = {
    f"{half}_{name}": value
    for half in ("encoder", "decoder")
    for name, value in {"layers": 1, "attention_heads": 2, "ffn_dim": 24}.items()
}

MODELS = {
    "gpt2": Entry(
        "distilbert/distilgpt2",
        "GPT2LMHeadModel",
        TOKENS | {"n_embd": 16, "n_head": 2, "n_layer": 1, "n_positions": 32},
        labelled_text,
        without_cache,
    ),
    "bert": Entry("sentence-transformers/all-MiniLM-L6-v2", "BertModel", TOKENS | ENCODER, text),
    "t5": Entry(
        "google-t5/t5-small",
        "T5ForConditionalGeneration",
        TOKENS
        | {"d_model": 16, "d_kv": 8, "d_ff": 24, "num_heads": 2, "num_layers": 1}
        | {"decoder_start_token_id": 0},
        labelled_text,
        without_cache,
    ),
    "resnet": Entry(
        "microsoft/resnet-50",
        "ResNetForImageClassification",
        {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1], "image_size": 32},
        labelled_images,
    ),
    "vit": Entry(
        "google/vit-base-patch16-224",
        "ViTForImageClassification",
        ENCODER | {"image_size": 16, "patch_size": 4},
        labelled_images,
    ),
    "whisper": Entry(
        "openai/whisper-tiny",
        "WhisperModel",
        TOKENS | WHISPER_HALVES | {"d_model": 16, "num_mel_bins": 8, "max_source_positions": 10},
        spectrogram,
        lambda model: Scored(model.encoder),
    ),
}
