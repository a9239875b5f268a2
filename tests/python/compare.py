"""Holds a compiled function to what eager PyTorch does."""

import itertools

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves


def compiled(function, *, fallback=False, fullgraph=True, **settings):
    options = {"fallback": fallback}
    return torch.compile(
        function, backend="taper", fullgraph=fullgraph, options=options, **settings
    )


def leaf(*sizes, dtype=torch.float32):
    return torch.randn(sizes, dtype=dtype, requires_grad=True)


def tensors_of(values):
    found = []
    for value in tree_leaves(values):
        if isinstance(value, torch.nn.Module):
            found += [*value.parameters(), *value.buffers()]
        elif isinstance(value, Tensor):
            found.append(value)
    return found


def leaves_of(tensors):
    found = [t for t in tensors if t.is_leaf and t.requires_grad]
    nodes = [t.grad_fn for t in tensors if t.grad_fn]
    for node in nodes:
        nodes += [next_node for next_node, _ in node.next_functions if next_node]
    return found + [node.variable for node in nodes if hasattr(node, "variable")]


def gradients(roots, leaves, **options):
    roots = [t for t in roots if t.requires_grad]
    if not roots:
        return []
    seeds = [torch.linspace(-1, 2, t.numel()).view(t.shape).to(t.dtype) for t in roots]
    seeds = [seed * (1 - 0.5j) + 0.25j if seed.is_complex() else seed for seed in seeds]
    return list(torch.autograd.grad(roots, leaves, seeds, materialize_grads=True, **options))


def distance(a, b):
    """How far apart two tensors of one storage start."""
    shared = a.numel() and b.numel() and a.untyped_storage() is b.untyped_storage()
    return a.data_ptr() - b.data_ptr() if shared else None


def observe(function, builders, order, afterwards):
    """Makes every call before any backward pass, so that no call may spoil an earlier one."""
    calls = []
    for seed, build in enumerate(builders):
        torch.manual_seed(seed)
        arguments = build()
        inputs = tensors_of(arguments)
        leaves = leaves_of(inputs)
        outputs = tree_leaves(function(*arguments))
        afterwards(*outputs)
        calls.append((inputs, leaves, outputs))

    seen = []
    for inputs, leaves, outputs in calls:
        tensors = inputs + tensors_of(outputs)
        derivatives = [tensors_of(outputs) + [t for t in inputs if not t.is_leaf]]
        for remaining in reversed(range(order)):
            derivatives.append(gradients(derivatives[-1], leaves, create_graph=remaining > 0))
        seen.append(
            {
                "outputs": outputs,
                "storages": [t.new_empty(0).set_(t.untyped_storage()) for t in inputs],
                "requires_grad": [t.requires_grad for t in tensors],
                "aliasing": [distance(a, b) for a, b in itertools.combinations(tensors, 2)],
                "derivatives": derivatives[1:],
            }
        )
    return seen


def assert_like_eager(
    function, *builders, order=1, afterwards=lambda *_: None, tolerance=2e-5, **settings
):
    """Each builder makes the arguments of one call. `afterwards` is given each call's outputs."""
    expected = observe(function, builders, order, afterwards)
    actual = observe(compiled(function, **settings), builders, order, afterwards)
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
