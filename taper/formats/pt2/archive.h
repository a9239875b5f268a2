#pragma once

#include <filesystem>
#include <string>

#include "taper/formats/pt2/description.h"
#include "taper/formats/pt2/zip.h"
#include "taper/nn/state_dict.h"

namespace taper::detail::pt2 {

/// Finds the parts of a `.pt2` file in each of its layouts: PyTorch 2.7's flat one, 2.8's folders
/// of pickles, and the folders of raw storages since. Failures are IoErrors, as in zip.h.
class Archive {
 public:
  explicit Archive(const std::filesystem::path& path);

  Description description() const;
  /// One tensor for each, which is the same for names that are tied.
  Tensors load_state(const std::vector<State>& state) const;
  StateDict load_sample_inputs(const Signature& signature) const;

 private:
  StateDict load_group(std::string_view group, const std::vector<State>& state) const;

  Zip zip_;
  /// The model's name in the archive. Empty for the flat layout.
  std::string name_;
};

/// Throws IoError if the archive is TorchScript or an AOTInductor package.
void refuse_compiled_model(const Zip& zip);

}  // namespace taper::detail::pt2
