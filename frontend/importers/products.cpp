// Matrix products.
#include "core/ir/ops/weighted.h"
#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

// ONNX Runtime's MatMul with a factor, and with flags that move the first axis behind the batch, or swap the last two.
Results import_fused_matmul(NodeView& node, Builder& b) {
  const auto operand = [&](size_t index, const char* batch_flag, const char* flag) {
    ValueId x = node.input(index);
    const int64_t rank = b.rank(x);
    if (node.flag(batch_flag) && rank > 2) x = b.transpose(x, moving_axis(rank, 0, rank - 2));
    return node.flag(flag) && rank > 1 ? b.transpose(x, moving_axis(rank, rank - 1, rank - 2)) : x;
  };
  const ValueId left = operand(0, "transBatchA", "transA");
  return b.scaled(matmul(b, left, operand(1, "transBatchB", "transB")), node.real("alpha", 1));
}

Results import_gemm(NodeView& node, Builder& b) {
  node.ignore({"broadcast"});
  const ValueId left = node.input(0);
  const ValueId right = node.input(1);
  return gemm(node, b, left, right, node.optional_input(2));
}

Results import_matmul(NodeView& node, Builder& b) {
  const ValueId left = node.input(0);
  return matmul(b, left, node.input(1));
}

}  // namespace

ValueId matmul(Builder& b, ValueId left, ValueId right) {
  const bool left_is_vector = b.rank(left) == 1;
  const bool right_is_vector = b.rank(right) == 1;
  if (left_is_vector) left = b.reshape(left, {1, b.elements(left)});
  if (right_is_vector) right = b.reshape(right, {b.elements(right), 1});
  const ValueId product = b.add(ops::MatMul{}, {left, right});
  Shape shape = b.shape(product);
  if (left_is_vector) shape.erase(shape.end() - 2);
  if (right_is_vector) shape.pop_back();
  return b.reshape(product, shape);
}

ValueId gemm(NodeView& node, Builder& b, ValueId left, ValueId right, std::optional<ValueId> addend) {
  if (b.rank(left) != 2 || b.rank(right) != 2) {
    fail("it multiplies {} by {}, and needs two matrices", to_string(b.shape(left)), to_string(b.shape(right)));
  }
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  require(is_float(b.dtype(left)) || (alpha == 1 && beta == 1), "on integers, alpha and beta must be 1");
  const ValueId product = b.scaled(b.add(ops::MatMul{node.flag("transA"), node.flag("transB")}, {left, right}), alpha);
  if (!addend || beta == 0) return product;
  if (!broadcasts_to(b.shape(*addend), b.shape(product))) {
    fail("C has shape {}, which does not fit a product of {}", to_string(b.shape(*addend)),
         to_string(b.shape(product)));
  }
  return b.binary(Builder::Kind::kAdd, product, b.scaled(*addend, beta));
}

void add_product_importers(Importers& table) {
  table["MatMul"] = import_matmul;
  table["Gemm"] = import_gemm;
  table["com.microsoft.FusedMatMul"] = import_fused_matmul;
}

}  // namespace npuc::frontend
