#include "core/ir/ops/normalization.h"
#include "tests/speed/sped_up.h"

namespace npuc::testing {
namespace {

DataType bias_type(const std::vector<float>& scale, const Encoding& scale_encoding) {
  GraphBuilder b;
  const ValueId norm = b.op(
      ops::LayerNorm{1},
      {b.input({5, 3}, u16()), b.constant({3}, scale, scale_encoding), b.constant({3}, {0.1F, -0.7F, 0.3F}, u16())},
      u16());
  const Outcome outcome = sped_up(b.finish({norm}), speed::integer_norm);
  return outcome.graph.type(outcome.only("LayerNorm").input(2)).dtype;
}

TEST(IntegerNorm, TheBiasBecomesInt32WhereTheScaleHasAnExactFormThatHtpTakes) {
  EXPECT_EQ(bias_type({0.3F, 1.1F, 0.9F}, u8(0.01F, 0)), DataType::kInt32);
  EXPECT_EQ(bias_type({0.3F, -1.1F, 0.9F}, u16(1e-4F, 20000)), DataType::kInt32);
  EXPECT_EQ(bias_type({1, 1, 1}, u16(1.0F / 65535, 0)), DataType::kInt32);
  EXPECT_EQ(bias_type({0.3001F, 1, 0.9F}, u16(1.0F / 65535, 0)), DataType::kUInt16);
}

}  // namespace
}  // namespace npuc::testing
