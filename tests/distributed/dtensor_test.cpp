#include "tests/distributed/support.h"

namespace taper::test {
namespace {

using ::testing::ElementsAre;

Tensor numbered(const Shape& sizes) { return arange(numel(sizes), DType::Float32).view(sizes); }

Tensor spread(const Tensor& whole, const Placement& placement) {
  return distribute_tensor(whole, Group::world(), {placement});
}

/// Two by two where there are four ranks.
DeviceMesh two_dimensions() {
  return DeviceMesh({-1, world_size() % 2 == 0 ? 2 : 1}, {"dp", "tp"});
}

TEST(Mesh, lays_the_ranks_out_in_row_major_order) {
  if (world_size() != 4) GTEST_SKIP();
  const DeviceMesh mesh({2, -1}, {"dp", "tp"});
  EXPECT_THAT(mesh["dp"].members(), ElementsAre(rank() % 2, (rank() % 2) + 2));
  EXPECT_THAT(mesh["tp"].members(), ElementsAre(rank() / 2 * 2, (rank() / 2 * 2) + 1));
  EXPECT_EQ(mesh, DeviceMesh({2, 2}));
  EXPECT_EQ(all_reduce(tensor({rank()}), ReduceOp::Sum, mesh["tp"]).item<int>(),
            rank() < 2 ? 1 : 5);
}

TEST(Mesh, refuses_sizes_and_names_that_do_not_fit) {
  for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{5}, {0, -1}, {-1, -1}, {}})
    expect_error<ValueError>([&] { DeviceMesh{sizes}; }, "do not hold the job's");
  expect_error<ValueError>([] { DeviceMesh({-1}, {"a", "b"}); }, "as many names");
  expect_error<ValueError>([] { DeviceMesh({-1}, {"a"})["b"]; }, "no dimension \"b\"");
}

TEST(DTensor, shards_as_chunk_does_and_takes_the_first_ranks_values) {
  for (const int64_t rows : {1, 5, 12}) {
    const Tensor x = spread(numbered({rows, 2}) + rank(), Shard{0});
    const Tensors pieces = numbered({rows, 2}).chunk(world_size());
    EXPECT_EQ(x.sizes(), (Shape{rows, 2}));
    expect_close(to_local(x), rank() < std::ssize(pieces) ? pieces[rank()] : zeros({0, 2}));
  }
}

TEST(DTensor, any_placements_become_any_others_and_keep_the_values) {
  const Tensor whole = numbered({5, 3}) - 4;
  const std::vector<Placement> kinds = {Replicate(), Shard{0}, Shard{1}, Partial(),
                                        Partial{ReduceOp::Max}};
  std::vector<Placements> all;
  for (const Placement& first : kinds) {
    for (const Placement& second : kinds) {
      const bool mixes = first.index() == 2 && second.index() == 2 && first != second;
      if (!mixes) all.push_back({first, second});
    }
  }
  const DeviceMesh mesh = two_dimensions();
  for (const Placements& from : all) {
    const Tensor x = distribute_tensor(whole, mesh, from);
    for (const Placements& to : all) {
      SCOPED_TRACE(to_string(from) + " to " + to_string(to));
      const Tensor moved = redistribute(x, to);
      EXPECT_EQ(placements_of(moved), to);
      expect_close(full_tensor(moved), whole);
    }
  }
}

TEST(DTensor, each_change_of_placement_takes_at_most_one_collective) {
  const auto cost = [](const Placement& from, const Placement& to) {
    const Tensor x = spread(ones({12, 12}), from);
    return traffic_of([&] { redistribute(x, {to}); });
  };
  const int64_t n = world_size();
  EXPECT_EQ(cost(Replicate(), Shard{0}).collectives, 0);
  EXPECT_EQ(cost(Shard{0}, Replicate()).bytes_sent, 576 / n * (n - 1));
  EXPECT_EQ(cost(Shard{0}, Shard{1}).bytes_sent, 576 / n / n * (n - 1));
  EXPECT_EQ(cost(Partial(), Shard{1}).bytes_sent, 576 / n * (n - 1));
  EXPECT_EQ(cost(Partial(), Replicate()).bytes_sent, 2L * 576 / n * (n - 1));
}

TEST(DTensor, operators_keep_shards_and_put_off_sums_without_any_exchange) {
  const Tensor whole = numbered({12, 24}) / 100;
  const Tensor rows = spread(whole, Shard{0});
  const Tensor columns = spread(whole, Shard{1});
  const Tensor all = spread(whole, Replicate());
  const Tensor terms = spread(whole, Partial());
  const auto expect = [](const std::function<Tensor()>& compute, const Placement& placement,
                         std::source_location where = std::source_location::current()) {
    const auto trace = trace_to(where);
    Tensor result;
    EXPECT_EQ(traffic_of([&] { result = compute(); }).collectives, 0);
    EXPECT_EQ(placements_of(result), Placements{placement});
  };
  expect([&] { return gelu(rows * all + all[0]); }, Shard{0});
  expect([&] { return matmul(rows, all.t()); }, Shard{0});
  expect([&] { return matmul(all, rows.t()); }, Shard{1});
  expect([&] { return matmul(columns, columns.t()); }, Partial());
  expect([&] { return rows.sum(1); }, Shard{0});
  expect([&] { return rows.mean(0); }, Partial());
  expect([&] { return rows.amax(0); }, Partial{ReduceOp::Max});
  expect([&] { return layer_norm(rows.softmax(1), {24}); }, Shard{0});
  expect([&] { return cumsum(cat({rows, rows.slice(1, 3)}, 1), 1); }, Shard{0});
  expect([&] { return columns.view({3, 4, 12, 2}).flatten(0, 1).unsqueeze(0); }, Shard{2});
  expect([&] { return (terms - (terms * all * 2)).t().sum(0); }, Partial());
  const Tensor heads = rows.view({12, 4, 6});
  expect([&] { return scaled_dot_product_attention(heads, heads, heads); }, Shard{0});
  expect([&] { return zeros_like(rows); }, Shard{0});
  const Tensor indices = spread(arange(12), Shard{0});
  expect([&] { return embedding(all, indices); }, Shard{0});
}

TEST(DTensor, trains_on_two_dimensions_as_plain_tensors_do_eagerly_and_compiled) {
  const auto loss = [](const Tensor& x, const Tensor& up, const Tensor& down) {
    return log_softmax(linear(relu(linear(x, up)), down), 1).square().mean();
  };
  manual_seed(0);
  const Tensors whole = {randn({5, 4}), randn({7, 4}), randn({3, 7})};
  for (const Tensor& x : whole) x.requires_grad_();
  const Tensors expected = grad({loss(whole[0], whole[1], whole[2])}, whole);
  const DeviceMesh mesh = two_dimensions();
  const Tensors x = {distribute_tensor(whole[0], mesh, {Shard{0}, Replicate()}),
                     distribute_tensor(whole[1], mesh, {Replicate(), Shard{0}}),
                     distribute_tensor(whole[2], mesh, {Replicate(), Shard{1}})};
  for (const Tensor& value : {loss(x[0], x[1], x[2]), compile(loss)(x[0], x[1], x[2])}) {
    const Tensors gradients = grad({value}, x);
    for (size_t i = 0; i < x.size(); ++i) expect_close(full_tensor(gradients[i]), expected[i]);
  }
}

TEST(DTensor, D4_a_mismatched_tangent_is_redistributed) {
  const Tensor x = spread(ones({4}).requires_grad_(), Shard{0});
  const Tensor tangent = spread(numbered({4}), Replicate());
  compile([](const Tensor& t) { return t * 2; })(x).backward(tangent);
  EXPECT_EQ(placements_of(x.grad()), Placements{Shard{0}});
  expect_values(x.grad(), {0, 2, 4, 6});
  if (world_size() == 2)
    expect_values(to_local(x.grad()), rank() == 0 ? std::vector{0.0, 2.0} : std::vector{4.0, 6.0});
}

TEST(DTensor, gradients_pass_in_and_out) {
  const auto n = static_cast<double>(world_size());
  for (const auto& [placement, expected] : std::vector<std::pair<Placement, double>>{
           {Shard{0}, 2}, {Replicate(), 2}, {Partial(), 2 * n}, {Partial{ReduceOp::Mean}, 2 / n}}) {
    const Tensor local = ones({2}).requires_grad_();
    full_tensor(from_local(local, Group::world(), {placement})).square().sum().backward();
    expect_values(local.grad(), {expected, expected});
  }
}

TEST(DTensor, writes_reach_the_shards_also_through_views) {
  const auto change = [](const Tensor& x) {
    x.t()[1].fill_(-1);
    x.mul_(x.sum());
    x.slice(1, 2).copy_(numbered({5, 1}));
  };
  const Tensor expected = numbered({5, 3});
  change(expected);
  for (const Placement& placement : {Placement(Shard{0}), Placement(Partial())}) {
    const Tensor x = spread(numbered({5, 3}), placement);
    const Tensor y = spread(numbered({5, 3}), placement);
    change(x);
    compile(change)(y);
    EXPECT_EQ(placements_of(x), Placements{placement});
    expect_close(full_tensor(x), expected);
    expect_close(full_tensor(y), expected);
  }
}

TEST(DTensor, redistributing_gives_a_copy) {
  const Tensor x = spread(numbered({4}), Replicate());
  for (const Placement& placement : {Placement(Shard{0}), Placement(Partial())})
    redistribute(x, {placement}).zero_();
  expect_values(to_local(x), {0, 1, 2, 3});
}

TEST(DTensor, terms_are_added_before_they_are_narrowed) {
  const Tensor x = spread(tensor({70000.0, -69999.0}), Shard{0});
  expect_values(x.sum().to(DType::Float16), {1});
  EXPECT_EQ(placements_of(x.sum().to(DType::Float64)), Placements{Partial()});
}

TEST(DTensor, the_gradient_of_a_replica_may_be_each_ranks_term) {
  const Tensor x = spread(ones({1}).requires_grad_(), Replicate());
  (to_local(x, Placements{Partial()}) * (rank() + 1)).backward();
  EXPECT_EQ(x.grad().item<int64_t>(), world_size() * (world_size() + 1) / 2);
}

TEST(DTensor, ranks_that_recompile_at_different_sizes_still_choose_alike) {
  const auto product = compile([](const Tensor& a, const Tensor& b) { return matmul(a, b); });
  const Tensor weight = spread(numbered({6, 6}), Shard{0});
  for (const int64_t rows : {20, 22, 3, 5, 4, 21}) {
    expect_close(full_tensor(product(spread(numbered({rows, 6}), Shard{0}), weight)),
                 matmul(numbered({rows, 6}), numbered({6, 6})));
  }
}

TEST(DTensor, random_operators_draw_what_one_process_would) {
  const Tensor x = spread(ones({7, 3}), Shard{0});
  manual_seed(3);
  const Tensor expected = dropout(ones({7, 3}), 0.5);
  manual_seed(3);
  expect_close(full_tensor(dropout(x, 0.5)), expected);
}

TEST(DTensor, refuses_what_would_be_silently_wrong) {
  const Tensor x = spread(numbered({5, 3}), Shard{0});
  expect_values(x[4], {12, 13, 14});
  expect_error<ValueError>([&] { x[4].zero_(); }, "needs elements of other ranks");
  const auto read_late = [](const Tensor& base) {
    const Tensor row = base[4];
    base.add_(1);
    return row.unsqueeze(0) * 1;
  };
  expect_error<ValueError>([&] { read_late(x); }, "its base has changed");
  expect_error<ValueError>([&] { compile(read_late)(x); }, "its base has changed");
  expect_error<ValueError>([&] { x + ones({3}); }, "add: cannot mix a DTensor with the plain");
  expect_error<ValueError>([&] { return all_reduce(x); }, "takes no DTensor");
  expect_error<ValueError>([&] { redistribute(x, {}); }, "needs as many placements");
  expect_error<IndexError>([&] { redistribute(x, {Shard{2}}); }, "out of range");
  expect_error<ValueError>([] { to_local(ones({1})); }, "is not a DTensor");
  expect_error<ShapeError>([] { from_local(ones({9}), Group::world(), {Shard{0}}, Shape{5}); },
                           "is not its part of [5]");
  if (world_size() != 4) return;
  const DeviceMesh mesh = two_dimensions();
  const Tensor y = distribute_tensor(numbered({5, 3}), mesh["tp"], {Shard{0}});
  expect_error<ValueError>([&] { x + y; }, "cannot be combined");
}

}  // namespace
}  // namespace taper::test
