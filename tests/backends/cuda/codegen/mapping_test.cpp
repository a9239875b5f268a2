// Sizes that reach each way of sharing a kernel among a GPU's threads.

#include <gmock/gmock.h>

#include <cmath>
#include <deque>

#include "taper/core/base/error.h"
#include "taper/core/base/scoped_value.h"
#include "taper/core/loop/op_traits.h"
#include "tests/backends/cuda/codegen/gpu_trial.h"

namespace taper::detail::cuda {
namespace {

using testing::HasSubstr;
using Writer = std::function<void(KernelTrial&, const SymInt& rows, const SymInt& columns)>;

struct Sizes {
  int64_t rows = 0;
  int64_t columns = 0;
};

// Checks a kernel with static sizes, with symbolic ones, and with hints that are far off.
void check_sizes(Lanes lanes, const Sizes& sizes, const Writer& write) {
  const auto check = [&](const char* kind, bool is_static) {
    SCOPED_TRACE(testing::Message() << kind << " " << sizes.rows << " x " << sizes.columns);
    KernelTrial k(lanes);
    const SymInt rows = is_static ? SymInt(sizes.rows) : k.size(sizes.rows);
    write(k, rows, is_static ? SymInt(sizes.columns) : k.size(sizes.columns));
    k.expect_as_interpreted();
  };
  check("static", true);
  check("symbolic", false);
  for (const int64_t hint : {4, 4096}) {
    const ScopedValue<std::optional<int64_t>> scope(misleading_hint(), hint);
    check(hint == 4 ? "underestimated" : "overestimated", false);
  }
}

// Whole numbers whose pattern does not repeat along either axis.
Array numbered(DType type, int64_t size) {
  return array_of(type, size, [](int64_t at) { return at % 113; });
}

TEST(GpuMapping, vectors_move_each_type_beside_a_broadcast) {
  constexpr Sizes sizes{5, 272};
  for (const DType type : taper::detail::native_dtypes) {
    SCOPED_TRACE(type);
    check_sizes(Lanes::Parallel, sizes,
                [&](KernelTrial& k, const SymInt& rows, const SymInt& columns) {
                  const SymInt i = k.parallel(rows);
                  const SymInt at = i * columns + k.parallel(columns);
                  const Expr x = k.load(k.input(numbered(type, sizes.rows * sizes.columns)), at);
                  const Expr per_row = k.load(k.input(numbered(type, sizes.rows)), i);
                  k.store(k.output(type, sizes.rows * sizes.columns), at,
                          select(k.value(at) < k.value(700), x, per_row));
                });
  }
}

TEST(GpuMapping, positions_are_divided_by_any_extent) {
  for (const int64_t n : {1, 2, 3, 7, 8, 9, 255, 641}) {
    KernelTrial k(Lanes::Parallel);
    const SymInt i = k.parallel(3);
    const SymInt j = k.parallel(k.size(n));
    const SymInt l = k.parallel(k.size(5));
    k.store(k.output(DType::Int64, 15 * n), (j * 5 + l) * 3 + i, k.value(i * 100000 + j * 10 + l));
    k.expect_as_interpreted();
  }
}

TEST(GpuMapping, tiles_turn_several_loads_of_a_batch) {
  for (const Sizes sizes : {Sizes{32, 64}, Sizes{45, 17}, Sizes{3, 70}}) {
    check_sizes(Lanes::Parallel, sizes,
                [&](KernelTrial& k, const SymInt& rows, const SymInt& columns) {
                  const int64_t count = 2 * sizes.rows * sizes.columns;
                  const SymInt i = k.parallel(rows);
                  const SymInt batch = k.parallel(2) * rows * columns;
                  const SymInt j = k.parallel(columns);
                  const auto turned = [&](DType type) {
                    return cast(k.load(k.input(numbered(type, count)), batch + j * rows + i),
                                DType::Float64);
                  };
                  const int32_t data = k.input(small_numbers(DType::Float64, count));
                  const SymInt at = batch + i * columns + j;
                  const Expr product = turned(DType::Float64) * turned(DType::Bool);
                  const Expr sum = product + turned(DType::BFloat16);
                  k.store(data, at, sum + k.load(data, at));
                });
  }
}

// Like a layer norm in place, with a statistic that is updated in place as well.
TEST(GpuMapping, rows_of_any_length_pass_values_between_phases) {
  for (const Sizes sizes :
       {Sizes{9, 12}, Sizes{5, 100}, Sizes{3, 768}, Sizes{2, 2051}, Sizes{1, 9000}}) {
    check_sizes(
        Lanes::Serial, sizes, [&](KernelTrial& k, const SymInt& rows, const SymInt& columns) {
          const int32_t x = k.input(small_numbers(DType::Float32, sizes.rows * sizes.columns));
          const int32_t running = k.input(numbered(DType::Float32, sizes.rows));
          const int32_t kept = k.local(DType::Float16, sizes.columns);
          const SymInt row = k.parallel(rows);
          const Expr old = k.load(running, row);
          k.end_phase();
          const SymInt j = k.serial(columns);
          const Expr element = k.load(x, row * columns + j);
          k.store(kept, j, cast(element + old, DType::Float16));
          const Expr sum = k.reduce(Reduction::Add, element);
          const Expr last = k.reduce(Reduction::Max, k.value(j));
          k.end_phase();
          k.store(running, row, old + sum);
          k.end_phase();
          const SymInt l = k.serial(columns);
          const Expr again = k.load(x, row * columns + l) * cast(k.load(kept, l), DType::Float32);
          k.store(x, row * columns + l, again - sum + cast(last, DType::Float32) + old);
        });
  }
}

TEST(GpuMapping, a_later_phase_may_read_what_another_thread_stored) {
  constexpr Sizes sizes{3, 200};
  check_sizes(Lanes::Serial, sizes, [&](KernelTrial& k, const SymInt& rows, const SymInt& columns) {
    const int32_t x = k.input(numbered(DType::Int32, sizes.rows * sizes.columns));
    const int32_t kept = k.local(DType::Int32, sizes.columns);
    const SymInt start = k.parallel(rows) * columns;
    const SymInt j = k.serial(columns);
    k.store(kept, j, k.load(x, start + j));
    k.end_phase();
    const SymInt l = k.serial(columns);
    k.store(x, start + l, k.load(kept, columns - 1 - l));
  });
}

TEST(GpuMapping, columns_are_shared_by_teams_of_any_size) {
  for (const Sizes sizes : {Sizes{9, 40}, Sizes{70, 40}, Sizes{3000, 3}, Sizes{600, 1}}) {
    check_sizes(
        Lanes::Parallel, sizes, [&](KernelTrial& k, const SymInt& rows, const SymInt& columns) {
          const SymInt column = k.parallel(columns);
          const Expr x = k.load(k.input(small_numbers(DType::Float64, sizes.rows * sizes.columns)),
                                k.serial(rows) * columns + column);
          const Expr sum = k.reduce(Reduction::Add, x);
          const Expr all = k.reduce(Reduction::Min, x < like(x, 8));
          k.end_phase();
          k.store(k.output(DType::Float64, sizes.columns), column, sum);
          k.store(k.output(DType::Bool, sizes.columns), column, all);
        });
  }
}

TEST(GpuMapping, scans_cross_warps_and_steps) {
  for (const Sizes sizes : {Sizes{6, 9}, Sizes{5, 75}, Sizes{2, 2500}}) {
    check_sizes(Lanes::None, sizes, [&](KernelTrial& k, const SymInt& rows, const SymInt& columns) {
      const int64_t count = sizes.rows * sizes.columns;
      const SymInt start = k.parallel(rows) * columns;
      const SymInt at = start + k.serial(columns);
      const Expr x = k.load(k.input(small_numbers(DType::Float64, count)), at);
      k.store(k.output(DType::Float64, count), at, k.scan(Reduction::Add, x));
      const Expr rising = cast(x, DType::Int16) + k.value(at / 8, DType::Int16);
      k.store(k.output(DType::Int16, count), at, k.scan(Reduction::Max, rising));
    });
  }
}

// Scatters 50 rows of 3 to 6 rows, so that most of them meet.
void write_scatter(KernelTrial& k, DType type, std::optional<Reduction> reduction) {
  const SymInt column = k.parallel(k.size(3));
  const SymInt row = k.serial(k.size(50));
  const int32_t table = k.input(numbered(type, 18));
  const SymInt at = k.bind(k.load(k.input(small_numbers(DType::Int64, 50)), row), 6) * 3 + column;
  const Array values = array_of(type, 150, [&](int64_t i) -> double {
    if (reduction != Reduction::Mul) return i == 77 && is_floating(type) ? NAN : i - 60;
    return i % 7 == 0 ? -2 : 1;
  });
  const Expr x = k.load(k.input(values), row * 3 + column);
  k.store(table, at, reduction ? apply(combiner_of(*reduction), k.load(table, at), x) : x);
}

TEST(GpuMapping, scatters_combine_atomically_where_the_type_allows) {
  for (const DType type :
       {DType::Int8, DType::Int32, DType::Int64, DType::Float32, DType::Float64}) {
    for (const auto reduction : {Reduction::Add, Reduction::Mul, Reduction::Min, Reduction::Max}) {
      KernelTrial k(Lanes::Parallel);
      write_scatter(k, type, reduction);
      k.expect_as_interpreted();
      const std::string ptx = GpuTrial(k).image().modules.front();
      EXPECT_EQ(ptx.find("atom.") != std::string::npos, type != DType::Int8) << ptx;
    }
  }
}

TEST(GpuMapping, the_last_of_a_scatters_stores_to_an_element_wins) {
  for (const Lanes lanes : {Lanes::None, Lanes::Parallel}) {
    KernelTrial k(lanes);
    write_scatter(k, DType::BFloat16, std::nullopt);
    k.expect_as_interpreted();
    GpuTrial trial(k);
    trial.run({});
    EXPECT_GT(trial.last_run().scratch_bytes, 0) << "It ran in one thread's loop.";
  }
}

TEST(GpuMapping, pieces_share_launches_and_code_whatever_their_alignment) {
  for (const int64_t count : {3, 700}) {
    const auto length_of = [](int64_t piece) { return piece == 1 ? 5000 : 2 * (piece % 9); };
    int64_t width = 0;
    for (int64_t piece = 0; piece < count; ++piece) width += length_of(piece);
    std::deque<KernelTrial> pieces;
    std::vector<const KernelTrial*> group;
    std::vector<double> expected(2 * width);
    for (int64_t piece = 0, start = 0; piece < count; start += length_of(piece++)) {
      const int64_t length = length_of(piece);
      KernelTrial& k = pieces.emplace_back(Lanes::Parallel);
      group.push_back(&k);
      const int32_t whole = k.output(DType::Float32, piece == 0 ? 2 * width : 0);
      const Array source =
          array_of(DType::Float32, 2 * length, [&](int64_t at) { return piece + at; });
      const SymInt i = k.parallel(2);
      const SymInt j = k.parallel(length);
      k.store(whole, i * width + start + j, k.load(k.input(source), i * length + j));
      for (int64_t at = 0; at < 2 * length; ++at)
        expected[(at / length * width) + start + (at % length)] = source.number(at);
    }
    GpuTrial trial(group);
    for (const bool is_misaligned : {false, true}) {
      const Array whole = trial.run({.is_misaligned = is_misaligned}).buffers.front();
      for (int64_t at = 0; at < 2 * width; ++at) ASSERT_EQ(whole.number(at), expected[at]) << at;
      EXPECT_EQ(trial.last_run().launches.size(), count == 3 ? 1 : 2);
    }
    ASSERT_EQ(trial.image().modules.size(), 1);
    EXPECT_LT(trial.image().modules.front().size(), 60000);
  }
}

TEST(GpuFailures, after_one_a_kernel_neither_reports_nor_stores_to_an_input) {
  KernelTrial k(Lanes::Parallel);
  const SymInt i = k.parallel(k.size(40));
  const int32_t input = k.input(small_numbers(DType::Int64, 40));
  k.check(0, k.value(i) != k.value(33), k.value(i), k.value(i));
  k.store(input, i, k.value(99));
  const KernelTrial::Outcome outcome = GpuTrial(k).run({.has_failed = true});
  EXPECT_LT(outcome.failure.check, 0);
  EXPECT_EQ(outcome.buffers[input].bytes, k.contents(input).bytes);
}

TEST(GpuFailures, without_libdevice_only_its_functions_are_refused) {
  const cpu::ScopedVariable toolkit("CUDA_HOME", "/nonexistent");
  const auto compile = [](Op op) {
    KernelTrial k;
    const int32_t x = k.input(small_numbers(DType::Float32, 1));
    k.store(x, 0, apply(op, k.load(x, 0)));
    return GpuTrial(k);
  };
  EXPECT_NO_THROW(compile(Op::Erf));
  EXPECT_THAT([&] { compile(Op::Atanh); },
              testing::ThrowsMessage<Error>(HasSubstr("atanhf needs NVIDIA's libdevice")));
}

TEST(GpuFailures, an_image_that_is_cut_short_is_refused) {
  KernelTrial k;
  k.store(k.output(DType::Int64, 1), 0, k.value(1));
  const std::string bytes = to_bytes(GpuTrial(k).image());
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(parse_kernel_image(bytes.substr(0, size)), IoError) << size;
  }
}

}  // namespace
}  // namespace taper::detail::cuda
