#include "canonicalize/rewrites.h"
#include "tests/testing/outcome.h"

namespace npuc::testing {
namespace {

ops::ConvTranspose deconv(int64_t stride, int64_t dilation, int64_t output_padding = 0, int64_t pad_end = 0) {
  return {.window = {{stride}, {dilation}, {0}, {pad_end}}, .output_padding = {output_padding}};
}

Outcome dilated(const ops::ConvTranspose& op) {
  GraphBuilder b;
  const ValueId weight = b.constant({1, 1, 2}, {0.5F, -1}, u8(0.5F, 200));
  return rewritten(b.finish({b.op(op, {b.input({1, 1, 9}, u8()), weight}, u8())}), canonical::dilate_kernel);
}

Ints stored_weight(const Outcome& result) {
  return result.graph.constant(result.only("ConvTranspose").input(1))->to_integers();
}

TEST(DilateKernel, GapsHoldTheZeroPoint) {
  const Outcome result = dilated(deconv(2, 3));

  EXPECT_EQ(stored_weight(result), (Ints{201, 200, 200, 198}));
  EXPECT_FALSE(result.only("ConvTranspose").op.get<ops::ConvTranspose>().window.is_dilated());
}

TEST(DilateKernel, OutputPaddingBecomesTapsOnlyWhereHtpCannotGiveIt) {
  EXPECT_EQ(stored_weight(dilated(deconv(1, 3, 2))), (Ints{201, 200, 200, 198, 200, 200}));
  EXPECT_EQ(stored_weight(dilated(deconv(3, 1, 2, 1))), (Ints{201, 198, 200}));
  EXPECT_EQ(stored_weight(dilated(deconv(3, 1, 2, 2))), (Ints{201, 198}));
}

TEST(DilateKernel, EachChannelsGapsHoldItsOwnZeroPoint) {
  Encoding encoding = per_channel(2, 1);
  encoding.zero_point = {5, -7};
  GraphBuilder b;
  const ValueId y = b.op(deconv(1, 2), {b.input({1, 1, 6}), b.random({1, 2, 2}, encoding)});

  const Ints stored = stored_weight(rewritten(b.finish({y}), canonical::dilate_kernel));

  EXPECT_EQ(stored.at(1), 5);
  EXPECT_EQ(stored.at(4), -7);
}

TEST(DilateKernel, ASharedWeightServesTwoDilations) {
  GraphBuilder b;
  const ValueId x = b.input({1, 2, 7});
  const ValueId weight = b.random({2, 3, 3});

  const Outcome result = rewritten(b.finish({b.op(deconv(1, 2), {x, weight}), b.op(deconv(1, 3), {x, weight}), weight}),
                                   canonical::dilate_kernel);

  EXPECT_EQ(result.report.size(), 2);
}

TEST(DilateKernel, DeclinesARunTimeWeight) {
  GraphBuilder b;
  const ValueId y = b.op(deconv(1, 2), {b.input({1, 2, 7}), b.input({2, 3, 3})});

  EXPECT_THAT(rewritten(b.finish({y}), canonical::dilate_kernel).declined(), HasSubstr("not a constant"));
}

TEST(DilateKernel, TakesAPlainConvOnlyWhereHtpLacksItsDilation) {
  const auto is_rewritten = [](int64_t stride, int64_t groups) {
    GraphBuilder b;
    const ops::Conv conv{.window = {{stride}, {2}, {1}, {0}}, .groups = groups};
    return !rewritten(b.finish({b.op(conv, {b.input({1, 4, 15}), b.random({4, 4 / groups, 3})})}),
                      canonical::dilate_kernel)
                .report.empty();
  };
  EXPECT_TRUE(is_rewritten(2, 4));
  EXPECT_FALSE(is_rewritten(1, 4));
  EXPECT_TRUE(is_rewritten(2, 2));
  EXPECT_FALSE(is_rewritten(2, 1));
}

TEST(UngroupDeconv, TakesPerChannelWeightsOnly) {
  const auto groups_after = [](const Encoding& encoding) {
    GraphBuilder b;
    ops::ConvTranspose grouped = deconv(2, 1);
    grouped.groups = 2;
    const ValueId y = b.op(grouped, {b.input({1, 4, 5}, u8()), b.random({4, 3, 2}, encoding)}, u8());
    return ops::groups_of(rewritten(b.finish({y}), canonical::ungroup_deconv).only("ConvTranspose").op);
  };
  EXPECT_EQ(groups_after(per_channel(3, 1)), 1);
  EXPECT_EQ(groups_after(u8(0.003F)), 2);
}

}  // namespace
}  // namespace npuc::testing
