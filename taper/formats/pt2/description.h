#pragma once

// The JSON entries of a `.pt2` archive. Failures are IoErrors, as in zip.h.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "taper/core/tensor/tensor_type.h"
#include "taper/formats/aten/graph.h"
#include "taper/formats/pt2/signature.h"

namespace taper::detail::pt2 {

struct State {
  enum class Role : uint8_t { Parameter, Buffer, TransientBuffer, Constant };

  /// As in "blocks.0.weight".
  std::string path;
  Role role = Role::Parameter;
  /// Whether the graph reads it. An export reads a tied tensor under just one of its names.
  bool is_used = false;

  /// Whether it is in the state dict, and so among the archive's weights and not its constants.
  bool is_weight() const { return role == Role::Parameter || role == Role::Buffer; }
};

struct Description {
  /// Takes `state`, then the signature's inputs. It writes the updates of both itself.
  aten::Graph graph;
  std::vector<State> state;
  Signature signature;
  std::vector<std::string> output_names;
  /// Nothing if no operator shows in which mode the model was exported.
  std::optional<bool> is_training;
};

/// Throws that the file is too old to be read, which `version` of its schema shows.
[[noreturn]] void refuse_old_schema(std::string_view version);

Description parse_description(std::string_view text);

/// Where a weight or a constant is stored.
struct Payload {
  std::string entry;
  /// Nothing if the entry is a pickle.
  std::optional<TensorType> type;
  bool requires_grad = false;
};

std::map<std::string, Payload> parse_payloads(std::string_view text);

}  // namespace taper::detail::pt2
