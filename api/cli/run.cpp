#include <memory>

#include "api/cli/commands.h"
#include "api/cli/run_options.h"
#include "api/cli/terminal.h"
#include "api/data/samples.h"
#include "api/runtime/internal.h"
#include "core/support/output_files.h"
#include "core/support/text.h"
#include "npuc/device.h"
#include "npuc/session.h"
#include "runtime/executors/stream.h"
#include "serializer/arrays/array_writer.h"

namespace npuc::cli {
namespace {

struct RunRequest {
  std::string context;
  DataFiles data;
  std::string output;
  std::string dump;
  std::vector<StateLink> state;
  SessionOptions session;
};

void run_samples(const Session& session, SampleReader& reader, FedBackState state, ArrayWriter& outputs,
                 ArrayWriter* dump) {
  const TensorCallback on_tensor = [dump](const std::string& name, const Array& values) {
    dump->append(name, to_tensor(values));
  };
  Progress progress("samples");
  Arrays results;
  while (std::optional<Sample> sample = reader.next()) {
    const Interface& interface = reader.interface_of(*sample);
    const Arrays inputs = to_arrays(interface.inputs, state.inputs_of(*sample));
    try {
      results = dump != nullptr ? session.run(inputs, on_tensor) : session.run(inputs);
    } catch (const Error& error) {
      fail("{}: {}", sample->origin, error.what());
    }
    std::vector<Tensor> encoded;
    for (const NamedType& port : interface.outputs) {
      const Tensor result = to_tensor(results.at(port.name));
      outputs.append(port.name, result);
      encoded.push_back({port.type, result.data});
    }
    state.keep(encoded);
    progress.update(reader.samples_read(), reader.sample_count());
  }
}

int run_model(const RunRequest& arguments) {
  const CompiledModel model = load_compiled(arguments.context);
  const std::vector<Interface> interfaces = interfaces_of(model, arguments.state);
  if (!interfaces[0].inputs.empty() && arguments.data.paths.empty()) {
    fail_usage("run needs --input, with data for {}", describe_ports(interfaces[0].inputs));
  }
  if (arguments.output.ends_with(".npy") && interfaces[0].outputs.size() > 1) {
    fail_usage("an .npy file holds one array, and the model has {} outputs; write an .npz",
               interfaces[0].outputs.size());
  }
  SampleReader reader = open_samples(arguments.data, interfaces);
  std::vector<std::string> inputs = reader.files();
  remember_paths(files_of(model), inputs);
  OutputFiles files(std::move(inputs));
  ArrayWriter outputs(files.open(arguments.output));
  const auto dump = arguments.dump.empty() ? nullptr : std::make_unique<ArrayWriter>(files.open(arguments.dump));
  run_samples(Session(model, arguments.session), reader, FedBackState(interfaces[0].state), outputs, dump.get());
  for (const std::string& warning : reader.warnings()) print_warning(warning);

  outputs.finish(reader.stacking());
  if (dump) dump->finish(reader.stacking());
  files.commit();
  return 0;
}

}  // namespace

Command run_command() {
  const auto arguments = std::make_shared<RunRequest>();
  Command command{.name = "run",
                  .summary = "Run a .npuc file on this host, or a device file in Qualcomm's simulator.",
                  .examples = {"npuc run model.npuc --input inputs.npz -o outputs.npz",
                               "npuc run model.npuc --input audio=hops.npy --state h_out=h -o outputs.npz"},
                  .run = [arguments] { return run_model(*arguments); }};
  command.argument("COMPILED", arguments->context, "A .npuc file, or a device file.");
  add_data_options(command, "--input", arguments->data, "The samples");
  command
      .option("-o,--output", "FILE", arguments->output,
              "An .npz keyed by the outputs' names; or, for one output, an .npy.")
      .required();
  command.option("--dump-tensors", "FILE", arguments->dump,
                 "Also write every activation to an .npz, under the source model's names and in its layouts.");
  add_state_option(command, arguments->state);
  add_session_options(command, arguments->session);
  return command;
}

}  // namespace npuc::cli
