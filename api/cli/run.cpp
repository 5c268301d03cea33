#include <memory>

#include "api/cli/commands.h"
#include "api/cli/run_options.h"
#include "api/cli/terminal.h"
#include "api/data/samples.h"
#include "api/runtime/internal.h"
#include "core/support/output_files.h"
#include "core/support/text.h"
#include "npuc/session.h"
#include "serializer/arrays/array_writer.h"

namespace npuc::cli {
namespace {

struct Arguments {
  std::string context;
  DataFiles data;
  std::string output;
  std::string dump;
  std::vector<StateLink> state;
  SessionOptions session;
};

// An edge may be quantized, and then the output's encoding need not be the input's.
Tensor fed_back(const Array& output, const TensorType& output_type, const TensorType& input_type) {
  const Tensor tensor{output_type, to_tensor(output).data};
  return output_type == input_type ? tensor : Tensor::from_floats(input_type, tensor.to_floats());
}

const TensorType& type_of(const std::vector<NamedType>& ports, const std::string& name) {
  return ports[index_of_port(ports, name)].type;
}

void run_samples(const Session& session, SampleReader& reader, const std::vector<StateLink>& links,
                 ArrayWriter& outputs, ArrayWriter* dump) {
  const TensorCallback on_tensor = [dump](const std::string& name, const Array& values) {
    dump->append(name, to_tensor(values));
  };
  Progress progress("samples");
  Arrays results;
  while (std::optional<Sample> sample = reader.next()) {
    const Interface& interface = reader.interface_of(*sample);
    for (const StateLink& link : results.empty() ? std::vector<StateLink>() : links) {
      sample->inputs[index_of_port(interface.inputs, link.input)] = fed_back(
          results.at(link.output), type_of(interface.outputs, link.output), type_of(interface.inputs, link.input));
    }
    const Arrays inputs = to_arrays(interface.inputs, sample->inputs);
    try {
      results = dump != nullptr ? session.run(inputs, on_tensor) : session.run(inputs);
    } catch (const Error& error) {
      fail("{}: {}", sample->origin, error.what());
    }
    for (const NamedType& port : interface.outputs) outputs.append(port.name, to_tensor(results.at(port.name)));
    progress.update(reader.samples_read(), reader.sample_count());
  }
}

int run(const Arguments& arguments) {
  const CompiledModel model = CompiledModel::load(arguments.context);
  std::vector<Interface> interfaces = interfaces_of(model);
  link_state(interfaces, arguments.state);
  if (!interfaces[0].inputs.empty() && arguments.data.paths.empty()) {
    fail_usage("run needs --input, with data for {}", describe_ports(interfaces[0].inputs));
  }
  if (arguments.output.ends_with(".npy") && interfaces[0].outputs.size() > 1) {
    fail_usage("an .npy file holds one array, and the model has {} outputs; write an .npz",
               interfaces[0].outputs.size());
  }
  SampleReader reader = open_samples(arguments.data, interfaces);
  std::vector<std::string> inputs = reader.files();
  inputs.push_back(arguments.context);
  OutputFiles files(std::move(inputs));
  ArrayWriter outputs(files.open(arguments.output));
  const auto dump = arguments.dump.empty() ? nullptr : std::make_unique<ArrayWriter>(files.open(arguments.dump));
  run_samples(Session(model, arguments.session), reader, arguments.state, outputs, dump.get());
  for (const std::string& warning : reader.warnings()) print_warning(warning);

  outputs.finish(reader.stacking());
  if (dump) dump->finish(reader.stacking());
  files.commit();
  return 0;
}

}  // namespace

Command run_command() {
  const auto arguments = std::make_shared<Arguments>();
  Command command{.name = "run",
                  .summary = "Run a context binary on this host, and write its outputs.",
                  .examples = {"npuc run model.npuc --input inputs.npz -o outputs.npz",
                               "npuc run model.npuc --input audio=hops.npy --state h_out=h -o outputs.npz"},
                  .run = [arguments] { return run(*arguments); }};
  command.argument("CONTEXT", arguments->context, "A context binary.");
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
