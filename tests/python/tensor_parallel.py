"""One of two ranks that check DTensor and collectives under the backend: RANK STORE_FILE."""

import datetime
import os
import sys

import torch
import torch.distributed as dist
from compare import compiled, leaf
from torch import nn
from torch.distributed import _functional_collectives as collectives
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import functional

WORDS, WIDTH, HEAD = 11, 16, 4


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(WORDS, WIDTH)
        self.first_norm, self.second_norm = nn.LayerNorm(WIDTH), nn.RMSNorm(WIDTH)
        self.query, self.key, self.value, self.mix = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        self.head = nn.Linear(WIDTH, WORDS)

    def forward(self, tokens):
        x = self.embedding(tokens[:, :-1])
        normal = self.first_norm(x)
        heads = [
            layer(normal).unflatten(-1, [-1, HEAD]).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        ]
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        x = x + self.down(functional.silu(self.up(self.second_norm(x))))
        return functional.cross_entropy(self.head(x).flatten(0, 1), tokens[:, 1:].flatten())


def train(mesh=None):
    """In eager mode on one rank, or compiled and split over a mesh."""
    torch.manual_seed(0)
    run = model = Transformer()
    batches = [torch.randint(WORDS, (3, length)) for length in (6, 9, 14)]
    if mesh is not None:
        plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
        plan |= {name: RowwiseParallel() for name in ("mix", "down")}
        run = compiled(parallelize_module(model, mesh, plan))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.3, foreach=False)
    losses = []
    for tokens in batches * 3:
        torch._dynamo.mark_dynamic(tokens, 1)
        optimizer.zero_grad()
        losses.append(run(tokens))
        losses[-1].backward()
        optimizer.step()
    return torch.stack(losses)


def check_training(mesh):
    losses = train(mesh)
    torch.testing.assert_close(losses, train(), rtol=2e-5, atol=2e-5)
    assert losses[-3:].sum() < losses[:3].sum()


def check_a_tangent_of_another_placement(mesh):
    whole, seed = torch.randn(4, 6), torch.randn(4, 6)
    x = distribute_tensor(whole, mesh, [Shard(0)]).requires_grad_()
    run = compiled(lambda x: x.sin())
    for placement in (Shard(0), Shard(1), Replicate()):
        (gradient,) = torch.autograd.grad(run(x), x, distribute_tensor(seed, mesh, [placement]))
        torch.testing.assert_close(gradient.full_tensor(), whole.cos() * seed)


def check_pending_collectives(mesh):
    def pending(tensor):
        total = collectives.all_reduce(tensor, "sum", mesh)
        assert isinstance(total, collectives.AsyncCollectiveTensor)
        return total

    x, other = leaf(5), torch.randn(5)
    run = compiled(lambda x, y: x.sin() * y)
    for y in (other * 2, pending(other)):  # The first graph is plain, and the second is lowered.
        (gradient,) = torch.autograd.grad(run(x, y), x, pending(other))
        torch.testing.assert_close(gradient, 4 * x.cos() * other**2)

    seed = pending(other).requires_grad_()
    (gradient,) = torch.autograd.grad(compiled(torch.sin)(x), x, seed, create_graph=True)
    torch.testing.assert_close(torch.autograd.grad(gradient.sum(), seed)[0], x.cos())


def check_a_collective_of_plain_tensors(mesh):
    x = torch.randn(5)
    run = compiled(lambda x: collectives.all_reduce(x.sin(), "sum", mesh).exp())
    torch.testing.assert_close(run(x), (2 * x.sin()).exp())


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group(
        "gloo",
        store=dist.FileStore(sys.argv[2], 2),
        rank=int(sys.argv[1]),
        world_size=2,
        timeout=datetime.timedelta(minutes=10),
    )
    ranks = init_device_mesh("cpu", (2,))
    check_training(ranks)
    check_a_tangent_of_another_placement(ranks)
    check_pending_collectives(ranks)
    check_a_collective_of_plain_tensors(ranks)
    dist.destroy_process_group()
