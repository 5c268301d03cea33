#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/ir/graph.h"
#include "quant/calibrate/least_squares.h"

namespace npuc::calibrate {

// Patches of input, a row each, with columns by channel and then by tap.
using PatchRows = std::vector<float>;

// Some of what one node read from one sample.
struct Patches {
  NodeId node;
  std::vector<PatchRows> by_phase;
};

enum class Detail : uint8_t { kNone, kMeans, kCovariances };

// A constant weight, the weighted ops that read it, and the statistics of what it is multiplied with.
class Product {
 public:
  // The weights that meet in one sum: those of a group, and in a transposed convolution those of one stride phase.
  // A long sum is cut into several, which bounds the memory.
  struct Block {
    size_t phase;
    int64_t first_output;
    int64_t outputs;
    int64_t first_input;
    int64_t inputs;
    Moments moments;  // Over all the nodes, with a column for each input and tap.
  };

  Product(const Graph& graph, const Node& first, Detail detail);
  // The bytes that its statistics would take, if no block had more columns than these.
  int64_t bytes_with(int64_t most_columns) const;
  void list_blocks(Detail detail, int64_t most_columns);

  void add_node(NodeId node) { nodes_.push_back(node); }
  const std::vector<NodeId>& nodes() const { return nodes_; }
  const Op& op() const { return op_; }
  const Tensor& weight() const { return weight_; }
  const std::vector<Block>& blocks() const { return blocks_; }

  // Where the weight has this entry of the block.
  int64_t weight_offset(const Block& block, int64_t output, int64_t column) const;

  // Each output position belongs to one of this many phases. They share the bias.
  int64_t phase_count() const { return phase_count_; }

  // The mean of each of the block's columns for one node, whose input may be quite unlike the others'.
  std::vector<double> mean_for(NodeId node, const Block& block) const;

  // One sample's share of the patches. The data is channels last.
  Patches gather(NodeId node, const Tensor& data, int64_t sample, int64_t sample_count) const;
  void add(const Patches& patches);
  void finish();

 private:
  struct Tap {
    int64_t index;  // In the flattened kernel.
    Ints offset;    // From a position to the input that the tap reads.
  };
  struct Phase {
    std::vector<Tap> taps;
    PatchRows pending;
    std::map<NodeId, Moments> by_node;
  };

  void list_taps();
  int64_t inputs_per_block(const Phase& phase, int64_t most_columns) const;
  int64_t columns(const Phase& phase) const { return channels_ * std::ssize(phase.taps); }

  Op op_;
  Tensor weight_;
  Shape kernel_;
  int64_t channels_;
  int64_t phase_count_ = 1;
  int64_t longest_block_ = 0;
  int64_t rows_per_update_ = 1;
  std::vector<NodeId> nodes_;
  std::vector<Phase> phases_;
  std::vector<Block> blocks_;
};

// Every float weight of a graph. Ops that do the same with equal weights, as the steps of an RNN do, share a product.
class Products : public std::vector<Product> {
 public:
  // The blocks are as long as half of `max_memory` allows, or with 0 an eighth of the weights' size, and at least 512
  // MiB.
  Products(const Graph& graph, Detail detail, int64_t max_memory);

  std::optional<size_t> index_for(NodeId node) const { return by_node_[index_of(node)]; }

 private:
  std::vector<std::optional<size_t>> by_node_;
};

bool has_float_weight(const Graph& graph, const Node& node);

}  // namespace npuc::calibrate
