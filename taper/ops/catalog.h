#pragma once

// The operators of this folder have no C++ function: graphs from PyTorch call them by name. So a
// composite here is just a schema and a function, which costs the build far less than a struct.
//
// As everywhere, a schema leaves out the keywords `device`, `layout`, `pin_memory` and `generator`.

#include <limits>
#include <optional>
#include <string_view>

#include "taper/ops/ops.h"
#include "taper/ops/pointwise/pointwise.h"
#include "taper/ops/reduction/search.h"
#include "taper/ops/requirement.h"

namespace taper::detail::by_name {

enum class InPlace : bool { No, Too };

class Catalog {
 public:
  explicit Catalog(Registry& registry) : registry_(registry) {}

  Registry& registry() const { return registry_; }

  /// Registers a composite. `body` is a function, or a lambda without captures, as in definition.h.
  template <class Function>
  void add(std::string_view schema, Function body, InPlace in_place = InPlace::No) {
    add_function(schema, +body, in_place);
  }

 private:
  using Erased = void (*)();
  using Invoker = Results (*)(Erased body, Arguments arguments);

  template <class Returned, class... Parameters>
  static Results invoke(Erased erased, [[maybe_unused]] Arguments arguments) {
    const auto body = reinterpret_cast<Returned (*)(Parameters...)>(erased);
    const auto run = [&]<size_t... I>(std::index_sequence<I...>) {
      return body(unbox<std::decay_t<Parameters>>(arguments[I])...);
    };
    if constexpr (std::is_void_v<Returned>) {
      run(std::index_sequence_for<Parameters...>());
      return {};
    } else {
      return results_of(run(std::index_sequence_for<Parameters...>()));
    }
  }

  template <class Returned, class... Parameters>
  void add_function(std::string_view schema, Returned (*body)(Parameters...), InPlace in_place) {
    add_erased(schema, sizeof...(Parameters), invoke<Returned, Parameters...>,
               reinterpret_cast<Erased>(body), in_place);
  }

  static Results results_of(const Tensor& result);
  static Results results_of(const Tensors& results);
  void add_erased(std::string_view schema, size_t arity, Invoker invoker, Erased body,
                  InPlace in_place);

  Registry& registry_;
};

// One for each file. Synonyms and `out=` forms come last, as they name the others.
void add_activations(Catalog& catalog);
void add_assembly(Catalog& catalog);
void add_conversions(Catalog& catalog);
void add_elementwise(Catalog& catalog);
void add_factories(Catalog& catalog);
void add_images(Catalog& catalog);
void add_linear_systems(Catalog& catalog);
void add_losses(Catalog& catalog);
void add_norm_forms(Catalog& catalog);
void add_order(Catalog& catalog);
void add_out_forms(Catalog& catalog);
void add_padding(Catalog& catalog);
void add_products(Catalog& catalog);
void add_recurrent(Catalog& catalog);
void add_resampling(Catalog& catalog);
void add_scattering(Catalog& catalog);
void add_shapes(Catalog& catalog);
void add_special_functions(Catalog& catalog);
void add_summaries(Catalog& catalog);
void add_synonyms(Catalog& catalog);

// What the files share.

using OptionalDim = std::optional<int64_t>;
using OptionalDims = std::optional<Dims>;
using OptionalDType = std::optional<DType>;
using OptionalFormat = std::optional<MemoryFormat>;
using OptionalScalar = std::optional<Scalar>;

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The dtype of a floating function of `x`: its own, or float32 for integers and bools.
DType floating_dtype(const Tensor& x);
/// `x` in the type that arithmetic on `dtype` uses.
Tensor widen_to(const Operand& x, DType dtype);
/// `number` without its fraction, unless `dtype` is floating.
Scalar number_for(const Scalar& number, DType dtype);

/// `x`, with leading dimensions of size 1 added until it has `rank`.
Tensor with_rank(Tensor x, int64_t rank);
/// `x` with its dimension `dim`, which has size 1, broadcast to `size`.
Tensor expand_dim(const Tensor& x, int64_t dim, const SymInt& size);
Tensors broadcast_tensors(const Tensors& tensors);
/// A copy of `x` in row-major order.
Tensor fresh(const Tensor& x);

/// Throws ShapeError unless `x` has from `least` to `most` dimensions.
void check_rank(const Tensor& x, std::string_view role, int64_t least, int64_t most = max_rank);

Tensor log_sigmoid(const Tensor& x);
/// `x * log(y)`, and zero where `x` is.
Tensor xlogy(const Operand& x, const Operand& y);

}  // namespace taper::detail::by_name
