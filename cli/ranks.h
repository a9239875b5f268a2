#pragma once

#include <taper/taper.h>

#include <memory>
#include <string>

namespace cli {

/// The processes of `taper train`. This class is the single one of a run without `--parallel`.
class Ranks {
 public:
  explicit Ranks(const taper::ExportedModule& model) : model_(model) {}
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  virtual ~Ranks() = default;

  virtual bool is_parallel() const { return false; }
  virtual int64_t own() const { return 0; }
  virtual int64_t count() const { return 1; }

  virtual taper::Tensors call_model(const taper::Tensors& inputs) const { return model_(inputs); }

  // Over the ranks. All get the same bits, and so come to the same decisions.
  virtual taper::Tensor mean(const taper::Tensor& x) const { return x; }
  virtual int highest(int number) const { return number; }

  /// The whole weights on the first rank, and nothing on the others.
  virtual taper::StateDict gather_weights() const { return model_.state_dict(); }

  virtual void save_checkpoint(const std::filesystem::path& path, const taper::nn::Module& module,
                               const taper::optim::Optimizer& optimizer,
                               const taper::Metadata& metadata) const {
    taper::save_checkpoint(path, module, optimizer, metadata);
  }
  virtual taper::Metadata load_checkpoint(const std::filesystem::path& path,
                                          const taper::nn::Module& module,
                                          const taper::optim::Optimizer& optimizer) const {
    return taper::load_checkpoint(path, module, optimizer);
  }

 protected:
  const taper::ExportedModule& model() const { return model_; }

 private:
  const taper::ExportedModule& model_;
};

/// `mode` is that of `--parallel`. Construct the optimizer afterwards.
std::unique_ptr<Ranks> make_ranks(const taper::ExportedModule& model, const std::string& mode);

/// In a library that is loaded on demand, so that the command otherwise runs without MPI.
extern "C" Ranks* taper_new_parallel_ranks(const taper::ExportedModule& model, bool shards);

}  // namespace cli
