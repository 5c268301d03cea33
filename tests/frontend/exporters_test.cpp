#include "serializer/onnx/exporters.h"

#include <gtest/gtest.h>

namespace npuc::frontend {
namespace {

TEST(Exporters, CoverEveryOp) {
  for (const Op& op : all_ops()) EXPECT_TRUE(all_exporters().contains(op)) << op.name();
}

}  // namespace
}  // namespace npuc::frontend
