import multiprocessing
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import nn

import taper


def frozen(model):
    options = {"fallback": False, "freeze": True}
    return torch.compile(model, backend="taper", fullgraph=True, options=options)


def small_network(inplace=False):
    return nn.Sequential(nn.Conv2d(16, 16, 3), nn.ReLU(inplace), nn.Linear(40, 400))


def images():
    return torch.randn(2, 16, 12, 42)


def replace_data(weight):
    weight.data = weight.flip(0)


def fused_step(weight):
    weight.grad = torch.ones_like(weight)
    torch.optim.AdamW([weight], lr=0.1, fused=True).step()


def read_into(weight):
    """The kernel writes, not the process."""
    with Path("/dev/zero").open("rb", buffering=0) as zeros:
        zeros.readinto(weight.detach().numpy()[8:16])


def change_element(position):
    return lambda weight: weight.data.view(-1)[position].add_(1)


CHANGES = [
    torch.Tensor.neg_,
    replace_data,
    fused_step,
    lambda weight: weight.data.neg_(),
    lambda weight: weight.data.lerp_(torch.randn_like(weight), 0.1),
    lambda weight: torch._foreach_mul_([weight.data], 2),
    lambda weight: weight.data.copy_(weight.flip(1)),
    *map(change_element, (0, 2000, -1)),
    read_into,
    torch.Tensor.share_memory_,
    lambda weight: weight.data.neg_(),
]


def assert_close(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("inplace", [False, True])
@torch.no_grad()
def test_a_changed_parameter_is_packed_again(inplace):
    model, x = small_network(inplace), images()
    compiled = frozen(model)
    assert_close(compiled(x), model(x))
    for change in CHANGES:
        for layer in (0, 2):
            change(model[layer].weight)
            assert_close(compiled(x), model(x))


@pytest.mark.parametrize("inplace", [False, True])
@torch.no_grad()
def test_only_a_changed_parameter_is_packed_again(inplace):
    model, x = small_network(inplace), images()
    compiled = frozen(model)
    with mock.patch("taper._native.Watch", wraps=taper._native.Watch) as new_watches:
        for _ in range(3):
            compiled(x)
        assert new_watches.call_count == 4
        model[2].weight.data.neg_()
        for _ in range(3):
            compiled(x)
        assert new_watches.call_count == 5


def large_layer():
    return nn.Linear(400, 400, bias=False), torch.randn(40, 400)


def map_from_file(layer, folder):
    torch.save(layer.state_dict(), folder / "layer.pt")
    layer.load_state_dict(torch.load(folder / "layer.pt", mmap=True), assign=True)


@pytest.mark.parametrize(
    "place",
    [lambda *_: None, map_from_file, lambda layer, _: layer.share_memory()],
    ids=["heap", "file", "shared"],
)
@torch.no_grad()
def test_each_graph_notices_a_write_through_an_old_view(place, tmp_path):
    layer, x = large_layer()
    place(layer, tmp_path)
    view = layer.weight.detach().numpy()
    graphs = [frozen(lambda x: layer(x)), frozen(lambda x: -layer(-x))]
    for row in (0, 200, 200, 399, 1):
        for graph in graphs:
            assert_close(graph(x), layer(x))
        view[row, row] += 1


def succeeds_in_child(action):
    """The child has none of the parent's threads."""

    def run():
        torch.set_num_threads(1)
        action()

    child = multiprocessing.get_context("fork").Process(target=run)
    child.start()
    child.join()
    return child.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("is_shared", [False, True])
@torch.no_grad()
def test_a_write_by_a_child_process(is_shared):
    layer, x = large_layer()
    compiled = frozen(layer.share_memory() if is_shared else layer)

    def change_and_call():
        for _ in range(2):
            layer.weight.data[200].add_(1)
            assert_close(compiled(x), layer(x))

    compiled(x)
    assert succeeds_in_child(change_and_call)
    assert_close(compiled(x), layer(x))


@torch.no_grad()
def test_a_change_is_noticed_beyond_the_parameter_in_its_storage():
    storage, x = torch.randn(80, 40), torch.randn(40, 40)
    weight = nn.Parameter(storage[:40])
    compiled = frozen(lambda x: x @ weight.as_strided([40, 40], [40, 1], 1600))
    for _ in range(2):
        assert_close(compiled(x), x @ storage[40:])
        storage.data[40:].neg_()


@torch.no_grad()
def test_a_table_is_read_afresh():
    model, ids = nn.Sequential(nn.Embedding(9, 40), nn.Linear(40, 40)), torch.arange(9)
    compiled = frozen(model)
    for _ in range(2):
        assert_close(compiled(ids), model(ids))
        model[0].weight.data.neg_()


@torch.no_grad()
def test_modules_that_share_a_graph_keep_their_own_weights():
    models, x = [small_network(), small_network()], images()
    compiled = frozen(lambda model, x: model(x))
    for model in models * 2 + models[-1:] * 3:
        assert_close(compiled(model, x), model(x))
        model[2].weight.data.neg_()


@torch.no_grad()
def test_a_returned_view_of_a_parameter_stays_one():
    weight = nn.Parameter(torch.randn(40, 40))
    compiled = frozen(lambda x: (x @ weight, weight[1]))
    for _ in range(2):
        assert compiled(torch.randn(40, 40))[1].data_ptr() == weight[1].data_ptr()


@pytest.mark.parametrize("through_alias", [False, True])
@torch.no_grad()
def test_the_graph_may_write_to_a_parameter(through_alias):
    weight = nn.Parameter(torch.ones(40, 40))

    def function(x, target):
        target.add_(1)
        return x @ weight

    compiled = frozen(function)
    target = weight.data if through_alias else weight
    for value in (2, 3, 4):
        assert compiled(torch.ones(40, 40), target).unique().tolist() == [40 * value]


@torch.inference_mode()
def test_parameters_without_a_version():
    model, x = small_network(), images()
    compiled = frozen(model)
    for _ in range(2):
        torch.testing.assert_close(compiled(x), model(x))
        model[2].weight.neg_()


def test_training_is_unaffected():
    model, x = small_network(), images()
    compiled = frozen(model)
    for _ in range(2):
        ours, theirs = (
            torch.autograd.grad(f(x).mean(), model[0].weight) for f in (compiled, model)
        )
        torch.testing.assert_close(ours, theirs)
        model[2].weight.data.neg_()
