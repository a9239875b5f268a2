#pragma once

// Graphs in the JSON of a `.pt2` archive. Malformed input throws a JSON exception or IoError.

#include "taper/core/tensor/tensor_type.h"
#include "taper/formats/aten/graph.h"
#include "taper/formats/io/json.h"

namespace taper::detail::pt2 {

const std::string& text_of(const Json& json);
/// Whether it is an integer from 2^63 on, which `integer_of` refuses.
bool exceeds_int64(const Json& json);
int64_t integer_of(const Json& json);
const Json::array_t& items_of(const Json& json);
/// The name and the content of a union's only field.
std::pair<const std::string&, const Json&> union_of(const Json& json);

/// A DType, or something Foreign.
aten::Value dtype_from(const Json& code);
/// The sizes and strides that a tensor had for the example, unless any came from data.
std::optional<TensorType> example_layout_of(const Json& type);

class GraphReader {
 public:
  /// Its inputs are all named, those that the export fixed with an empty name.
  aten::Graph whole(const Json& json);
  aten::Value argument(const Json& json);

  /// What the operators so far show of the mode. Some layers of a training model may be frozen.
  std::optional<bool> is_training() const { return is_training_; }

 private:
  aten::Graph graph(const Json& json);
  const Json* type_of(const std::string& tensor) const;
  aten::Value element(std::string_view kind, const Json& json);
  aten::Call call(const Json& node);
  void keep_layout(aten::Call& call, std::vector<aten::Call>& earlier) const;
  void note_mode(const aten::Call& call, const Json& metadata);

  /// The types of the tensors in the graph or subgraph that is being read, if it has any.
  const Json* types_ = nullptr;
  /// The type of device that the model was on.
  std::string device_ = "cpu";
  bool has_read_huge_integer_ = false;
  size_t depth_ = 0;
  size_t node_count_ = 0;
  std::optional<bool> is_training_;
};

}  // namespace taper::detail::pt2
