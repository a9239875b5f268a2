// Further names of operators. An overload for numbers is one too, as an Operand takes either kind.

#include "taper/ops/by_name/catalog.h"

namespace taper::detail::by_name {
namespace {

struct Synonym {
  std::string_view name;
  std::string_view meaning;
};

/// Their in-place forms are synonyms too.
constexpr auto with_in_place_forms = std::to_array<Synonym>({
    {"absolute", "abs"},
    {"add.Scalar", "add.Tensor"},
    {"arccos", "acos"},
    {"arccosh", "acosh"},
    {"arcsin", "asin"},
    {"arcsinh", "asinh"},
    {"arctan", "atan"},
    {"arctan2", "atan2"},
    {"arctanh", "atanh"},
    {"bitwise_and.Scalar", "bitwise_and.Tensor"},
    {"bitwise_left_shift.Tensor_Scalar", "bitwise_left_shift.Tensor"},
    {"bitwise_or.Scalar", "bitwise_or.Tensor"},
    {"bitwise_right_shift.Tensor_Scalar", "bitwise_right_shift.Tensor"},
    {"bitwise_xor.Scalar", "bitwise_xor.Tensor"},
    {"clamp", "clamp.Tensor"},
    {"clip", "clamp.Tensor"},
    {"clip.Tensor", "clamp.Tensor"},
    {"div.Scalar", "div.Tensor"},
    {"div.Scalar_mode", "div.Tensor_mode"},
    {"divide.Scalar", "div.Tensor"},
    {"divide.Scalar_mode", "div.Tensor_mode"},
    {"divide.Tensor", "div.Tensor"},
    {"divide.Tensor_mode", "div.Tensor_mode"},
    {"eq.Scalar", "eq.Tensor"},
    {"fill.Scalar", "fill.Tensor"},
    {"fix", "trunc"},
    {"floor_divide.Scalar", "floor_divide"},
    {"fmod.Scalar", "fmod.Tensor"},
    {"ge.Scalar", "ge.Tensor"},
    {"greater.Scalar", "gt.Tensor"},
    {"greater.Tensor", "gt.Tensor"},
    {"greater_equal.Scalar", "ge.Tensor"},
    {"greater_equal.Tensor", "ge.Tensor"},
    {"gt.Scalar", "gt.Tensor"},
    {"le.Scalar", "le.Tensor"},
    {"lerp.Scalar", "lerp.Tensor"},
    {"less.Scalar", "lt.Tensor"},
    {"less.Tensor", "lt.Tensor"},
    {"less_equal.Scalar", "le.Tensor"},
    {"less_equal.Tensor", "le.Tensor"},
    {"lt.Scalar", "lt.Tensor"},
    {"masked_fill.Scalar", "masked_fill.Tensor"},
    {"mul.Scalar", "mul.Tensor"},
    {"multiply.Scalar", "mul.Tensor"},
    {"multiply.Tensor", "mul.Tensor"},
    {"ne.Scalar", "ne.Tensor"},
    {"negative", "neg"},
    {"not_equal.Scalar", "ne.Tensor"},
    {"not_equal.Tensor", "ne.Tensor"},
    {"pow.Scalar", "pow.Tensor_Tensor"},
    {"remainder.Scalar", "remainder.Tensor"},
    {"sgn", "sign"},
    {"sub.Scalar", "sub.Tensor"},
    {"subtract.Scalar", "sub.Tensor"},
    {"subtract.Tensor", "sub.Tensor"},
    {"swapdims", "transpose.int"},
    {"true_divide.Scalar", "div.Tensor"},
    {"true_divide.Tensor", "div.Tensor"},
});

constexpr auto other_synonyms = std::to_array<Synonym>({
    {"__and__.Scalar", "bitwise_and.Tensor"},
    {"__and__.Tensor", "bitwise_and.Tensor"},
    {"__iand__.Scalar", "bitwise_and_.Tensor"},
    {"__iand__.Tensor", "bitwise_and_.Tensor"},
    {"__ilshift__.Scalar", "bitwise_left_shift_.Tensor"},
    {"__ilshift__.Tensor", "bitwise_left_shift_.Tensor"},
    {"__ior__.Scalar", "bitwise_or_.Tensor"},
    {"__ior__.Tensor", "bitwise_or_.Tensor"},
    {"__irshift__.Scalar", "bitwise_right_shift_.Tensor"},
    {"__irshift__.Tensor", "bitwise_right_shift_.Tensor"},
    {"__ixor__.Scalar", "bitwise_xor_.Tensor"},
    {"__ixor__.Tensor", "bitwise_xor_.Tensor"},
    {"__lshift__.Scalar", "bitwise_left_shift.Tensor"},
    {"__lshift__.Tensor", "bitwise_left_shift.Tensor"},
    {"__or__.Scalar", "bitwise_or.Tensor"},
    {"__or__.Tensor", "bitwise_or.Tensor"},
    {"__rshift__.Scalar", "bitwise_right_shift.Tensor"},
    {"__rshift__.Tensor", "bitwise_right_shift.Tensor"},
    {"__xor__.Scalar", "bitwise_xor.Tensor"},
    {"__xor__.Tensor", "bitwise_xor.Tensor"},
    {"_adaptive_avg_pool2d", "adaptive_avg_pool2d"},
    {"_adaptive_avg_pool3d", "adaptive_avg_pool3d"},
    {"_unsafe_index.Tensor", "index.Tensor"},
    {"_unsafe_index_put", "index_put"},
    {"add.out", "add.Tensor_out"},
    {"arange.start", "arange.start_step"},
    {"argwhere", "nonzero"},
    {"bitwise_and.Scalar_Tensor", "bitwise_and.Tensor"},
    {"bitwise_left_shift.Scalar_Tensor", "bitwise_left_shift.Tensor"},
    {"bitwise_or.Scalar_Tensor", "bitwise_or.Tensor"},
    {"bitwise_right_shift.Scalar_Tensor", "bitwise_right_shift.Tensor"},
    {"bitwise_xor.Scalar_Tensor", "bitwise_xor.Tensor"},
    {"broadcast_to", "expand"},
    {"clamp.out", "clamp.Tensor_out"},
    {"concat", "cat"},
    {"concatenate", "cat"},
    {"div.out", "div.Tensor_out"},
    {"linalg_matmul", "matmul"},
    {"max.other", "maximum"},
    {"mean.out", "mean.dim_out"},
    {"min.other", "minimum"},
    {"moveaxis.int", "movedim.int"},
    {"moveaxis.intlist", "movedim.intlist"},
    {"mul.out", "mul.Tensor_out"},
    {"nll_loss", "nll_loss_nd"},
    {"nll_loss2d", "nll_loss_nd"},
    {"pow.Tensor_Scalar", "pow.Tensor_Tensor"},
    {"pow_.Tensor", "pow_.Tensor_Tensor"},
    {"remainder.Scalar_Tensor", "remainder.Tensor"},
    {"special_erf", "erf"},
    {"special_erfc", "erfc"},
    {"special_expit", "sigmoid"},
    {"special_expm1", "expm1"},
    {"special_log1p", "log1p"},
    {"special_log_softmax", "log_softmax.int"},
    {"special_logsumexp", "logsumexp"},
    {"special_softmax", "softmax.int"},
    {"sub.out", "sub.Tensor_out"},
    {"sum.IntList_out", "sum.dim_IntList_out"},
    {"unsafe_chunk", "chunk"},
    {"unsafe_split.Tensor", "split.Tensor"},
    {"unsafe_split_with_sizes", "split_with_sizes"},
    {"where.Scalar", "where.self"},
    {"where.ScalarOther", "where.self"},
    {"where.ScalarSelf", "where.self"},
});

std::string in_place_name(std::string_view name) {
  if (name == "transpose.int") return "transpose_";  // It has only the one overload.
  return std::string(name).insert(std::min(name.find('.'), name.size()), "_");
}

}  // namespace

void add_synonyms(Catalog& catalog) {
  const auto add = [&](std::string_view name, std::string_view meaning) {
    catalog.registry().add_synonym(fmt::format("aten::{}", name), fmt::format("aten::{}", meaning));
  };
  for (const auto& [name, meaning] : with_in_place_forms) {
    add(name, meaning);
    add(in_place_name(name), in_place_name(meaning));
  }
  for (const auto& [name, meaning] : other_synonyms) add(name, meaning);
}

}  // namespace taper::detail::by_name
