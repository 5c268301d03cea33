// A program that uses all that the public headers have offered. It must keep compiling and linking: add to it, and
// change nothing that is here.

#include <type_traits>

#include "npuc/bench.h"
#include "npuc/validate.h"

namespace {

using Text = const std::string&;
using Texts = const std::vector<std::string>&;
using Sizes = const std::vector<int64_t>&;
using Figure = const std::optional<double>&;

// Fails to compile unless the values convert to those types.
template <class... Types>
void use(std::type_identity_t<Types>... /*unused*/) {}

void use_arrays() {
  using enum npuc::ElementType;
  for (const auto type :
       {kFloat32, kFloat16, kFloat64, kInt8, kUInt8, kInt16, kUInt16, kInt32, kUInt32, kInt64, kUInt64, kBool})
    use<std::string_view>(npuc::to_string(type));
  const npuc::Array array({1}, std::vector<float>{1});
  use<std::span<const float>, npuc::Array, npuc::Array>(array.values<float>(),
                                                        {array.type(), array.shape(), array.bytes()},
                                                        {array.type(), array.shape(), array.bytes(), nullptr});
}

void use_runtime(const std::string& path) {
  const auto model = npuc::CompiledModel::from_bytes(npuc::CompiledModel::load(path).to_bytes());
  model.save(path);
  const npuc::GraphInfo& graph = model.graphs()[0];
  const npuc::TensorInfo& input = graph.inputs[0];
  use<Text, Text, Text, Text>(model.target(), model.to_text(), model.to_json(), graph.name);
  use<Text, npuc::ElementType, Sizes>(graph.outputs[0].name, input.type, input.shape);

  const npuc::Session session(npuc::Session(model).model(),
                              {.threads = 1, .kernels = "auto", .precision = npuc::Precision::kFp32, .max_memory = 1});
  const npuc::TensorCallback on_tensor = [](Text /*unused*/, const npuc::Array& /*unused*/) {};
  const npuc::Arrays outputs = session.run(session.run({}), on_tensor);

  const npuc::BenchReport report = npuc::bench(session, outputs, npuc::BenchOptions{.runs = 1, .profile = true});
  use<Text, Text, int, int>(report.graph, report.kernels, report.threads, report.runs);
  use<double, double, double, Text, Text>(report.load_ms, report.min_ms, report.median_ms, report.to_text(),
                                          report.to_json());
  const npuc::OpTime op = npuc::bench(session).profile[0];
  use<Text, Texts, Text, int64_t, double>(op.type, op.sources, op.kernel, op.multiply_adds, op.min_ms);
}

npuc::CompiledModel use_compiler(const npuc::SourceModel& source, const npuc::ModelOptions& model) {
  const npuc::Compilation result =
      npuc::compile(source, npuc::CompileOptions{model, true, true, true, true, true, {"x"}, {"fold-pad"}, "ir"});
  const npuc::CompileOptions options{.strict = true,
                                     .verify = true,
                                     .keep_io_copies = true,
                                     .quantize_io = true,
                                     .int32_io = true,
                                     .channels_last = {"x"},
                                     .disabled_passes = {"fold-pad"},
                                     .dump_ir = "ir"};
  result.save(npuc::OutputPaths{.context = "a", .onnx = "b", .rest = "c"});
  const npuc::Decision& decision = result.decisions()[0];
  use<Text, Text, Texts, Text>(decision.kind, decision.topic, decision.sources, decision.message);
  use<Text, Text, Text>(result.to_text(), result.to_text(true), npuc::compile(source, options).to_json());
  const npuc::TargetInfo target = npuc::targets()[0];
  use<Text, int, bool>(target.name, target.arch, target.has_fp16);
  return npuc::compile(source).model();
}

npuc::SourceModel use_quantizer(const npuc::SourceModel& source, const npuc::Data& data) {
  const npuc::QuantizeOptions options{
      .scheme = "8a8w",
      .ranges = "mse",
      .percentile = 99,
      .rounding = "gptq",
      .bias_correction = true,
      .block_size = 32,
      .layers = {npuc::LayerScheme{.glob = "*", .scheme = "fp16"}},
      .target_sqnr = 30,
      .state = {npuc::StateLink{.output = "a", .input = "b"}},
      .encodings = "e",
      .threads = 1,
      .progress = npuc::ProgressCallback([](int64_t /*unused*/, int64_t /*unused*/) {})};
  const npuc::Quantization result = npuc::quantize(source, data, options);
  result.save(npuc::QuantizedPaths{.onnx = "a", .encodings = "b", .encodings_version = "2.0.0"});
  use<npuc::Decision, Figure, bool, npuc::LayerScheme>(result.decisions()[0], result.sqnr_db(), result.meets_target(),
                                                       result.widened()[0]);
  use<Text, Text, Text, const npuc::ModelOptions&>(result.to_text(), result.to_text(true), result.to_json(), options);
  return npuc::quantize(source, std::nullopt).model();
}

void use_validator(const npuc::SourceModel& source, const npuc::QuantizedModel& quantized, const npuc::Data& data) {
  const npuc::Metric metric = [](int64_t /*unused*/, const npuc::Arrays& /*unused*/, const npuc::Arrays& /*unused*/) {
    return 1.0;
  };
  const npuc::ValidateOptions options{.precision = npuc::Precision::kFp16,
                                      .state = {},
                                      .min_sqnr = {npuc::SqnrThreshold{.glob = "*", .db = 30}},
                                      .ignore = {"y"},
                                      .labels = {1},
                                      .metrics = {{"m", metric}},
                                      .threads = 1,
                                      .progress = {}};
  const npuc::Validation result = npuc::validate(source, quantized, data, options);
  const npuc::OutputScore& score = result.outputs()[0];
  use<Text, double, double, double>(score.name, score.sqnr_db, score.cosine, score.max_error);
  use<Figure, Figure, Figure, Figure>(score.agreement, score.top1_agreement, score.float_accuracy, score.accuracy);
  const npuc::Blame& blame = result.blame()[0];
  use<Text, Texts, Text, Text, Text>(blame.tensor, blame.sources, blame.cause, blame.evidence, blame.advice);
  use<npuc::LayerScheme, double, Texts, Texts, bool>(result.suggested_layers()[0], result.metrics().at("m"),
                                                     result.misses(), result.warnings(), result.passed());
  use<Text, Text, Text, Text, const npuc::ModelOptions&>(result.to_text(), result.to_text(true), result.to_json(),
                                                         result.to_html(), options);
  npuc::validate(source, source, data).save_html("a");
}

}  // namespace

int main() try {
  static_assert(std::is_base_of_v<std::runtime_error, npuc::Error> && std::is_base_of_v<npuc::Error, npuc::UsageError>);
  use_arrays();
  use_runtime("a");
  const npuc::SourceModel source =
      use_quantizer(npuc::SourceModel::load("a"), npuc::DataFiles{.paths = {"x"}, .native_raw = true});
  const npuc::ModelOptions options{.target = "v73",
                                   .input_shapes = {{"x", {1}}},
                                   .dims = {{"n", {1}}},
                                   .cut_from = {"x"},
                                   .cut_to = {"y"},
                                   .max_memory = 1};
  const npuc::DataFunction data = [](int64_t /*unused*/) { return std::optional<npuc::Arrays>(); };
  use_validator(npuc::SourceModel::from_bytes({}), use_compiler(source, options), data);
} catch (const std::exception&) {
  return 1;
}
