// The experimental ops that ONNX dropped in version 1.5. Old image models have them, and ONNX Runtime still runs them.

#include "frontend/importers/shared.h"

namespace npuc::frontend {
namespace {

using Kind = Builder::Kind;

Results import_affine(NodeView& node, Builder& b) {
  return b.binary(Kind::kAdd, b.scaled(node.input(), node.real("alpha", 1)), node.real("beta", 0));
}

Results import_image_scaler(NodeView& node, Builder& b) {
  require(node.rank() == 4, "its input needs rank 4");
  const ValueId scaled = b.scaled(node.input(), node.real("scale", 1));
  const auto bias = node.find<std::vector<float>>("bias");
  if (!bias || bias->empty()) return scaled;
  require(std::ssize(*bias) == node.shape()[1], "it has {} biases for {} channels", bias->size(), node.shape()[1]);
  return b.binary(Kind::kAdd, scaled, b.cast(b.constant(Tensor::of({node.shape()[1], 1, 1}, *bias)), b.dtype(scaled)));
}

// The border is left, top, right, bottom. A "scale" is the height and width to keep, from the top left border on.
Results import_crop(NodeView& node, Builder& b) {
  const auto border = node.get<Ints>("border");
  const Ints size = node.ints("scale", {});
  require(node.rank() == 4 && border.size() == 4 && (size.empty() || size.size() == 2),
          "it needs an input of rank 4, a border of four entries and a scale of two");
  ValueId x = node.input();
  for (const int64_t axis : {2, 3}) {
    const int64_t length = node.shape()[axis];
    const int64_t begin = border[3 - axis];
    const int64_t after = border[5 - axis];
    require(begin >= 0 && after >= 0 && begin <= length && after <= length - begin,
            "its border does not fit its input");
    const int64_t kept = size.empty() ? length - begin - after : size[axis - 2];
    require(kept >= 0 && kept <= length - begin, "its scale does not fit its input");
    x = b.slice(x, axis, begin, begin + kept);
  }
  return x;
}

// alpha f(beta x)
Importer stretched(ops::Unary::Kind function) {
  return [function](NodeView& node, Builder& b) -> Results {
    const ValueId inner = b.scaled(node.input(), node.get<float>("beta"));
    return b.scaled(b.unary(function, inner), node.get<float>("alpha"));
  };
}

}  // namespace

void add_retired_importers(Importers& table) {
  table["Affine"] = import_affine;
  table["Crop"] = import_crop;
  table["ImageScaler"] = import_image_scaler;
  table["ParametricSoftplus"] = stretched(ops::Unary::Kind::kSoftplus);
  table["Scale"] = [](NodeView& node, Builder& b) { return b.scaled(node.input(), node.real("scale", 1)); };
  table["ScaledTanh"] = stretched(ops::Unary::Kind::kTanh);
}

}  // namespace npuc::frontend
