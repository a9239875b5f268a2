// The functions of taper/ops/functions, and some methods.

#include <cmath>

#include "tests/oracle/names/table.h"

namespace oracle {
namespace {

struct FunctionRows {
  Table& table;
  Tensor x = table.input("x", {3, 4});
  Tensor y = table.input("y", {3, 4});
  Tensor p = table.input("p", y.sigmoid());
  Tensor v = table.input("v", {4});
  Tensor at = table.input("at", tensor({2, 0, 2}));
  Tensor square = table.input("square", x.mm(x.t()));
  Tensor line = table.input("line", {2, 4, 6});
  Tensor image = table.input("image", {2, 3, 5, 6});
  Tensor volume = table.input("volume", {1, 2, 3, 4, 3});

  void activations() const {
    SAME(elu(x));
    SAME(elu_(x.clone()));
    SAME(celu(x));
    SAME(celu_(x.clone()));
    SAME(selu(x));
    SAME(selu_(x.clone()));
    SAME(hardtanh(x));
    SAME(hardtanh_(x.clone()));
    SAME(relu6(x * 5));
    table.same("relu6(x)", relu6_(x.clone()));
    SAME(hardsigmoid(x));
    table.same("hardsigmoid(x)", hardsigmoid_(x.clone()));
    SAME(hardswish(x));
    table.same("hardswish(x)", hardswish_(x.clone()));
    SAME(mish(x));
    table.same("mish(x)", mish_(x.clone()));
    SAME(threshold(x, 0.5, 2));
    SAME(threshold_(x.clone(), 0.5, 2));
    SAME(hardshrink(x));
    SAME(softshrink(x));
    SAME(logsigmoid(x));
    SAME(glu(x));
    SAME(softsign(x));
    SAME(tanhshrink(x));
    SAME(prelu(x, v));
    SAME(softmin(x, 0));
    SAME(gumbel_softmax(x, 0.5, true).sum(1));
    SAME(gumbel_softmax(x, 0.5, true).amax(1));
    ALIKE(gumbel_softmax(v.repeat({500, 1}), 0.5));
    SAME(dropout1d(line, 0.5, false));
    SAME(alpha_dropout(x));
    SAME(feature_alpha_dropout(x));
    ALIKE(dropout1d(ones({2000, 3}), 0.25).sum(1));
    ALIKE(dropout2d(ones({50, 40, 2, 2}), 0.25).sum({2, 3}));
    ALIKE(dropout3d(ones({2000, 2, 2, 2}), 0.25).sum({1, 2, 3}).round());
    ALIKE(alpha_dropout(ones({2000}), 0.25, true).mul(100).round());
    ALIKE(feature_alpha_dropout(ones({50, 40, 2}), 0.25, true).sum(2).mul(100).round());
    SAME(normalize(x));
    SAME(normalize(x, 1, 0, 2));
    SAME(instance_norm(line));
    SAME(one_hot(at));
    SAME(one_hot(at, 5));
  }

  void pointwise() const {
    SAME(exp2(x));
    SAME(exp2_(x.clone()));
    SAME(deg2rad(x));
    SAME(deg2rad_(x.clone()));
    SAME(rad2deg(x));
    SAME(rad2deg_(x.clone()));
    SAME(sinc(x));
    SAME(sinc_(x.clone()));
    SAME(sgn(x));
    SAME(sgn_(x.clone()));
    SAME(lgamma(x));
    SAME(lgamma_(x.clone()));
    SAME(digamma(x));
    SAME(digamma_(x.clone()));
    SAME(i0(x));
    SAME(i0_(x.clone()));
    SAME(logit(p));
    SAME(logit_(p.clone()));
    SAME(erfinv(p));
    SAME(erfinv_(p.clone()));
    SAME(copysign(x, y));
    SAME(copysign_(x.clone(), y));
    SAME(hypot(x, y));
    SAME(hypot_(x.clone(), y));
    SAME(heaviside(x, y));
    SAME(heaviside_(x.clone(), y));
    SAME(clamp_min(x, y));
    SAME(clamp_min_(x.clone(), y));
    SAME(clamp_max(x, y));
    SAME(clamp_max_(x.clone(), y));
    SAME(float_power(p, p));
    SAME(float_power_(p.clone(), p));
    SAME(xlogy(p, p));
    SAME(xlogy_(p.clone(), p));
    SAME(signbit(x));
    SAME(absolute(x));
    SAME(negative(x));
    SAME(arctan(x));
    SAME(arcsinh(x));
    SAME(frexp(x));
    SAME(arcsin(p));
    SAME(arccos(p));
    SAME(arctanh(p));
    SAME(logaddexp(x, y));
    SAME(logaddexp2(x, y));
    SAME(fmax(x, y));
    SAME(fmin(x, y));
    SAME(arctan2(x, y));
    SAME(subtract(x, y));
    SAME(multiply(x, y));
    SAME(divide(x, y));
    SAME(true_divide(x, y));
    SAME(rsub(x, y));
    SAME(arccosh(p + 1));
    SAME(logit(p, 0.3));
    SAME(clip(x, -0.5, 0.5));
    SAME(polygamma(2, p));
    SAME(polygamma_(p.clone(), 2));
    SAME(mvlgamma(p + 2, 2));
    SAME(mvlgamma_(p + 2, 2));
    SAME(ldexp(x, y.round()));
    SAME(ldexp_(x.clone(), y.round()));
    SAME(isposinf(x / 0));
    SAME(isneginf(x / 0));
    SAME(isclose(x, y, 0.5, 0.1));
    table.same("round(x, decimals=2)", round(x, 2));
    table.same("round(x, decimals=1)", round_(x.clone(), 1));
    SAME(tensor({allclose(x, x + 1e-9), allclose(x, y), equal(x, x), equal(x, x.t())}));
  }

  void special_functions() const {
    SAME(special::erfcx(x));
    SAME(special::ndtr(x));
    SAME(special::log_ndtr(x));
    SAME(special::i0(x));
    SAME(special::i0e(x));
    SAME(special::i1(x));
    SAME(special::i1e(x));
    SAME(special::modified_bessel_i0(x));
    SAME(special::modified_bessel_i1(x));
    SAME(special::expit(x));
    SAME(special::gammaln(x));
    SAME(special::psi(x));
    SAME(special::erf(x));
    SAME(special::entr(p));
    SAME(special::ndtri(p));
    SAME(special::xlog1py(x, p));
    SAME(special::multigammaln(p + 2, 2));
  }

  void creation_and_shapes() const {
    SAME(ravel(x));
    SAME(adjoint(x));
    SAME(atleast_3d(x));
    SAME(flipud(x));
    SAME(fliplr(x));
    SAME(diag(x));
    SAME(diagflat(x));
    SAME(diag_embed(x));
    SAME(rot90(x));
    SAME(vstack({x, y}));
    SAME(hstack({x, y}));
    SAME(dstack({x, y}));
    SAME(column_stack({x, y}));
    SAME(concat({x, y}));
    SAME(concatenate({x, y}));
    table.same("block_diag(x, y)", block_diag({x, y}));
    SAME(new_zeros(x, {2}));
    SAME(new_ones(x, {2}));
    SAME(new_full(x, {2}, 3));
    SAME(new_empty(x, {2}).zero_());
    SAME(empty_strided({2, 3}, {1, 2}).zero_());
    SAME(logspace(0, 2, 3));
    SAME(randperm(9).sort().values);
    SAME(diag(v, 1));
    SAME(tril_indices(3, 4, 1));
    SAME(triu_indices(3, 4, -1));
    table.same("cartesian_prod(v, v)", cartesian_prod({v, v}));
    table.same("meshgrid(v, x[0, 1:], indexing='xy')", meshgrid({v, x[0].slice(0, 1)}, "xy"));
    table.same("meshgrid(v, v, indexing='ij')", meshgrid({v, v}));
    SAME(reshape_as(x, x.t()));
    SAME(expand_as(v, x));
    table.same("broadcast_tensors(v, x)", broadcast_tensors({v, x}));
    SAME(broadcast_to(v, {2, 4}));
    SAME(type_as(at, x));
    SAME(moveaxis(line, {0, 1}, {2, 0}));
    SAME(swapaxes(line, 0, 2));
    SAME(swapdims(line, 0, 1));
    SAME(atleast_1d(v[0]));
    SAME(atleast_2d(v));
    SAME(tensor_split(x, 3, 1));
    SAME(tensor_split(x, {1}));
    SAME(tensor_split(x, {1, 2}, 1));
    SAME(vsplit(x, 3));
    SAME(hsplit(x, 2));
    SAME(dsplit(line, 3));
    SAME(roll(x, 1));
    SAME(roll(x, {1, -1}, {0, 1}));
    SAME(tile(x, {2}));
    SAME(repeat_interleave(x, 2));
    SAME(repeat_interleave(x, at, 0));
  }

  void indexing() const {
    SAME(put(x, at, x[0].narrow(0, 0, 3)));
    SAME(put_(x.clone(), at, x[0].narrow(0, 0, 3)));
    SAME(index_fill(x, 1, at, 7));
    SAME(index_fill_(x.clone(), 1, at, 7));
    SAME(masked_scatter(x, x > 0, y));
    SAME(masked_scatter_(x.clone(), x > 0, y));
    SAME(scatter_reduce(x, 0, at.expand({4, 3}).t(), y, "amax"));
    SAME(scatter_reduce_(x.clone(), 0, at.expand({4, 3}).t(), y, "amax"));
    SAME(index_reduce(x, 0, at, y, "prod"));
    SAME(index_reduce_(x.clone(), 0, at, y, "prod"));
    SAME(take(x, at));
    SAME(take_along_dim(x, at.unsqueeze(1), 1));
    SAME(where(x > 0));
    SAME(argwhere(x > 0));
    SAME(isin(at, 2));
    SAME(searchsorted(v.sort().values, v, {.right = true}));
    SAME(bucketize(x, v.sort().values, {.out_int32 = true}));
    table.same("searchsorted(v, x, sorter=v.argsort())", searchsorted(v, x, {}, v.argsort()));
  }

  void reductions() const {
    SAME(trace(x));
    SAME(norm(x));
    SAME(aminmax(x));
    SAME(var_mean(x));
    SAME(std_mean(x));
    SAME(median(x));
    SAME(msort(x));
    SAME(diff(x));
    SAME(trapezoid(x));
    SAME(cumulative_trapezoid(x));
    SAME(median(x, 1));
    SAME(cummax(x, 1));
    SAME(cummin(x, 1));
    SAME(logcumsumexp(x, 1));
    SAME(nansum(x.log()));
    SAME(nanmean(x.log()));
    SAME(nanmedian(x.log()));
    SAME(renorm(x, 2, 0, 1));
    SAME(renorm_(x.clone(), 2, 0, 1));
    SAME(count_nonzero(x.relu()));
    SAME(count_nonzero(x.relu(), 1));
    SAME(sum_to_size(x, {1, 4}));
    SAME(norm(x, 1, 1, KeepDim::Yes));
    SAME(dist(x, y, 3));
    SAME(kthvalue(x, 2));
    SAME(quantile(x, 0.3, 1));
    SAME(nanquantile(x.log(), p[0]));
    SAME(nanmedian(where(x == x.amax(), NAN, x), 1));
    SAME(diff(x, 2, 0, y));
    SAME(trapezoid(x, v));
    SAME(cumulative_trapezoid(x, v));
    SAME(bincount(at));
    SAME(bincount(at, x.sum(1), 5));
    const Tensor rows = table.input("rows", tensor({1, 2, 1, 2, 0, 3}, {3, 2}));
    table.same("unique(rows, dim=0)", unique(rows, {.dim = 0}).values);
    table.same("unique_consecutive(rows, dim=0)", unique_consecutive(rows, {.dim = 0}).values);
    table.same("unique(at)", unique(at).values);
    table.same("unique_consecutive(at)", unique_consecutive(at).values);
    table.same("var_mean(x, 1, correction=0)", var_mean(x, 1, 0));
    table.same("quantile(x, 0.3, 1, True, interpolation='lower')",
               quantile(x, 0.3, 1, KeepDim::Yes, "lower"));
    table.same("unique(at, return_inverse=True)[1]", unique(at, {.return_inverse = true}).inverse);
    table.same("unique(at, return_counts=True)[1]", unique(at, {.return_counts = true}).counts);
  }

  void products() const {
    SAME(dot(v, x[0]));
    SAME(vdot(v, x[0]));
    SAME(outer(v, x[0]));
    SAME(inner(x, y));
    SAME(kron(x, y));
    SAME(cross(x, y));
    SAME(cdist(x, y));
    SAME(tensordot(x, y));
    SAME(pairwise_distance(x, y));
    SAME(cosine_similarity(x, y));
    SAME(det(square));
    SAME(logdet(square));
    SAME(inverse(square));
    SAME(addmv(x.sum(1), x, v));
    SAME(addmv_(x.sum(1).clone(), x, v));
    SAME(addr(x, x.sum(1), v));
    SAME(addr_(x.clone(), x.sum(1), v));
    SAME(baddbmm(line, line.narrow(2, 0, 4), line));
    SAME(baddbmm_(line.clone(), line.narrow(2, 0, 4), line));
    SAME(addbmm(line[0], line.narrow(2, 0, 4), line));
    SAME(addbmm_(line[0].clone(), line.narrow(2, 0, 4), line));
    SAME(mv(x, v));
    SAME(pdist(x, 1));
    SAME(matrix_power(square, 3));
    SAME(bilinear(x, y, line.narrow(2, 0, 4)));
    table.same("tensordot(x, line, ([1], [1]))", tensordot(x, line, {1}, {1}));
    table.same("addmv(x.sum(1), x, v, beta=2, alpha=3)", addmv(x.sum(1), x, v, 2, 3));
  }

  void spatial() const {
    SAME(pad(line, {1, 2}, PadMode::Reflect));
    SAME(pad(line, {1, 2}, PadMode::Constant));
    SAME(interpolate(line, {.size = {4}}));
    SAME(interpolate(line, {.size = {9}, .mode = Interpolation::Linear, .align_corners = true}));
    SAME(interpolate(image, {.scale_factor = {1.5, 2}, .mode = Interpolation::NearestExact}));
    SAME(interpolate(image, {.size = {3, 7}, .mode = Interpolation::Bicubic}));
    SAME(interpolate(image, {.size = {2, 3}, .mode = Interpolation::Bilinear, .antialias = true}));
    SAME(interpolate(image, {.scale_factor = {0.5, 0.7}, .mode = Interpolation::Area}));
    SAME(interpolate(volume, {.size = {2, 3, 5}, .mode = Interpolation::Trilinear}));
    table.same("interpolate(image, scale_factor=2)", interpolate(image, {.scale_factor = {2}}));
    table.same("interpolate(image, 3)", interpolate(image, {.size = {3}}));
    const Tensor grid = table.input("grid", {2, 2, 3, 2});
    SAME(grid_sample(image, grid));
    SAME(grid_sample(image, grid,
                     {.mode = GridSampleMode::Nearest, .padding_mode = GridPadding::Border}));
    SAME(grid_sample(image, grid,
                     {.mode = GridSampleMode::Bicubic,
                      .padding_mode = GridPadding::Reflection,
                      .align_corners = true}));
    SAME(affine_grid(grid.select(3, 0), {2, 1, 3, 4}));
    SAME(max_pool1d_with_indices(line, 2));
    SAME(max_pool2d_with_indices(image, 3, {.stride = 2, .padding = 1}));
    SAME(max_pool3d_with_indices(volume, 2, {.ceil_mode = true}));
    SAME(adaptive_max_pool1d_with_indices(line, {4}));
    SAME(adaptive_max_pool3d_with_indices(volume, {2, 1, 2}));
    SAME(lp_pool1d(line, INFINITY, 2));
    SAME(lp_pool2d(image, -INFINITY, 2));
    table.same("adaptive_max_pool2d_with_indices(image, 3)",
               adaptive_max_pool2d_with_indices(image, {3}));
  }

  void methods() const {
    SAME(x.roll(1, 1).flip({0}).tril(1));
    SAME(x.clamp(-0.5, 0.5).log1p());
    SAME(x.topk(2));
    SAME(x.max(1));
    SAME(x.median(0));
    SAME(x.var(1));
    SAME(x.norm());
    SAME(x.gather(1, at.unsqueeze(1)));
    SAME(x.masked_fill(x.gt(y), 3));
    SAME(x.cumsum(1));
    SAME(x.clone().addcmul_(y, p).clamp_min_(0));
    SAME(x.new_ones({2}).outer(v));
    SAME(x.prod());
  }

  void initializers() const {
    SAME(nn::init::constant_(empty({2}), 3));
    SAME(nn::init::zeros_(x.clone()));
    SAME(nn::init::ones_(x.clone()));
    SAME(nn::init::eye_(x.clone()));
    SAME(nn::init::dirac_(empty({6, 2, 3, 4}), 2));
    SAME(nn::init::dirac_(empty({2, 3, 3})));
    using nn::init::calculate_gain;
    using nn::init::FanMode;
    using nn::init::Nonlinearity;
    SAME(
        tensor({calculate_gain(Nonlinearity::Linear), calculate_gain(Nonlinearity::Sigmoid),
                calculate_gain(Nonlinearity::Tanh), calculate_gain(Nonlinearity::ReLU),
                calculate_gain(Nonlinearity::LeakyReLU, 0.2), calculate_gain(Nonlinearity::SELU)}));
    const Tensor w = table.input("w", {30, 60, 3});
    ALIKE(nn::init::uniform_(w.clone(), -1, 3));
    ALIKE(nn::init::normal_(w.clone(), 1, 3));
    ALIKE(nn::init::trunc_normal_(w.clone(), 1, 2));
    ALIKE(nn::init::trunc_normal_(w.clone(), 0, 1, 9, 10));
    ALIKE(nn::init::xavier_uniform_(w.clone(), 2));
    ALIKE(nn::init::xavier_normal_(w.clone()));
    ALIKE(nn::init::kaiming_uniform_(w.clone(), {.a = 2}));
    ALIKE(nn::init::kaiming_normal_(w.clone(),
                                    {.mode = FanMode::FanOut, .nonlinearity = Nonlinearity::Tanh}));
    ALIKE(nn::init::orthogonal_(w.clone(), 2));
    ALIKE(nn::init::sparse_(w.flatten(1).clone(), 0.25));
    SAME(count_nonzero(nn::init::sparse_(w.flatten(1).clone(), 0.25), 0));
    SAME(norm(nn::init::orthogonal_(w.clone(), 2).flatten(1), 2, 1));
    SAME(pdist(nn::init::orthogonal_(w.flatten(0, 1).clone()).t()));
    SAME(pdist(nn::init::orthogonal_(w.flatten(1).narrow(1, 0, 30).clone())));
  }
};

}  // namespace

void function_rows(Table& table) {
  const FunctionRows rows{table};
  rows.activations();
  rows.pointwise();
  rows.special_functions();
  rows.creation_and_shapes();
  rows.indexing();
  rows.reductions();
  rows.products();
  rows.spatial();
  rows.methods();
  rows.initializers();
}

}  // namespace oracle
