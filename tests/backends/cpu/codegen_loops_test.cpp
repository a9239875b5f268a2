#include <cmath>

#include "taper/core/loop/op_traits.h"
#include "tests/backends/cpu/kernel_trial.h"

namespace taper::detail::cpu {
namespace {

TAPER_TEST_EACH_ISA(CodegenLoops);

constexpr DType f32 = DType::Float32;

// Calls `write` with ragged extents, both as parameters and as constants, and checks each kernel.
void for_each_extent(Lanes lanes,
                     const std::function<void(KernelTrial&, const SymInt&, int64_t)>& write) {
  for (const bool is_static : {false, true}) {
    for (const int64_t n : {0, 1, 3, 16, 17, 64, 80, 151}) {
      SCOPED_TRACE(testing::Message() << (is_static ? "static " : "symbolic ") << n);
      KernelTrial k(lanes);
      write(k, is_static ? SymInt(n) : k.size(n), n);
      k.expect_as_interpreted();
    }
  }
}

TEST_P(CodegenLoops, pointwise_kernels_broadcast_stride_and_update_in_place) {
  for_each_extent(Lanes::Parallel, [](KernelTrial& k, const SymInt& extent, int64_t n) {
    const SymInt batch = k.parallel(2);
    const SymInt row = 3 * batch + k.parallel(k.size(3));
    const SymInt j = k.parallel(extent);
    const int32_t data = k.input(small_numbers(f32, 6 * n));
    const Expr per_row = k.load(k.input(small_numbers(f32, 6)), row);
    const Expr transposed = k.load(k.input(small_numbers(f32, 6 * n)), j * k.size(6) + row);
    const Expr flipped = k.load(k.input(small_numbers(DType::Int8, n)), extent - 1 - j);
    const Expr sum = k.load(data, row * extent + j) + per_row * transposed + cast(flipped, f32);
    k.store(data, row * extent + j, sum);
    k.store(k.output(DType::Bool, 6 * n), j * 6 + row, sum > per_row);
    k.store(k.output(f32, 6 * n), row * extent + j, per_row);
  });
}

TEST_P(CodegenLoops, interleaved_math_reaches_each_element) {
  for_each_extent(Lanes::Parallel, [](KernelTrial& k, const SymInt& extent, int64_t n) {
    const SymInt row = k.parallel(3);
    const SymInt i = row * extent + k.parallel(extent);
    const Expr x = k.load(k.input(small_numbers(f32, 3 * n)), i);
    k.store(k.output(f32, 3 * n, "exp", /*ulps=*/2), i, apply(Op::Exp, x));
  });
}

// Around the length from which a row is moved whole.
TEST_P(CodegenLoops, plain_copies_keep_the_gaps_between_rows) {
  for (const DType type : {DType::Bool, DType::Int8, DType::BFloat16, f32, DType::Int64}) {
    for (const int64_t more : {-1, 0, 37}) {
      for (const bool is_static : {false, true}) {
        const int64_t n = (2048 / itemsize(type)) + more;
        SCOPED_TRACE(testing::Message() << (is_static ? "static " : "symbolic ") << n);
        KernelTrial k(Lanes::Parallel);
        const SymInt extent = is_static ? SymInt(n) : k.size(n);
        const SymInt i = k.parallel(3);
        const SymInt j = k.parallel(extent);
        const SymInt row = k.bind(k.load(k.input(small_numbers(DType::Int64, 3)), i), 5);
        const int32_t table =
            k.input(array_of_bits(type, 5 * n, [](int64_t index) { return index % 251; }));
        k.store(k.output(type, 3 * (n + 1)), i * (extent + 1) + j + 1,
                k.load(table, row * extent + j));
        k.expect_as_interpreted();
      }
    }
  }
}

TEST_P(CodegenLoops, indices_divide_toward_negative_infinity) {
  for_each_extent(Lanes::Parallel, [](KernelTrial& k, const SymInt& extent, int64_t n) {
    const SymInt i = k.parallel(extent);
    const SymInt three = k.size(3);
    const SymInt negative = k.parameter(-5).to_int();
    const int32_t table = k.input(array_of(DType::Int32, 400, [](int64_t at) { return at; }));
    for (const SymInt& index : {i / 7 + i % 7 * 30, i / 32 * 50 + i % 32, i / 16, (i + 8) % 16,
                                i / three + i % three, (i - 20) / 3 + 7, (i - 20) % three,
                                i / negative + 40, i % negative + 4, min(max(i - 2, 0), 9)}) {
      k.store(k.output(DType::Int32, n, to_string(index)), i, k.load(table, index));
    }
  });
}

TEST_P(CodegenLoops, row_kernels_carry_reductions_and_local_buffers_between_phases) {
  for_each_extent(Lanes::Serial, [](KernelTrial& k, const SymInt& extent, int64_t n) {
    const int32_t x = k.input(small_numbers(f32, 5 * n));
    const int32_t scratch = k.local(f32, n);
    const SymInt row = k.parallel(5);
    const Expr largest = k.reduce(Reduction::Max, k.load(x, row * extent + k.serial(extent)));
    k.end_phase();
    const Expr shift = largest + like(largest, 1);
    k.end_phase();
    const SymInt j = k.serial(extent);
    const Expr shifted = k.load(x, row * extent + j) - shift;
    k.store(scratch, j, shifted);
    const Expr total = k.reduce(Reduction::Add, shifted);
    const Expr count = k.reduce(Reduction::Add, k.value(2));
    k.end_phase();
    k.store(k.output(DType::Int64, 5), row, count);
    k.end_phase();
    const SymInt l = k.serial(extent);
    k.store(k.output(f32, 5 * n), row * extent + l, k.load(scratch, l) / total);
  });
}

TEST_P(CodegenLoops, column_sums_keep_several_reductions) {
  for_each_extent(Lanes::Parallel, [](KernelTrial& k, const SymInt& extent, int64_t n) {
    const SymInt column = k.parallel(extent);
    const SymInt outer = k.serial(k.size(3));
    const SymInt row = outer * 101 + k.serial(101);
    const Expr x = k.load(k.input(small_numbers(f32, 303 * n)), row * extent + column);
    const Expr weight = k.load(k.input(small_numbers(f32, 303)), row);
    const Expr dot = k.reduce(Reduction::Add, x * weight);
    const Expr smallest = k.reduce(Reduction::Min, x);
    const Expr total_weight = k.reduce(Reduction::Add, weight);
    k.end_phase();
    k.store(k.output(f32, n), column, dot + total_weight);
    k.store(k.output(f32, n), column, smallest);
  });
}

// Reduces each of 5 rows of length `n` in every way that `type` allows.
void reduce_every_way(KernelTrial& k, DType type, int64_t n) {
  const SymInt extent = k.size(n);
  const SymInt row = k.parallel(5);
  const Array values = array_of(type, 5 * n, [&](int64_t at) -> double {
    if (at == 2 * n - 1) return is_floating(type) ? NAN : 0;
    return at % 13 == 0 ? 2 : at < 3 * n ? -1 : 1;
  });
  const Expr x = k.load(k.input(values), row * extent + k.serial(extent));
  std::vector<Expr> results;
  for (const auto reduction : {Reduction::Add, Reduction::Mul, Reduction::Min, Reduction::Max}) {
    if (accepts(combiner_of(reduction), type)) results.push_back(k.reduce(reduction, x));
  }
  k.end_phase();
  for (const Expr& result : results) k.store(k.output(type, 5), row, result);
}

TEST_P(CodegenLoops, every_reduction_works_on_every_type_and_lane_kind) {
  for (const DType type : taper::detail::native_dtypes) {
    if (compute_dtype(type) != type) continue;
    for (const Lanes lanes : {Lanes::None, Lanes::Parallel, Lanes::Serial}) {
      for (const int64_t n : {0, 5, 151}) {
        KernelTrial k(lanes);
        reduce_every_way(k, type, n);
        k.expect_as_interpreted();
      }
    }
  }
}

// Sums 2^23 copies of 0.1, arranged in rows of `columns`.
double sum_of_tenths(Lanes lanes, int64_t columns) {
  KernelTrial k(lanes);
  const int32_t out = k.output(f32, 2);
  const SymInt point = k.parallel(2);
  k.serial(k.size((1 << 23) / columns));
  const SymInt column = k.serial(k.size(columns));
  const int32_t tenths = k.input(array_of(f32, columns + 16, [](int64_t) { return 0.1; }));
  const Expr sum = k.reduce(Reduction::Add, k.load(tenths, column + point));
  k.end_phase();
  k.store(out, point, sum);
  return k.run().buffers[out].number(1);
}

TEST_P(CodegenLoops, long_sums_accumulate_in_blocks) {
  constexpr double exact = 0.1 * (1 << 23);
  for (const Lanes lanes : {Lanes::None, Lanes::Parallel, Lanes::Serial}) {
    for (const int64_t columns : {2, 1 << 17}) {
      EXPECT_NEAR(sum_of_tenths(lanes, columns), exact, exact * 1e-5) << columns;
    }
  }
}

TEST_P(CodegenLoops, scans_run_along_rows) {
  for (const Lanes lanes : {Lanes::None, Lanes::Parallel}) {
    for_each_extent(lanes, [](KernelTrial& k, const SymInt& extent, int64_t n) {
      const SymInt column = k.parallel(extent);
      const SymInt at = k.serial(4) * extent + column;
      const Expr x = k.load(k.input(small_numbers(DType::Float64, 4 * n)), at);
      k.store(k.output(x.type(), 4 * n), at, k.scan(Reduction::Add, x) * k.scan(Reduction::Max, x));
    });
  }
}

TEST_P(CodegenLoops, bound_indices_are_clamped_whether_or_not_they_differ_by_lane) {
  for_each_extent(Lanes::Parallel, [](KernelTrial& k, const SymInt& extent, int64_t n) {
    const SymInt i = k.parallel(4);
    const SymInt j = k.parallel(extent);
    const int32_t table = k.input(small_numbers(DType::Float16, 6 * n));
    const int32_t indices = k.input(small_numbers(DType::Int64, n + 4));
    const SymInt row = k.bind(k.load(indices, i), 6);
    const SymInt lane_row = k.bind(k.load(indices, i + j), k.size(6));
    k.store(k.output(DType::Float16, 4 * n), i * extent + j, k.load(table, row * extent + j));
    k.store(k.output(DType::Float16, 4 * n), i * extent + j, k.load(table, lane_row * extent + j));
  });
}

TEST_P(CodegenLoops, repeated_rows_accumulate_in_order) {
  for_each_extent(Lanes::Parallel, [](KernelTrial& k, const SymInt& extent, int64_t n) {
    const SymInt column = k.parallel(extent);
    const SymInt token = k.serial(k.size(20));
    const int32_t table = k.input(small_numbers(f32, 6 * n));
    const int32_t totals = k.input(small_numbers(f32, n));
    const SymInt at =
        k.bind(k.load(k.input(small_numbers(DType::Int64, 20)), token), 6) * extent + column;
    const Expr gradient = k.load(k.input(small_numbers(f32, 20 * n)), token * extent + column);
    k.store(table, at, k.load(table, at) + gradient);
    k.store(totals, column, k.load(totals, column) + gradient);
  });
}

TEST_P(CodegenLoops, checks_report_the_failing_lane_and_ignore_inactive_ones) {
  for (const int64_t bad : {-1, 0, 20, 36}) {
    KernelTrial k(Lanes::Parallel);
    const SymInt i = k.parallel(k.size(37));
    const Array divisors =
        array_of(DType::Int64, 37, [&](int64_t at) { return at == bad ? -7 : 1; });
    const Expr divisor = k.load(k.input(divisors), i);
    k.check(1, k.value(k.size(1)) > k.value(0), divisor, divisor);
    k.check(2, divisor > k.value(0), divisor, k.value(i));
    k.expect_as_interpreted();
  }
}

TEST_P(CodegenLoops, nothing_is_loaded_for_a_loop_that_does_not_run) {
  KernelTrial k(Lanes::Serial);
  const SymInt zero = k.size(0);
  const SymInt i = k.parallel(3);
  k.serial(2);
  k.serial(zero);
  const int32_t empty = k.input(small_numbers(f32, 0));
  const Expr sum = k.reduce(Reduction::Add, k.load(empty, 0) + k.load(empty, i / zero));
  k.end_phase();
  k.store(k.output(f32, 3), i, sum);
  k.expect_as_interpreted();
}

TEST_P(CodegenLoops, loads_in_steps_of_two_stop_at_their_last_element) {
  for_each_extent(Lanes::Parallel, [](KernelTrial& k, const SymInt& extent, int64_t n) {
    const SymInt i = k.parallel(extent);
    for (const DType dtype : {f32, DType::Int64}) {
      const int32_t data = k.input(small_numbers(dtype, std::max<int64_t>((2 * n) - 1, 0)));
      k.store(k.output(dtype, n), i, k.load(data, 2 * i));
    }
  });
}

}  // namespace
}  // namespace taper::detail::cpu
