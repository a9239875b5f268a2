#include "taper/taper.h"
#include "tests/support/expect.h"

namespace taper::data {
namespace {

using test::expect_close;
using test::expect_error;
using test::expect_values;

/// The first tensors of the batches that are left in the epoch.
Tensor rest_of_epoch(DataLoader& loader) {
  Tensors seen;
  for (const Tensors& batch : loader) seen.push_back(batch[0]);
  return cat(seen);
}

TEST(DataLoader, cuts_rows_into_batches) {
  DataLoader loader({arange(5), arange(10).view({5, 2})}, {.batch_size = 2});
  EXPECT_EQ(loader.size(), 3);
  expect_values(loader.next()[1], {0, 1, 2, 3});
  expect_values(rest_of_epoch(loader), {2, 3, 4});
  EXPECT_EQ(loader.epoch(), 1);
  expect_values(rest_of_epoch(loader), {0, 1, 2, 3, 4});

  DataLoader whole({arange(5)}, {.batch_size = 2, .drop_last = true});
  expect_values(rest_of_epoch(whole), {0, 1, 2, 3});
}

TEST(DataLoader, shuffles_all_tensors_alike_and_anew_in_each_epoch) {
  DataLoader loader({arange(20), arange(20) * 2}, {.batch_size = 3, .shuffle = true});
  const Tensor first = rest_of_epoch(loader);
  expect_close(first.sort().values, arange(20));
  EXPECT_FALSE(equal(first, arange(20)));
  EXPECT_FALSE(equal(first, rest_of_epoch(loader)));
  const Tensors batch = loader.next();
  expect_close(batch[0] * 2, batch[1]);
}

TEST(DataLoader, takes_its_seed_from_the_generator_unless_it_is_given) {
  const auto order = [](uint64_t generator, std::optional<int64_t> seed) {
    manual_seed(generator);
    return DataLoader({arange(20)}, {.batch_size = 20, .shuffle = true, .seed = seed}).next()[0];
  };
  EXPECT_TRUE(equal(order(1, {}), order(1, {})));
  EXPECT_FALSE(equal(order(1, {}), order(2, {})));
  EXPECT_TRUE(equal(order(1, -5), order(2, -5)));
}

TEST(DataLoader, goes_on_from_a_loaded_state) {
  DataLoader loader({arange(20)}, {.batch_size = 8, .shuffle = true});
  DataLoader resumed({arange(20)}, {.batch_size = 8, .shuffle = true});
  resumed.next();
  loader.next();
  resumed.load_state_dict(loader.state_dict());
  for (int epoch = 0; epoch < 2; ++epoch)
    expect_close(rest_of_epoch(resumed), rest_of_epoch(loader));
}

TEST(DataLoader, stacks_the_samples_of_a_function) {
  DataLoader loader(3, [](int64_t i) { return Tensors{full({2}, i)}; }, {.batch_size = 2});
  expect_close(rest_of_epoch(loader), tensor({0, 0, 1, 1, 2, 2}, {3, 2}));
}

TEST(DataLoader, refuses_bad_data_and_options) {
  expect_error<ValueError>([] { DataLoader(Tensors{}); }, "no tensors");
  expect_error<ShapeError>([] { DataLoader({ones({2}), ones({3})}); }, "[2] and [3]");
  expect_error<ValueError>([] { DataLoader({ones({2})}, {.batch_size = 0}); }, "no batch of 0");
  expect_error<ValueError>([] { DataLoader({ones({2})}, {.batch_size = 3, .drop_last = true}); },
                           "no batch of 3");
  DataLoader uneven(2, [](int64_t i) { return Tensors(i + 1, ones({})); }, {.batch_size = 2});
  expect_error<ValueError>([&] { uneven.next(); }, "sample 1 has 2 tensors");
  expect_error<TraceError>(compile([&] { uneven.next(); }), "using a data loader");
  uneven.state_dict().at("batches").fill_(-1);
  expect_error<ValueError>([&] { uneven.next(); }, "counts -1 batches");
}

}  // namespace
}  // namespace taper::data
