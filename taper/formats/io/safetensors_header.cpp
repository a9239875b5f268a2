#include "taper/formats/io/safetensors_header.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <tuple>
#include <unordered_set>

#include "taper/core/base/fail.h"
#include "taper/formats/io/limits.h"

namespace taper::detail {
namespace {

using nlohmann::json;

constexpr std::string_view metadata_key = "__metadata__";

/// In the order of DType. The format has no code for complex128, so only Taper reads "C128".
constexpr auto dtype_codes = text_for_each_dtype(
    "BOOL", "U8", "I8", "I16", "I32", "I64", "F16", "BF16", "F32", "F64", "C64", "C128", "U16",
    "U32", "U64", "F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E8M0");

/// A tensor's entry as it was written.
struct Entry {
  std::string name;
  std::optional<std::string> dtype;
  std::optional<std::vector<uint64_t>> shape;
  std::optional<std::vector<uint64_t>> data_offsets;
};

/// Accepts only the header's own structure, as it is parsed. Building a document first would let a
/// small file take many times its size in memory, and would hide repeated names.
class HeaderReader : public json::json_sax_t {
 public:
  std::vector<Entry> entries;
  Metadata metadata;

  bool start_object(size_t /*elements*/) override {
    if (is_skipping()) return descend();
    if (place_ == Place::Outside) return enter(Place::Names);
    if (place_ != Place::Names) unexpected("an object");
    if (name_ == metadata_key) return enter(Place::Metadata);
    entries.push_back({.name = name_});
    return enter(Place::Fields);
  }

  bool end_object() override {
    if (skipped_depth_ > 0) return ascend();
    field_.clear();
    return enter(place_ == Place::Names ? Place::Outside : Place::Names);
  }

  bool key(std::string& key) override {
    if (skipped_depth_ > 0) return true;
    if (place_ == Place::Names && !names_.insert(key).second) {
      fail<IoError>("the name {:.200?} appears twice", key);
    }
    (place_ == Place::Names ? name_ : field_) = key;
    return true;
  }

  bool string(std::string& text) override {
    if (is_skipping()) return true;
    if (place_ == Place::Metadata && metadata.emplace(field_, text).second) return true;
    if (place_ != Place::Fields || field_ != "dtype" || entries.back().dtype)
      unexpected("a string");
    entries.back().dtype = text;
    return true;
  }

  bool start_array(size_t /*elements*/) override {
    if (is_skipping()) return descend();
    if (place_ != Place::Fields || (field_ != "shape" && field_ != "data_offsets")) {
      unexpected("a list");
    }
    auto& list = field_ == "shape" ? entries.back().shape : entries.back().data_offsets;
    if (list) unexpected("a second list");
    numbers_ = &list.emplace();
    return enter(Place::Numbers);
  }

  bool end_array() override { return skipped_depth_ > 0 ? ascend() : enter(Place::Fields); }

  bool number_unsigned(uint64_t number) override {
    if (place_ != Place::Numbers) return skip("a number");
    numbers_->push_back(number);
    limits::rank.check(numbers_->size());
    return true;
  }

  bool null() override {
    // Some writers state that there is no metadata.
    return (place_ == Place::Names && name_ == metadata_key) || skip("null");
  }

  bool boolean(bool /*value*/) override { return skip("a boolean"); }
  bool number_integer(int64_t /*number*/) override { return skip("a negative number"); }
  bool number_float(double /*number*/, const std::string& /*text*/) override {
    return skip("a number that is not a 64-bit integer");
  }
  bool binary(json::binary_t& /*bytes*/) override { unexpected("binary data"); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    fail<IoError>("its header is not valid JSON, at byte {}", position);
  }

 private:
  enum class Place : uint8_t { Outside, Names, Metadata, Fields, Numbers };

  bool enter(Place place) {
    place_ = place;
    return true;
  }

  /// A tensor's entry may have further fields, with any value.
  bool is_skipping() const {
    return place_ == Place::Fields && field_ != "dtype" && field_ != "shape" &&
           field_ != "data_offsets";
  }

  bool skip(std::string_view what) const {
    if (!is_skipping()) unexpected(what);
    return true;
  }

  bool descend() {
    limits::json_nesting.check(++skipped_depth_);
    return true;
  }

  bool ascend() {
    --skipped_depth_;
    return true;
  }

  [[noreturn]] void unexpected(std::string_view what) const {
    if (place_ == Place::Outside) fail<IoError>("its header is {} instead of an object", what);
    if (place_ == Place::Names) fail<IoError>("{:.200?} is {} instead of an object", name_, what);
    fail<IoError>("did not expect {} under {:.200?} in {:.200?}", what, field_, name_);
  }

  Place place_ = Place::Outside;
  uint64_t skipped_depth_ = 0;
  std::string name_;
  std::string field_;
  std::unordered_set<std::string> names_;
  std::vector<uint64_t>* numbers_ = nullptr;
};

DType parse_dtype(const std::string& name, const std::string& code) {
  const auto* found = std::find(dtype_codes.begin(), dtype_codes.end(), code);
  if (found == dtype_codes.end()) {
    fail<IoError>("{:.200?} has the unsupported dtype {:.20?}; convert it before saving", name,
                  code);
  }
  return all_dtypes[static_cast<size_t>(found - dtype_codes.begin())];
}

StoredTensor check_entry(const Entry& entry) {
  if (!entry.dtype || !entry.shape || !entry.data_offsets || entry.data_offsets->size() != 2) {
    fail<IoError>("{:.200?} needs a dtype, a shape and two data_offsets", entry.name);
  }
  StoredTensor tensor{.name = entry.name,
                      .dtype = parse_dtype(entry.name, *entry.dtype),
                      .begin = entry.data_offsets->front(),
                      .end = entry.data_offsets->back()};
  // An empty tensor still needs strides, so its other sizes must not overflow either.
  auto extent = static_cast<uint64_t>(itemsize(tensor.dtype));
  for (const uint64_t size : *entry.shape) {
    if (size > uint64_t{std::numeric_limits<int64_t>::max()} / extent) {
      fail<IoError>("the sizes of {:.200?} overflow 64 bits", entry.name);
    }
    extent *= std::max<uint64_t>(size, 1);
    tensor.sizes.emplace_back(size);
  }
  const uint64_t bytes = numel(tensor.sizes) == 0 ? 0 : extent;
  if (tensor.end < tensor.begin || tensor.end - tensor.begin != bytes) {
    fail<IoError>("{:.200?} is {} {} and needs {} bytes, but has those from {} to {}", entry.name,
                  tensor.dtype, to_string(tensor.sizes), bytes, tensor.begin, tensor.end);
  }
  return tensor;
}

void check_coverage(const std::vector<StoredTensor>& tensors, uint64_t data_bytes) {
  uint64_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (tensor.begin != end) {
      fail<IoError>("{:.200?} starts at byte {} instead of {}, which leaves {}", tensor.name,
                    tensor.begin, end, tensor.begin < end ? "an overlap" : "a gap");
    }
    end = tensor.end;
  }
  if (end != data_bytes) {
    fail<IoError>("its tensors need {} bytes, but {} follow the header{}", end, data_bytes,
                  end > data_bytes ? "; it is truncated, so copy or download it again" : "");
  }
}

json describe(const StoredTensor& tensor) {
  if (tensor.name == metadata_key) {
    fail<ValueError>("safetensors reserves the name {:?}", metadata_key);
  }
  json shape = json::array();
  for (const SymInt& size : tensor.sizes) shape.push_back(size.value());
  return {{"dtype", dtype_codes[static_cast<size_t>(tensor.dtype)]},
          {"shape", std::move(shape)},
          {"data_offsets", {tensor.begin, tensor.end}}};
}

}  // namespace

SafetensorsHeader parse_safetensors_header(std::string_view text, uint64_t data_bytes) {
  HeaderReader reader;
  json::sax_parse(text, &reader);

  SafetensorsHeader header{.metadata = std::move(reader.metadata)};
  for (const Entry& entry : reader.entries) header.tensors.push_back(check_entry(entry));
  std::sort(header.tensors.begin(), header.tensors.end(), [](const auto& a, const auto& b) {
    return std::tie(a.begin, a.end) < std::tie(b.begin, b.end);
  });
  check_coverage(header.tensors, data_bytes);
  return header;
}

std::string format_safetensors_header(const SafetensorsHeader& header) {
  json document = json::object();
  if (!header.metadata.empty()) document[metadata_key] = header.metadata;
  for (const StoredTensor& tensor : header.tensors) document[tensor.name] = describe(tensor);

  std::string text;
  try {
    text = document.dump();
  } catch (const json::type_error&) {
    fail<ValueError>("the names and metadata of a safetensors file must be valid UTF-8");
  }
  text.resize((text.size() + 7) / 8 * 8, ' ');
  if (text.size() > max_safetensors_header_bytes) {
    fail<ValueError>("the names and metadata take {} bytes, but safetensors allows {}", text.size(),
                     max_safetensors_header_bytes);
  }
  return text;
}

}  // namespace taper::detail
