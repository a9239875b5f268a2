#pragma once

// Small files in PyTorch's formats, written by hand. The tests in tests/formats/exported use real
// ones.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "taper/nn/state_dict.h"

namespace taper::test {

using ZipEntries = std::map<std::string, std::string>;

/// `Deflated` also has the records of ZIP64, though it makes nothing smaller.
enum class Packing : uint8_t { Stored, Deflated };

/// Without checksums, so that a changed byte reaches the readers behind the archive.
std::string zipped(const ZipEntries& entries, Packing packing = Packing::Stored);
void write_bytes(const std::filesystem::path& path, std::string_view bytes);

// Parts of a graph's JSON, which is easier to write with other quotes: ^ for ", and ~ for a "
// inside a string.

using NodeArguments = std::vector<std::pair<std::string, std::string>>;

int dtype_code(DType dtype);
/// Arguments that refer to these tensors, with commas between them.
std::string tensors_named(const std::vector<std::string>& names);
/// `target` is as in "aten.add.Tensor".
std::string node(const std::string& target, const std::string& outputs,
                 const NodeArguments& arguments);
/// Its inputs and outputs are tensors. `more` has further fields, each after a comma.
std::string graph_json(const std::vector<std::string>& inputs,
                       const std::vector<std::string>& nodes,
                       const std::vector<std::string>& outputs, const std::string& more = "");

/// A model without inputs. Each weight's storage holds its elements several times, which leaves
/// room for other sizes.
ZipEntries model_of(const StateDict& weights, const std::vector<std::string>& nodes,
                    const std::vector<std::string>& outputs);

/// `dropout(w * x ** 3).sum()` for float32 vectors of any size. `w` is 2, and has the names "a.w"
/// and "b.w". The sample input is [1, 2].
ZipEntries cubic_model(bool training);
/// The archive of that model, with the first `old` in one entry replaced.
std::string edited_model(const std::string& old, const std::string& text,
                         const std::string& entry = "m/models/model.json");

std::string repeated(const std::string& text, int count);

/// The instructions that push a float32 vector from the storage "0".
std::string pickled_vector(char offset, char size, char stride);
/// What `torch.save` would write around these instructions. The storage "0" holds [1, 2].
std::string torch_file(std::string_view instructions);
/// The same in the format before PyTorch 1.6.
std::string legacy_torch_file(std::string_view instructions);
/// What `numpy.save` would write around this header and these elements, but without padding.
std::string npy_file(std::string_view header, std::string_view elements);

}  // namespace taper::test
