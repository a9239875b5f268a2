#include "taper/autograd/grad_node.h"

#include <atomic>
#include <vector>

#include "taper/core/base/scoped_value.h"

namespace taper::detail {
namespace {

std::atomic<uint64_t> last_sequence = 0;

}  // namespace

GradNode::GradNode() : sequence_(++last_sequence) {}

void destroy_grad_node(GradNode* node) noexcept {
  // The outermost call on a thread takes over the nodes that its deletions let go of.
  thread_local std::vector<GradNode*>* waiting = nullptr;
  if (waiting != nullptr) {
    waiting->push_back(node);
    return;
  }
  std::vector<GradNode*> nodes;
  const ScopedValue scope(waiting, &nodes);
  delete node;
  while (!nodes.empty()) {
    const std::unique_ptr<GradNode> next(nodes.back());
    nodes.pop_back();
  }
}

Edge add_result(const std::shared_ptr<GradNode>& node, const TensorType& type) {
  node->results.push_back({type});
  return {node, node->results.size() - 1};
}

}  // namespace taper::detail
