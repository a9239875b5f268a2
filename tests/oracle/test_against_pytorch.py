"""Gives Taper and PyTorch the same weights and inputs, through driver.cpp, and compares."""

import pytest
import torch

from bench.torch_gpt import Gpt, random_bytes

TOLERANCE = 1e-4
STEPS = 3
SETTINGS = {"lr": 1e-3, "eps": 1e-8, "max_norm": 0.5}


def weights_of(model):
    return {f"weight.{name}": tensor.clone() for name, tensor in model.state_dict().items()}


def gradients_of(model):
    return {f"grad.{name}": tensor.grad.clone() for name, tensor in model.named_parameters()}


def assert_match(actual, expected):
    """Within the tolerance; for gradients, which may be tiny, relative to the largest element."""
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        scale = tensor.abs().max().item() if name.startswith("grad.") else 1
        torch.testing.assert_close(
            {name: actual[name]}, {name: tensor}, rtol=0, atol=TOLERANCE * min(scale, 1)
        )


@pytest.fixture(scope="module")
def gpt_run():
    torch.manual_seed(0)
    model = Gpt()
    with torch.no_grad():  # A norm that starts as the identity would hide being left out.
        for name, parameter in model.named_parameters():
            if "norm" in name:
                parameter += 0.1 * torch.randn_like(parameter)
    tokens, targets = (torch.stack([random_bytes() for _ in range(STEPS)]) for _ in range(2))
    inputs = weights_of(model) | {"tokens": tokens, "targets": targets}

    optimizer = torch.optim.AdamW(model.parameters(), lr=SETTINGS["lr"], eps=SETTINGS["eps"])
    results = {}
    for step in range(STEPS):
        optimizer.zero_grad()
        loss = model(tokens[step], targets[step])
        loss.backward()
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), SETTINGS["max_norm"])
        assert norm > SETTINGS["max_norm"], "clipping should take effect"
        optimizer.step()
        results |= {f"loss.{step}": loss.detach(), f"norm.{step}": norm}
        if step == 0:
            results |= gradients_of(model)
    return inputs, results | weights_of(model)


@pytest.mark.parametrize("mode", ["eager", "compiled_forward", "compiled_step"])
def test_gpt_has_the_same_losses_gradients_and_trained_weights(taper, gpt_run, mode):
    inputs, expected = gpt_run
    assert_match(taper("train_gpt", inputs, mode=mode, **SETTINGS), expected)


def test_self_attention_is_multihead_attention(taper):
    torch.manual_seed(0)
    attention = torch.nn.MultiheadAttention(12, 3, batch_first=True)
    for bias in (attention.in_proj_bias, attention.out_proj.bias):
        torch.nn.init.normal_(bias)
    x = torch.randn(2, 5, 12)
    seen = (torch.rand(5, 5) < 0.5) | torch.eye(5, dtype=torch.bool)
    output, _ = attention(x, x, x, attn_mask=~seen)
    output.square().sum().backward()

    actual = taper("attend", weights_of(attention) | {"x": x, "mask": seen}, heads=3)
    assert_match(actual, gradients_of(attention) | {"output": output.detach()})


def test_files_of_every_dtype_pass_in_both_directions(taper):
    names = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64"
    values = torch.tensor([[0, 1.5, 100], [7, 0.25, 33]])
    tensors = {name: values.to(getattr(torch, name)) for name in names.split()}
    tensors |= {"scalar": torch.tensor(-3), "empty": torch.zeros(2, 0)}

    actual = taper("add_to_itself", tensors, note='naïve "text"\n')
    torch.testing.assert_close(actual, {n: t + t for n, t in tensors.items()}, rtol=0, atol=0)
