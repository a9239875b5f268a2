import pytest
import torch
from torch import nn


def frozen(model):
    options = {"fallback": False, "freeze": True}
    return torch.compile(model, backend="taper", fullgraph=True, options=options)


def small_network(inplace=False):
    return nn.Sequential(nn.Conv2d(16, 16, 3), nn.ReLU(inplace), nn.Linear(40, 40))


def images():
    return torch.randn(2, 16, 12, 42)


def replace_data(weight):
    weight.data = weight.flip(0)


@pytest.mark.parametrize("inplace", [False, True])
@torch.no_grad()
def test_only_a_write_that_pytorch_does_not_count_goes_unnoticed(inplace):
    model, x = small_network(inplace), images()
    compiled = frozen(model)
    expected = model(x)
    torch.testing.assert_close(compiled(x), expected)
    model[0].weight.data.zero_()
    model[2].weight.data.zero_()
    torch.testing.assert_close(compiled(x), expected)


@pytest.mark.parametrize("change", [torch.Tensor.neg_, replace_data])
@pytest.mark.parametrize("inplace", [False, True])
@torch.no_grad()
def test_a_changed_parameter_is_packed_again(change, inplace):
    model = small_network(inplace)
    compiled = frozen(model)
    for layer in (0, 2, 0):
        x = images()
        torch.testing.assert_close(compiled(x), model(x))
        change(model[layer].weight)


@torch.no_grad()
def test_modules_that_share_a_graph_keep_their_own_weights():
    models, x = [small_network(), small_network()], images()
    compiled = frozen(lambda model, x: model(x))
    for model in models * 2:
        torch.testing.assert_close(compiled(model, x), model(x))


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
def test_parameters_without_a_version_are_not_frozen():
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
