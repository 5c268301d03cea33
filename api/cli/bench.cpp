#include "npuc/bench.h"

#include <memory>

#include "api/cli/commands.h"
#include "api/cli/run_options.h"
#include "api/cli/terminal.h"
#include "api/data/samples.h"

namespace npuc::cli {
namespace {

struct BenchRequest {
  std::string context;
  DataFiles data;
  SessionOptions session;
  BenchOptions bench;
  bool json = false;
};

Arrays first_sample(const CompiledModel& model, const DataFiles& data) {
  if (data.paths.empty()) return {};
  SampleReader reader = open_samples(data, interfaces_of(model));
  const std::optional<Sample> sample = reader.next();
  for (const std::string& warning : reader.warnings()) print_warning(warning);
  return sample ? to_arrays(reader.interface_of(*sample).inputs, sample->inputs) : Arrays();
}

int time_model(const BenchRequest& arguments) {
  const CompiledModel model = CompiledModel::load(arguments.context);
  const Arrays inputs = first_sample(model, arguments.data);
  const BenchReport report = bench(Session(model, arguments.session), inputs, arguments.bench);
  print_result(arguments.json ? report.to_json() : report.to_text());
  return 0;
}

}  // namespace

Command bench_command() {
  const auto arguments = std::make_shared<BenchRequest>();
  Command command{
      .name = "bench",
      .summary = "Time a .npuc file on this host. That says nothing of its speed on a device.",
      .examples = {"npuc bench model.npuc --threads 1", "npuc bench model.npuc --input inputs.npz --profile"},
      .run = [arguments] { return time_model(*arguments); }};
  command.argument("COMPILED", arguments->context, "A .npuc file.");
  add_data_options(command, "--input", arguments->data, "Time the first of these samples, rather than random values");
  command.count("--runs", arguments->bench.runs, 1, "Timed runs. The default is 20.");
  command.flag("--profile", arguments->bench.profile, "Also time each op.");
  command.flag("--json", arguments->json, "Print the result as JSON.");
  add_session_options(command, arguments->session);
  return command;
}

}  // namespace npuc::cli
