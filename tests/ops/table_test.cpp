#include "tests/ops/table.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <set>

#include "taper/autograd/grad.h"
#include "taper/autograd/gradcheck.h"
#include "taper/compiler/aot/build_segments.h"
#include "taper/compiler/aot/compile.h"
#include "taper/compiler/aot/emit.h"
#include "taper/compiler/trace/make_graph.h"
#include "taper/core/symbolic/validation.h"
#include "taper/ops/registry.h"
#include "tests/ops/recorder.h"
#include "tests/ops/running.h"
#include "tests/support/expect.h"
#include "tests/support/opaque_device.h"
#include "tests/support/pair.h"
#include "tests/support/stablehlo_case.h"

namespace taper::test {
namespace {

using detail::ArgumentList;
using detail::Arguments;
using detail::Operator;
using detail::Registry;
using detail::Results;

const Operator* in_place_form(const Operator& op) {
  Schema schema = op.schema;
  schema.overload = detail::in_place_overload(op.schema.name, op.schema.overload);
  schema.name += '_';
  const Operator* found = Registry::instance().find(schema.qualified_name());
  return found != nullptr && found->in_place_form_of == &op ? found : nullptr;
}

const Operator* out_form(const Operator& op) { return Registry::instance().out_form_of(op); }

Results seeded_call(const Operator& op, Arguments arguments) {
  manual_seed(7);
  return dispatch(op, arguments);
}

void check_in_place_form(const Operator& form, ArgumentList arguments, const Tensor& expected) {
  const auto* self = arguments[0].get_if<Tensor>();
  if (self == nullptr || self->sizes() != expected.sizes() ||
      !can_cast(expected.dtype(), self->dtype())) {
    return;
  }
  const Tensor target = scrambled(*self);
  arguments[0] = target;
  EXPECT_TRUE(seeded_call(form, arguments).front().is_same(target));
  expect_close(target, to(expected, target.dtype()));
}

void check_out_form(const Operator& op, const Operator& form, Arguments given) {
  const Results results = seeded_call(op, given);
  const Tensors expected(results.begin(), results.end());
  const Tensors outs = transformed(expected, [](const Tensor& y) { return empty({0}, y.dtype()); });
  ArgumentList arguments;
  for (size_t i = 0; i < given.size(); ++i) {
    // A factory's form has no dtype.
    if (op.schema.parameters[i].name == form.schema.parameters[arguments.size()].name)
      arguments.push_back(given[i]);
  }
  if (form.schema.parameters.back().type.is_list) {
    arguments.push_back(outs);
  } else {
    for (const Tensor& out : outs) arguments.push_back(out);
  }
  seeded_call(form, arguments);
  expect_all_close(outs, expected);
}

class Table : public ::testing::TestWithParam<Family> {
 protected:
  using Check = std::function<void(const Row&)>;

  /// Runs `check` on each row of the family that has none of the `excluded` traits.
  static void for_each_row(Traits excluded, const Check& check) {
    for (const Row& row : GetParam().rows()) {
      SCOPED_TRACE(row.name);
      if (!row.has(excluded)) {
        EXPECT_NO_THROW(check(row));
      }
    }
  }
};

TEST_P(Table, eager_gives_the_known_values) {
  for_each_row(NoTraits, [](const Row& row) {
    const Tensors outputs = run(row, row.make_inputs());
    ASSERT_EQ(outputs.size(), row.expected.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      EXPECT_EQ(outputs[i].sizes(), row.expected[i].sizes);
      if (row.has(Random)) continue;
      expect_values(outputs[i], row.expected[i].values, {{.relative = 1e-5, .absolute = 1e-12}});
    }
  });
}

TEST_P(Table, strides_do_not_change_the_values) {
  for_each_row(ReadsLayout, [](const Row& row) {
    const Tensors inputs = row.make_inputs();
    expect_all_close(run(row, transformed(inputs, scrambled)), run(row, inputs));
  });
}

/// Compares with the results for the same values in float64.
void check_dtype(const Row& row, DType dtype) {
  SCOPED_TRACE(to_string(dtype));
  const Tensors inputs = row.make_inputs(dtype);
  Tensors wide = row.make_inputs();
  for (size_t i = 0; i < wide.size(); ++i) {
    if (wide[i].dtype() == DType::Float64) wide[i] = to(inputs[i], DType::Float64);
  }
  const Tensors actual = run(row, inputs);
  const Tensors expected = run(row, wide);
  // The terms are of order one, so where they cancel the error is that of rounding a one.
  const double error = tolerance_of(dtype).relative;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (is_floating(dtype)) {
      const DType wanted = is_floating(expected[i].dtype()) ? dtype : expected[i].dtype();
      EXPECT_TRUE(actual[i].dtype() == wanted || (row.has(OwnDType) && is_floating(wanted)))
          << "result " << i << " is " << to_string(actual[i].dtype());
    }
    expect_values(actual[i], expected[i].to_vector<double>(), {{error, error}});
  }
}

TEST_P(Table, narrower_floats_agree_with_float64) {
  for_each_row(Random | Float64Only, [](const Row& row) {
    for (const DType dtype : {DType::Float32, DType::Float16, DType::BFloat16})
      check_dtype(row, dtype);
  });
}

TEST_P(Table, integers_agree_with_float64) {
  for_each_row(NoTraits, [](const Row& row) {
    if (!row.has(TakesIntegers)) return;
    for (const DType dtype : {DType::Int16, DType::Int64}) check_dtype(row, dtype);
  });
}

TEST_P(Table, in_place_and_out_forms_agree_with_the_functional_ones) {
  for_each_row(NoTraits, [](const Row& row) {
    const Tensors inputs = row.make_inputs();
    for (const auto& [op, arguments] : Recorder::calls_of([&] { run(row, inputs); })) {
      SCOPED_TRACE(op->schema.qualified_name());
      if (const Operator* form = in_place_form(*op)) {
        check_in_place_form(*form, arguments, seeded_call(*op, arguments).front());
      }
      if (const Operator* form = out_form(*op)) {
        check_out_form(*op, *form, arguments);
      }
    }
  });
}

void check_gradients(const Row& row, decltype(gradcheck) check) {
  const Tensors inputs = with_grad(row.make_inputs());
  if (std::ranges::none_of(inputs, &Tensor::requires_grad)) return;
  // A NaN has no differences, so the rows that expect some are checked at their other elements.
  const bool has_nan = std::ranges::any_of(row.expected, [](const Expected& result) {
    return std::ranges::any_of(result.values, [](double value) { return std::isnan(value); });
  });
  const auto numbers = [&](const Tensor& y) { return has_nan ? where(isnan(y), 0, y) : y; };
  check([&](In x) { return transformed(run(row, x), numbers); }, inputs, {});
}

TEST_P(Table, first_gradients_agree_with_finite_differences) {
  for_each_row(CutsGradient, [](const Row& row) { check_gradients(row, gradcheck); });
}

TEST_P(Table, second_gradients_agree_with_finite_differences) {
  for_each_row(CutsGradient, [](const Row& row) { check_gradients(row, gradgradcheck); });
}

TEST_P(Table, compiled_agrees_with_eager) {
  for_each_row(NoTraits, [](const Row& row) {
    const Tensors inputs = with_grad(usual_inputs(row));
    const Tensors expected = run(row, inputs);
    const auto compiled = compile([&](In x) { return row.function(x); });
    manual_seed(7);
    const Tensors actual = compiled(inputs);
    expect_all_close(actual, expected);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_EQ(actual[i].strides(), expected[i].strides());
      EXPECT_EQ(actual[i].requires_grad(), expected[i].requires_grad());
    }
    expect_all_close(gradients(actual, inputs), gradients(expected, inputs));
  });
}

/// The usual inputs, of which those that are only drawn from a range come in reverse order.
Tensors other_inputs(const Row& row) {
  Tensors inputs = usual_inputs(row);
  for (size_t i = 0; i < inputs.size() && !row.has(ReadsValues); ++i) {
    if (row.inputs[i].values.empty())
      inputs[i].copy_(flip(inputs[i].view({-1}), 0).view(inputs[i].sizes()));
  }
  return inputs;
}

TEST_P(Table, pairs_agree_with_their_two_tensors_eagerly_and_compiled) {
  for_each_row(NoTraits, [](const Row& row) {
    const auto outcome = [&](const Tensors& inputs, const std::function<Tensors(In)>& function) {
      manual_seed(7);
      Tensors results = function(with_grad(inputs));
      std::ranges::copy(gradients(results, inputs), std::back_inserter(results));
      return results;
    };
    const std::array expected = {outcome(usual_inputs(row), row.function),
                                 outcome(other_inputs(row), row.function)};
    const auto check = [&](const std::function<Tensors(In)>& function) {
      Tensors pairs = usual_inputs(row);
      std::ranges::transform(pairs, other_inputs(row), pairs.begin(), pair);
      const Tensors actual = outcome(pairs, function);
      for (size_t side = 0; side < expected.size(); ++side) {
        const auto half = [&](const Tensor& y) {
          return y.defined() && subclass_of<Pair>(y) ? inner_tensors(y)[side] : y;
        };
        expect_all_close(transformed(actual, half), expected[side]);
      }
    };
    check(row.function);
    SCOPED_TRACE("compiled");
    check(compile([&](In x) { return row.function(x); }, {.stop_after = CompileStage::Fusion}));
  });
}

TEST_P(Table, the_lazy_device_agrees_with_eager) {
  const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
  for_each_row(NoTraits, [](const Row& row) { expect_same_on(Device::Lazy, row); });
}

TEST_P(Table, a_second_device_agrees_with_the_cpu_eagerly_and_compiled) {
  for_each_row(NoTraits, [](const Row& row) {
    expect_same_on(opaque_device(), row);
    expect_same_compiled_on(opaque_device(), row);
  });
}

/// The results, then the gradients that there are.
Tensors results_and_gradients(const Row& row, const Tensors& inputs) {
  Tensors results = row.function(inputs);
  std::ranges::copy_if(gradients(results, inputs), std::back_inserter(results), &Tensor::defined);
  return results;
}

// tests/backends/stablehlo names a folder for the modules, and runs them.
TEST_P(Table, exports_to_stablehlo_or_names_what_is_missing) {
  const char* folder = std::getenv("TAPER_STABLEHLO_DIR");
  int count = 0;
  for_each_row(NoTraits, [&](const Row& row) {
    const Tensors inputs = with_grad(usual_inputs(row));
    const auto function = [&](In x) { return results_and_gradients(row, x); };
    StableHlo exported;
    try {
      exported = export_stablehlo(function, inputs);
    } catch (const ValueError& error) {
      EXPECT_THAT(error.what(), ::testing::ContainsRegex(
                                    "prims::(cholesky|eigh|eigvalsh|geqrf|ldl_(factor|solve)|"
                                    "least_squares|lu_(factor|solve)|matrix_exp|pivoted_rows|qr|"
                                    "on_pairs|substitute|svd|svdvals|find_true|fourier|"
                                    "recurrence|running_log_sum|search|special_function) has no|"
                                    "prims::(common_divisor|ctc|grouped_products|row_order|sample|"
                                    "special_values) has no|"
                                    "depend on data"));
      return;
    }
    EXPECT_THAT(exported.text, ::testing::HasSubstr("func.return"));
    if (folder == nullptr) return;
    exported.text.insert(0, "// " + row.name + '\n');
    write_case(std::string(folder) + '/' + GetParam().name + '_' + std::to_string(count++),
               exported, [&] { return function(inputs); });
  });
}

/// Copies of `inputs` in which each size above 1 is a count that depends on data.
Tensors with_counted_sizes(const Tensors& inputs) {
  std::map<int64_t, SymInt> counts;
  return transformed(inputs, [&](Tensor x) {
    for (int64_t d = 0; d < x.dim(); ++d) {
      const int64_t size = x.size(d).value();
      if (size < 2) continue;
      if (!counts.contains(size)) counts.emplace(size, nonzero(ones({size})).size(0));
      x = narrow(x, d, 0, counts.at(size));
    }
    return clone(x, MemoryFormat::Contiguous);
  });
}

TEST_P(Table, sizes_may_depend_on_data) {
  for_each_row(ReadsLayout | ReadsSizes, [](const Row& row) {
    const Tensors inputs = with_grad(usual_inputs(row));
    const auto function = [&](In x) { return row.function(with_counted_sizes(x)); };
    manual_seed(7);
    const Tensors expected = function(inputs);
    manual_seed(7);
    const Tensors actual = compile(function)(inputs);
    expect_all_close(actual, expected);
    expect_all_close(gradients(actual, inputs), gradients(expected, inputs));
  });
}

/// The row with `to` for each size that is `from`.
Row resized(Row row, int64_t from, int64_t to) {
  for (Input& input : row.inputs) {
    std::ranges::replace_if(
        input.sizes, [&](const SymInt& size) { return size.value() == from; }, to);
  }
  return row;
}

/// Names the sizes after their values, so that equal ones are declared to stay equal.
Dim dim_for(int64_t size) { return size > 1 ? Dim("size" + std::to_string(size)) : Dim(); }

/// The results and then the gradients, or nothing if the sizes are refused.
std::optional<Tensors> outcome_of(const Row& row, const std::function<Tensors(In)>& function) {
  const Tensors inputs = with_grad(usual_inputs(row));
  manual_seed(7);
  try {
    Tensors results = function(inputs);
    std::ranges::copy(gradients(results, inputs), std::back_inserter(results));
    return results;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// clang-format off
/// The rows that need more than one program. Sizes decide the number, rank or aliasing of their
/// results, whether an operand broadcasts or is empty, or a padding, a filter or a number of steps
/// that is a plain number.
constexpr auto depends_on_sizes = std::to_array<std::string_view>({
    "cond", "cond_of_frobenius", "lstsq",
    "chunk", "contiguous", "conv1d_same", "conv2d_same", "conv3d_same", "embedding_padded",
    "corrcoef", "cov",
    "gru.input", "index_put_by_mask", "linalg_matrix_norm", "lstm.input", "ravel", "resize_",
    "resize_as_", "rnn_relu.input", "rnn_tanh.input", "split", "split_copy", "squeeze", "squeeze_",
    "unbind", "upsample_linear1d.vec", "upsample_nearest1d.vec", "_upsample_bicubic2d_aa",
    "_upsample_bicubic2d_aa.vec", "_upsample_bilinear2d_aa", "_upsample_bilinear2d_aa.vec",
    "_upsample_nearest_exact1d.vec"});
// clang-format on

TEST_P(Table, marked_sizes_agree_with_eager_at_other_sizes_and_at_0_and_1) {
  const detail::ScopedValue validation(detail::validation_options().is_enabled, true);
  const detail::ScopedValue engine(detail::current_engine(), detail::Engine::Interpreter);
  for_each_row(NoTraits, [](const Row& row) {
    CompileOptions options;
    std::set<int64_t> sizes;
    for (const Input& input : row.inputs) {
      std::vector<Dim>& dims = options.shapes.emplace_back();
      for (const SymInt& size : input.sizes) {
        dims.push_back(dim_for(size.value()));
        if (size > 1) sizes.insert(size.value());
      }
    }
    // Each parameter has its own marks, so the inputs cannot be passed as one list.
    const auto compiled = compile(
        [&](const Tensor& a, const Tensor& b, const Tensor& c, const Tensor& d, const Tensor& e,
            const Tensor& f) {
          Tensors inputs = {a, b, c, d, e, f};
          inputs.resize(row.inputs.size());
          return row.function(inputs);
        },
        options);
    const auto compare = [&](int64_t from, int64_t to) {
      SCOPED_TRACE(std::to_string(from) + " becomes " + std::to_string(to));
      const Row variant = resized(row, from, to);
      const auto expected = outcome_of(variant, row.function);
      const auto actual = outcome_of(variant, [&](Tensors x) {
        x.resize(6);
        return compiled(x[0], x[1], x[2], x[3], x[4], x[5]);
      });
      ASSERT_EQ(actual.has_value(), expected.has_value());
      if (expected) expect_all_close(*actual, *expected);
      if (std::ranges::count(depends_on_sizes, row.name.substr(0, row.name.find('('))) != 0) return;
      EXPECT_THAT(compiled.recompile_reasons(), ::testing::IsEmpty());
    };
    for (const int64_t size : sizes) {
      for (const int64_t to : {size, size + 4, int64_t{1}, int64_t{0}}) compare(size, to);
    }
  });
}

TEST_P(Table, generated_code_agrees_with_the_loop_interpreter) {
  for_each_row(NoTraits, [](const Row& row) {
    const auto [graph, inputs, symbols] = detail::make_graph(row.function, usual_inputs(row));
    const auto results_of = [&](const detail::SegmentCompiler& compile) {
      detail::Words words(symbols.begin(), symbols.end());
      return compile_segments(graph, compile).run(inputs, words);
    };
    expect_all_close(results_of(detail::compile_graph), results_of(detail::compile_interpreted));
  });
}

INSTANTIATE_TEST_SUITE_P(Operators, Table, ::testing::ValuesIn(families()),
                         ::testing::PrintToStringParamName());

TEST(Registry, every_operator_is_reached_by_a_row) {
  std::set<const Operator*> reached;
  for (const Family& family : families()) {
    for (const Row& row : family.rows()) {
      // Fake inputs make the same calls without compiling their kernels.
      const Tensors inputs = transformed(row.make_inputs(), [&](const Tensor& x) {
        return row.has(ReadsValues) ? x : detail::make_fake(detail::type_of(x));
      });
      const auto calls = Recorder::calls_of([&] {
        row.function(inputs);
        gradients(row.function(with_grad(inputs)), inputs);
      });
      for (const auto& call : calls) {
        reached.insert({call.op, in_place_form(*call.op), out_form(*call.op)});
        // A factorization of complex numbers is an argument of this one.
        if (call.op->schema.name == "on_pairs")
          reached.insert(Registry::instance().find(call.arguments[0].text()));
      }
    }
  }
  for (const auto& [name, op] : Registry::instance().operators()) {
    if (name != op->schema.qualified_name()) continue;  // A synonym.
    EXPECT_TRUE(reached.contains(op)) << name << " needs a row in the table";
    reached.erase(op);
  }
  reached.erase(nullptr);
  for (const Operator* op : reached)
    ADD_FAILURE() << op->schema.qualified_name() << " is not registered";
}

}  // namespace
}  // namespace taper::test
