#include "delegate/target/op_support.h"

#include <algorithm>

namespace npuc {
namespace {

constexpr bool kViaFp16 = true;

// Qualcomm does not publish these limits. They were measured by giving its compiler each op at each rank and type:
// docs/qualcomm.md. The columns are float, 8-bit, 16-bit, int32, uint8 and bool.
// clang-format off
constexpr auto kSupport = std::to_array<OpSupport>({
    {"Abs",             {5, 5, 5, 5, 0, 0}},
    {"Add",             {5, 5, 5, 5, 0, 0}},
    {"And",             {0, 0, 0, 0, 0, 4}},
    {"ArgMax",          {4, 4, 4, 4, 0, 0}},
    {"ArgMin",          {4, 4, 4, 4, 0, 0}},
    {"Asin",            {0, 4, 4, 0, 0, 0}},
    {"Atan",            {4, 4, 4, 0, 0, 0}},
    {"AveragePool",     {5, 5, 5, 0, 0, 0}},
    {"BatchNorm",       {4, 0, 0, 0, 0, 0}},
    {"Cast",            {5, 5, 5, 5, 5, 5}},
    {"Ceil",            {4, 4, 4, 0, 0, 0}},
    {"ChannelShuffle",  {4, 4, 4, 0, 0, 0}},
    {"Clip",            {5, 5, 5, 0, 0, 0}},
    {"Concat",          {5, 5, 5, 5, 0, 5}},
    {"Conv",            {5, 5, 5, 0, 0, 0}},
    {"ConvTranspose",   {5, 5, 5, 0, 0, 0}},
    {"Convert",         {5, 5, 5, 0, 0, 0}},
    {"Cos",             {4, 4, 4, 0, 0, 0}},
    {"CumSum",          {4, 5, 4, 4, 0, 0}},
    {"DepthToSpace",    {4, 4, 4, 0, 0, 0}},
    {"Div",             {5, 5, 5, 5, 0, 0}},
    {"Elu",             {4, 4, 4, 0, 0, 0}},
    {"Equal",           {5, 5, 5, 5, 0, 0}},
    {"Exp",             {5, 5, 5, 0, 0, 0}},
    {"Expand",          {5, 5, 5, 4, 0, 4}},
    {"Floor",           {4, 4, 4, 0, 0, 0}},
    {"FullyConnected",  {4, 4, 4, 0, 0, 0}},
    {"Gather",          {4, 5, 4, 4, 0, 5}},
    {"GatherElements",  {4, 4, 4, 4, 0, 4}},
    {"GatherNd",        {4, 4, 4, 5, 0, 0}},
    {"Gelu",            {5, 4, 4, 0, 0, 0}},
    {"GeluTanh",        {5, 4, 4, 0, 0, 0}},
    {"Greater",         {5, 5, 5, 5, 0, 0}},
    {"GreaterEqual",    {5, 5, 5, 5, 0, 0}},
    {"GridSample",      {4, 5, 5, 0, 0, 0}},
    {"GroupNorm",       {4, 4, 4, 0, 0, 0}, kViaFp16},
    {"HardSigmoid",     {4, 5, 5, 0, 0, 0}},
    {"HardSwish",       {4, 4, 4, 0, 0, 0}},
    {"InstanceNorm",    {4, 4, 4, 0, 0, 0}},
    {"IsNaN",           {5, 5, 5, 0, 0, 0}},
    {"LayerNorm",       {4, 4, 4, 0, 0, 0}},
    {"LeakyRelu",       {5, 5, 5, 0, 0, 0}},
    {"Less",            {5, 5, 5, 5, 0, 0}},
    {"LessEqual",       {5, 5, 5, 5, 0, 0}},
    {"Log",             {4, 4, 4, 0, 0, 0}},
    {"LogSoftmax",      {4, 4, 4, 0, 0, 0}},
    {"LpNorm",          {4, 4, 4, 0, 0, 0}},
    {"LpPool",          {4, 4, 4, 0, 0, 0}, kViaFp16},
    {"Lrn",             {4, 4, 0, 0, 0, 0}},
    {"MatMul",          {5, 5, 5, 0, 0, 0}},
    {"Max",             {4, 5, 5, 5, 0, 0}},
    {"MaxPool",         {4, 4, 4, 0, 0, 0}},
    {"Min",             {4, 5, 5, 5, 0, 0}},
    {"Mish",            {4, 4, 4, 0, 0, 0}},
    {"Mod",             {0, 0, 0, 4, 0, 0}},
    {"Mul",             {5, 5, 5, 5, 0, 0}},
    {"Neg",             {4, 4, 4, 0, 0, 0}},
    {"Not",             {0, 0, 0, 0, 0, 4}},
    {"NotEqual",        {4, 4, 4, 4, 0, 0}},
    {"OneHot",          {3, 0, 0, 0, 0, 0}},
    {"Or",              {0, 0, 0, 0, 0, 4}},
    {"PRelu",           {4, 4, 4, 0, 0, 0}},
    {"Pad",             {5, 5, 5, 0, 0, 0}},
    {"Pow",             {5, 5, 5, 0, 0, 0}},
    {"Reciprocal",      {5, 5, 5, 0, 0, 0}},
    {"ReduceL2",        {4, 4, 4, 0, 0, 0}},
    {"ReduceMax",       {5, 5, 5, 0, 0, 0}},
    {"ReduceMean",      {5, 5, 5, 0, 0, 0}},
    {"ReduceMin",       {5, 5, 5, 5, 0, 0}},
    {"ReduceSum",       {5, 5, 5, 5, 0, 0}},
    {"Reinterpret",     {5, 5, 5, 0, 5, 0}},
    {"Relu",            {5, 5, 5, 0, 0, 0}},
    {"Reshape",         {5, 5, 5, 5, 5, 5}},
    {"Resize",          {5, 5, 5, 0, 0, 0}},
    {"RmsNorm",         {4, 4, 4, 0, 0, 0}, kViaFp16},
    {"RoiAlign",        {4, 4, 4, 0, 0, 0}, kViaFp16},
    {"Round",           {4, 4, 4, 0, 0, 0}},
    {"ScatterElements", {4, 4, 4, 4, 4, 0}},
    {"ScatterNd",       {5, 5, 5, 5, 0, 5}, kViaFp16},
    {"Selu",            {4, 4, 4, 0, 0, 0}, kViaFp16},
    {"Sigmoid",         {5, 5, 5, 0, 0, 0}},
    {"Sign",            {4, 4, 4, 0, 0, 0}},
    {"Sin",             {4, 4, 4, 0, 0, 0}},
    {"Slice",           {5, 5, 5, 4, 5, 0}},
    {"Softmax",         {5, 5, 5, 0, 0, 0}},
    {"Softplus",        {4, 4, 4, 0, 0, 0}},
    {"SpaceToDepth",    {4, 4, 4, 0, 0, 0}},
    {"Sqrt",            {4, 4, 4, 0, 0, 0}},
    {"Stft",            {4, 0, 0, 0, 0, 0}},
    {"Sub",             {5, 5, 5, 5, 0, 0}},
    {"Tan",             {4, 4, 4, 0, 0, 0}},
    {"Tanh",            {4, 4, 4, 0, 0, 0}},
    {"ThresholdedRelu", {5, 5, 5, 0, 0, 0}, kViaFp16},
    {"Tile",            {5, 5, 5, 4, 0, 4}},
    {"TopK",            {4, 4, 4, 4, 0, 0}},
    {"Transpose",       {5, 5, 5, 4, 0, 5}},
    {"Where",           {5, 5, 5, 5, 0, 0}},
    {"Xor",             {0, 0, 0, 0, 0, 4}},
});
// clang-format on
static_assert(std::ranges::is_sorted(kSupport, {}, &OpSupport::op));

}  // namespace

std::span<const std::string_view> enum_names(Arithmetic /*unused*/) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"float", "8-bit", "16-bit", "int32", "uint8", "bool", "other"});
  return kNames;
}

std::span<const OpSupport> supported_ops() { return kSupport; }

const OpSupport* find_support(std::string_view op) {
  const auto* found = std::ranges::lower_bound(kSupport, op, {}, &OpSupport::op);
  return found != kSupport.end() && found->op == op ? found : nullptr;
}

}  // namespace npuc
