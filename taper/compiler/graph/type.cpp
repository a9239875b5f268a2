#include "taper/compiler/graph/type.h"

#include <algorithm>
#include <optional>

#include "taper/core/base/fail.h"
#include "taper/core/symbolic/algebra.h"
#include "taper/core/tensor/tensor_impl.h"

namespace taper::fx {

struct Type::Data {
  const detail::TensorType& known_layout(const Type& type) const {
    if (!layout) detail::fail<ValueError>("the type {} has no dtype or sizes", to_string(type));
    return *layout;
  }

  Kind kind = Kind::Any;
  std::optional<detail::TensorType> layout;
  bool is_variadic = false;
  std::vector<Type> elements;
  std::vector<std::string> field_names;
  int depth = 0;
};

Type::Type(Data data) {
  for (const Type& element : data.elements)
    data.depth = std::max(data.depth, element.data_->depth + 1);
  if (data.depth > max_nesting)
    detail::fail<ValueError>("types are nested more than {} deep", max_nesting);
  data_ = std::make_shared<const Data>(std::move(data));
}

Type::Type(Kind kind)
    : Type(kind == Kind::List || kind == Kind::Tuple
               ? Data{.kind = kind, .is_variadic = true, .elements = {Type()}}
               : Data{.kind = kind}) {}

Type::Type(DType dtype, const Shape& sizes)
    : Type(dtype, sizes, detail::contiguous_type(dtype, sizes).strides) {}

Type::Type(DType dtype, const Shape& sizes, const Shape& strides, const SymInt& offset)
    : Type(Data{.kind = Kind::Tensor, .layout = {{dtype, sizes, strides, offset}}}) {
  const auto is_negative = [](const SymInt& number) { return detail::always(number < 0); };
  if (std::ssize(sizes) > detail::max_rank) {
    detail::fail<ShapeError>("{} dimensions are more than the limit of {}", sizes.size(),
                             detail::max_rank);
  }
  if (sizes.size() != strides.size() || std::ranges::any_of(sizes, is_negative) ||
      std::ranges::any_of(strides, is_negative) || is_negative(offset)) {
    detail::fail<ShapeError>("no tensor has sizes {} and strides {} at offset {}", sizes, strides,
                             offset);
  }
}

Type Type::of(const Tensor& tensor) {
  return Type(Data{.kind = Kind::Tensor, .layout = detail::type_of(tensor)});
}

Type Type::list_of(const Type& element) {
  return Type(Data{.kind = Kind::List, .is_variadic = true, .elements = {element}});
}

Type Type::tuple_of(const Type& element) {
  return Type(Data{.kind = Kind::Tuple, .is_variadic = true, .elements = {element}});
}

Type Type::tuple(const std::vector<Type>& elements) {
  return Type(Data{.kind = Kind::Tuple, .elements = elements});
}

Type Type::named_tuple(const std::vector<std::pair<std::string, Type>>& fields) {
  Data data{.kind = Kind::Tuple};
  for (const auto& [name, type] : fields) {
    if (std::ranges::count(data.field_names, name) != 0)
      detail::fail<ValueError>("a tuple has two fields named {:?}", name);
    data.field_names.push_back(name);
    data.elements.push_back(type);
  }
  return Type(std::move(data));
}

Type::Kind Type::kind() const { return data_->kind; }
bool Type::has_layout() const { return data_->layout.has_value(); }
DType Type::dtype() const { return data_->known_layout(*this).dtype; }
const Shape& Type::sizes() const { return data_->known_layout(*this).sizes; }
const Shape& Type::strides() const { return data_->known_layout(*this).strides; }
const SymInt& Type::storage_offset() const { return data_->known_layout(*this).offset; }
bool Type::is_variadic() const { return data_->is_variadic; }
const std::vector<Type>& Type::elements() const { return data_->elements; }
const std::vector<std::string>& Type::field_names() const { return data_->field_names; }

}  // namespace taper::fx
