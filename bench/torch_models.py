"""The models of the workloads. One that has gradients returns the scalar that they are of."""

import math
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.torch_gpt import VOCABULARY

KERNEL_ROWS, KERNEL_COLS = 4096, 2048


def _split_heads(x: Tensor, heads: int) -> Tensor:
    return x.view(x.shape[0], x.shape[1], heads, -1).transpose(1, 2)


def _merge_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def _rope(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, dim=-1)
    return torch.cat((low * cos - high * sin, high * cos + low * sin), dim=-1)


class LlamaBlock(nn.Module):
    def __init__(self, width: int, heads: int, kv_heads: int, hidden: int) -> None:
        super().__init__()
        self.heads, self.kv_heads = heads, kv_heads
        linear = partial(nn.Linear, bias=False)
        kv_width = width // heads * kv_heads
        self.attn_norm = nn.RMSNorm(width, eps=1e-5)
        self.q, self.proj = linear(width, width), linear(width, width)
        self.k, self.v = linear(width, kv_width), linear(width, kv_width)
        self.mlp_norm = nn.RMSNorm(width, eps=1e-5)
        self.gate, self.up = linear(width, hidden), linear(width, hidden)
        self.down = linear(hidden, width)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        h = self.attn_norm(x)
        q = _rope(_split_heads(self.q(h), self.heads), cos, sin)
        k = _rope(_split_heads(self.k(h), self.kv_heads), cos, sin)
        v = _split_heads(self.v(h), self.kv_heads)
        h = functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.proj(_merge_heads(h))
        h = self.mlp_norm(x)
        result: Tensor = x + self.down(functional.silu(self.gate(h)) * self.up(h))
        return result


class Llama(nn.Module):
    inv_freq: Tensor

    def __init__(self, layers: int = 4, width: int = 256, heads: int = 8) -> None:
        super().__init__()
        self.embed = nn.Embedding(VOCABULARY, width)
        self.blocks = nn.ModuleList(
            LlamaBlock(width, heads, kv_heads=2, hidden=3 * width) for _ in range(layers)
        )
        self.norm = nn.RMSNorm(width, eps=1e-5)
        self.head = nn.Linear(width, VOCABULARY, bias=False)
        head_dim = width // heads
        inv_freq = 10000.0 ** (-torch.arange(0, head_dim, 2) / head_dim)
        self.register_buffer("inv_freq", inv_freq, persistent=False)

    def forward(self, tokens: Tensor, targets: Tensor) -> Tensor:
        angles = torch.arange(tokens.shape[1], device=tokens.device)[:, None] * self.inv_freq
        cos, sin = angles.cos(), angles.sin()
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, cos, sin)
        logits = self.head(self.norm(x))
        return functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def _conv_bn(source: int, target: int, kernel: int, stride: int) -> nn.Sequential:
    conv = nn.Conv2d(source, target, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out")
    return nn.Sequential(conv, nn.BatchNorm2d(target))


class ResidualBlock(nn.Module):
    def __init__(self, source: int, target: int) -> None:
        super().__init__()
        same = source == target
        self.first = _conv_bn(source, target, 3, 1 if same else 2)
        self.second = _conv_bn(target, target, 3, 1)
        self.shortcut = nn.Identity() if same else _conv_bn(source, target, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x).relu_())
        y += self.shortcut(x)
        result: Tensor = y.relu_()
        return result


class ResNet18(nn.Module):
    """With `small_images`, the CIFAR stem: a 3x3 convolution and no pooling."""

    def __init__(self, classes: int, small_images: bool) -> None:
        super().__init__()
        kernel, stride = (3, 1) if small_images else (7, 2)
        pool = nn.Identity() if small_images else nn.MaxPool2d(3, 2, 1)
        self.stem = nn.Sequential(_conv_bn(3, 64, kernel, stride), nn.ReLU(inplace=True), pool)
        widths = (64, 64, 64, 128, 128, 256, 256, 512, 512)
        self.blocks = nn.Sequential(*map(ResidualBlock, widths, widths[1:]))
        self.head = nn.Linear(512, classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.blocks(self.stem(images))
        result: Tensor = self.head(functional.adaptive_avg_pool2d(features, 1).flatten(1))
        return result


class ResNetClassifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.net = ResNet18(classes=10, small_images=True)

    def forward(self, images: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(self.net(images), labels)


class BertLayer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.proj = (nn.Linear(width, width) for _ in range(4))
        self.attn_norm = nn.LayerNorm(width, eps=1e-12)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(4 * width, width)
        self.mlp_norm = nn.LayerNorm(width, eps=1e-12)

    def forward(self, x: Tensor, keep: Tensor) -> Tensor:
        q, k, v = (_split_heads(f(x), self.heads) for f in (self.q, self.k, self.v))
        attended = functional.scaled_dot_product_attention(q, k, v, attn_mask=keep)
        x = self.attn_norm(x + self.proj(_merge_heads(attended)))
        result: Tensor = self.mlp_norm(x + self.down(functional.gelu(self.up(x))))
        return result


class Bert(nn.Module):
    """Returns the hidden states and the pooled first token."""

    def __init__(self, layers: int = 6, width: int = 384, heads: int = 12) -> None:
        super().__init__()
        self.embed = nn.Embedding(30522, width)
        self.position = nn.Embedding(512, width)
        self.norm = nn.LayerNorm(width, eps=1e-12)
        self.layers = nn.ModuleList(BertLayer(width, heads) for _ in range(layers))
        self.pooler = nn.Linear(width, width)

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        x = self.norm(
            self.embed(tokens) + self.position(torch.arange(tokens.shape[1], device=tokens.device))
        )
        keep = mask[:, None, None, :]
        for layer in self.layers:
            x = layer(x, keep)
        return x, self.pooler(x[:, 0]).tanh()


class Mlp(nn.Module):
    def __init__(self, layers: int = 4, width: int = 64) -> None:
        super().__init__()
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(layers - 1))
        self.head = nn.Linear(width, width)

    def forward(self, x: Tensor, target: Tensor) -> Tensor:
        for layer in self.hidden:
            x = layer(x).relu()
        return functional.mse_loss(self.head(x), target)


class UnrolledLstm(nn.Module):
    def __init__(self, width: int = 128) -> None:
        super().__init__()
        self.input_gates = nn.Linear(width, 4 * width)
        self.hidden_gates = nn.Linear(width, 4 * width, bias=False)

    def forward(self, sequence: Tensor, target: Tensor) -> Tensor:
        h = c = torch.zeros_like(sequence[0])
        outputs = []
        for x in sequence.unbind(0):
            i, f, g, o = (self.input_gates(x) + self.hidden_gates(h)).chunk(4, dim=1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
            outputs.append(h)
        return functional.mse_loss(torch.stack(outputs), target)


class ShiftedSoftplusMlp(nn.Module):
    def __init__(self, source: int, hidden: int, target: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(source, hidden), nn.Linear(hidden, target)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.second(functional.softplus(self.first(x)) - math.log(2.0))
        return result


class Interaction(nn.Module):
    def __init__(self, width: int, basis: int) -> None:
        super().__init__()
        self.filter = ShiftedSoftplusMlp(basis, width, width)
        self.mix = nn.Linear(width, width, bias=False)
        self.update = ShiftedSoftplusMlp(width, width, width)

    def forward(
        self, x: Tensor, radial: Tensor, envelope: Tensor, src: Tensor, dst: Tensor
    ) -> Tensor:
        messages = self.mix(x).index_select(0, src) * self.filter(radial) * envelope
        result: Tensor = x + self.update(torch.zeros_like(x).index_add(0, dst, messages))
        return result


class Potential(nn.Module):
    """A SchNet-like total energy; its gradient in `positions` is minus the forces."""

    centers: Tensor

    def __init__(self, width: int = 64, basis: int = 32, cutoff: float = 5.0) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.gamma = 0.5 * ((basis - 1) / cutoff) ** 2
        self.register_buffer("centers", torch.linspace(0.0, cutoff, basis))
        self.embed = nn.Embedding(10, width)
        self.interactions = nn.ModuleList(Interaction(width, basis) for _ in range(3))
        self.readout = ShiftedSoftplusMlp(width, width // 2, 1)

    def forward(self, positions: Tensor, species: Tensor, edges: Tensor) -> Tensor:
        src, dst = edges[0], edges[1]
        r = (positions[src] - positions[dst]).norm(dim=1, keepdim=True)
        radial = torch.exp(-self.gamma * (r - self.centers) ** 2)
        envelope = 0.5 * (torch.cos(r * (math.pi / self.cutoff)) + 1.0)
        envelope = torch.where(r < self.cutoff, envelope, 0.0)
        x = self.embed(species)
        for interaction in self.interactions:
            x = interaction(x, radial, envelope, src, dst)
        result: Tensor = self.readout(x).sum()
        return result


# The next three kernels return dot(result, cotangent), so that their gradients are
# a general vector-Jacobian product; a plain sum of softmax has a zero gradient.


class SoftmaxKernel(nn.Module):
    def forward(self, x: Tensor, cotangent: Tensor) -> Tensor:
        return (x.softmax(dim=-1) * cotangent).sum()


class LayerNormKernel(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(KERNEL_COLS)

    def forward(self, x: Tensor, cotangent: Tensor) -> Tensor:
        result: Tensor = (self.norm(x) * cotangent).sum()
        return result


class SwiGluKernel(nn.Module):
    def forward(self, gate: Tensor, up: Tensor, cotangent: Tensor) -> Tensor:
        return (functional.silu(gate) * up * cotangent).sum()


class CrossEntropyKernel(nn.Module):
    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(logits, targets)
