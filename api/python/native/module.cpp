// npuc._native: the C++ API as plain values. The package around it is what users see; _native.pyi has the types.
#include <optional>

#include "api/compiler/html_report.h"
#include "api/python/native/gil.h"
#include "api/python/native/open_shapes.h"
#include "api/python/native/options.h"
#include "api/python/native/snapshot.h"
#include "api/runtime/internal.h"
#include "core/support/file_kind.h"
#include "core/support/spelling.h"
#include "core/support/text.h"
#include "npuc/estimate.h"
#include "npuc/session.h"
#include "runtime/executors/worker_process.h"

namespace npuc::python {
namespace {

using namespace nb::literals;

template <class Work>
auto without_gil(Work work) {
  const WithoutGil released;
  return work();
}

std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

nb::bytes to_bytes(const Buffer& buffer) { return nb::bytes(buffer.data(), buffer.size()); }

// The sections by name, and the files that the page may not replace.
template <class Result>
nb::tuple html_parts(const Result& result) {
  const HtmlReport report = html_report(result);
  nb::dict sections;
  for (const auto& [name, html] : report.sections) sections[to_python(name)] = to_python(html);
  return nb::make_tuple(sections, to_python(report.files_read));
}

HtmlReport to_html_report(const nb::list& parts) {
  HtmlReport report;
  for (const nb::handle part : parts) {
    for (const auto [name, html] : nb::cast<nb::dict>(part[0])) report.sections[to_string(name)] = to_string(html);
    for (const nb::handle path : nb::cast<nb::list>(part[1])) report.files_read.push_back(to_string(path));
  }
  return report;
}

nb::object optional_number(const std::optional<double>& number) {
  return number ? nb::object(nb::float_(*number)) : nb::none();
}

template <class T, class Row>
nb::list rows(const std::vector<T>& items, Row row) {
  nb::list list;
  for (const T& item : items) list.append(row(item));
  return list;
}

nb::list decision_rows(const std::vector<Decision>& decisions) {
  return rows(decisions, [](const Decision& it) {
    return nb::make_tuple(to_python(it.kind), to_python(it.topic), to_python(it.sources), to_python(it.message));
  });
}

nb::list layer_rows(const std::vector<LayerScheme>& layers) {
  return rows(layers, [](const LayerScheme& it) { return nb::make_tuple(to_python(it.glob), to_python(it.scheme)); });
}

nb::list port_rows(const std::vector<TensorInfo>& ports) {
  return rows(ports, [](const TensorInfo& it) {
    return nb::make_tuple(to_python(it.name), to_python(std::string(npuc::to_string(it.type))),
                          rows(it.shape, [](int64_t size) { return size; }));
  });
}

void raise(const char* type, const std::string& message) {
  PyErr_SetObject(nb::module_::import_("npuc._errors").attr(type).ptr(), to_python(message).ptr());
}

void translate_exception(const std::exception_ptr& exception, void* /*unused*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const UsageError& error) {
    raise("UsageError", error.what());
  } catch (const WorkerFailure& error) {
    const auto kind = error.kind();
    using enum WorkerFailure::Kind;
    raise(kind == kRefused ? "Refused" : kind == kCrashed ? "Crashed" : "TimedOut", error.what());
  } catch (const Error& error) {
    raise("Error", error.what());
  } catch (const std::bad_alloc&) {
    raise("Error", "there is not enough memory");
  } catch (const std::exception& error) {
    raise("Error", std::string("internal error: ") + error.what());
  }
}

// Both kinds of model come from bytes or from a path.
template <class Model, Model (*kLoad)(const std::string&)>
Model read_model(nb::handle source) {
  if (nb::isinstance<nb::bytes>(source)) {
    return without_gil([bytes = span_of(nb::borrow<nb::bytes>(source))] { return Model::from_bytes(bytes); });
  }
  return without_gil([path = to_string(source)] { return kLoad(path); });
}

void bind_runtime(nb::module_& module) {
  nb::class_<CompiledModel>(module, "CompiledModel")
      .def_static("read", &read_model<CompiledModel, load_compiled>)
      .def_static("unchanged",
                  [](nb::handle path, nb::handle soc, double seconds, bool keep_worker) {
                    return load_unchanged(to_string(path), to_string(soc), seconds, keep_worker);
                  })
      .def("state",
           [](const CompiledModel& self) {
             return rows(self.state(),
                         [](const StateLink& it) { return nb::make_tuple(to_python(it.output), to_python(it.input)); });
           })
      .def("onnx_files",
           [](const CompiledModel& self) {
             return to_python(foreign_executor_of(self) ? files_of(self) : std::vector<std::string>());
           })
      .def("target", [](const CompiledModel& self) { return to_python(self.target()); })
      .def("to_text", [](const CompiledModel& self) { return to_python(self.to_text()); })
      .def("to_json", [](const CompiledModel& self) { return to_python(self.to_json()); })
      .def("to_bytes",
           [](const CompiledModel& self) {
             const std::vector<std::byte> bytes = without_gil([&] { return self.to_bytes(); });
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def("graphs", [](const CompiledModel& self) {
        return rows(self.graphs(),
                    [](const GraphInfo& it) { return nb::make_tuple(port_rows(it.inputs), port_rows(it.outputs)); });
      });

  nb::class_<Stream>(module, "Stream")
      .def("run",
           [](Stream& self, const nb::dict& inputs) {
             return to_python(
                 without_gil([&self, arrays = to_arrays(inputs, Hold::kBorrow)] { return self.run(arrays); }));
           })
      .def("copy", [](const Stream& self) { return self; })
      .def("reset", &Stream::reset);

  nb::class_<Session>(module, "Session")
      .def(
          "stream", [](const Session& self, nb::handle state) { return self.stream(to_links(state)); },
          "state"_a.none())
      .def("run",
           [](const Session& self, const nb::dict& inputs) {
             return to_python(
                 without_gil([&self, arrays = to_arrays(inputs, Hold::kBorrow)] { return self.run(arrays); }));
           })
      .def("tensors", [](const Session& self, const nb::dict& inputs) {
        Arrays tensors;
        const TensorCallback keep = [&](const std::string& name, const Array& values) {
          tensors.emplace(name, values);
        };
        without_gil([&, arrays = to_arrays(inputs, Hold::kBorrow)] { self.run(arrays, keep); });
        return to_python(tensors);
      });
  module.def("open_session", [](const CompiledModel& model, const nb::dict& keywords) {
    return without_gil([&model, options = session_options(keywords)] { return Session(model, options); });
  });
}

void bind_compile(nb::module_& module) {
  nb::class_<SourceModel>(module, "SourceModel").def_static("read", &read_model<SourceModel, SourceModel::load>);

  nb::class_<Compilation>(module, "Compilation")
      .def("model", [](const Compilation& self) { return self.model(); })
      .def("html_parts", &html_parts<Compilation>)
      .def("snapshot",
           [](const Compilation& self) {
             const Snapshot taken = without_gil([&] { return take_snapshot(self); });
             return nb::make_tuple(to_bytes(taken.context), to_bytes(taken.graphs), to_bytes(taken.settings));
           })
      .def_static("restore",
                  [](const nb::bytes& context, const nb::bytes& graphs, const nb::bytes& settings) {
                    const Snapshot taken{Buffer::copy_of(span_of(context)), Buffer::copy_of(span_of(graphs)),
                                         Buffer::copy_of(span_of(settings))};
                    return without_gil([&] { return restore(taken); });
                  })
      .def("decisions", [](const Compilation& self) { return decision_rows(self.decisions()); })
      .def("to_text", [](const Compilation& self, bool verbose) { return to_python(self.to_text(verbose)); })
      .def("to_json", [](const Compilation& self) { return to_python(self.to_json()); })
      .def("save", [](const Compilation& self, nb::handle context, nb::handle onnx, nb::handle rest) {
        const OutputPaths paths{to_string(context), to_string(onnx), to_string(rest)};
        without_gil([&] { self.save(paths); });
      });
  module.def("compile", [](const SourceModel& source, const nb::dict& keywords) {
    return without_gil([&source, options = compile_options(keywords)] { return compile(source, options); });
  });
  module.def("targets", [] {
    return rows(targets(), [](const TargetInfo& it) {
      return nb::make_tuple(to_python(it.name), it.arch, it.has_fp16, it.soc_model, it.vtcm_mb);
    });
  });
}

void bind_device(nb::module_& module) {
  nb::class_<DeviceModel>(module, "DeviceModel")
      .def("compilation", [](const DeviceModel& self) { return self.compilation; })
      .def("html_parts", &html_parts<DeviceModel>)
      .def("paths", [](const DeviceModel& self) { return to_python(self.paths); })
      .def("cpu_nodes", [](const DeviceModel& self) { return to_python(self.cpu_nodes); })
      .def("unchecked", [](const DeviceModel& self) { return to_python(self.unchecked); })
      .def("sqnr_db", [](const DeviceModel& self) { return optional_number(self.sqnr_db); })
      .def_ro("contexts", &DeviceModel::contexts)
      .def_ro("samples", &DeviceModel::samples)
      .def("to_text", [](const DeviceModel& self) { return to_python(self.to_text()); })
      .def("to_json", [](const DeviceModel& self) { return to_python(self.to_json()); });
  module.def("save_for_device",
             [](const Compilation& compilation, nb::handle path, nb::handle data, const nb::dict& keywords) {
               DeviceOptions options = device_options(keywords);
               options.data = to_data(data);
               return without_gil([&, file = to_string(path)] { return save_for_device(compilation, file, options); });
             });
  module.def("estimate", [](const Compilation& compilation) {
    const Estimate found = without_gil([&] { return estimate(compilation); });
    return nb::make_tuple(to_python(found.to_text()), to_python(found.to_json()), html_parts(found));
  });
  module.def("estimate_graph", [](const Compilation& compilation, size_t graph) {
    const NpuCost cost = without_gil([&] { return estimate_graph(compilation, graph); });
    return nb::make_tuple(cost.cycles, cost.spilled_bytes, cost.uncosted_ops);
  });
  module.def("is_device_file", [](nb::handle path) { return is_device_file(to_string(path)); });
  module.def("set_worker_python", [](nb::handle path) { set_worker_python(to_string(path)); });
}

void bind_quantize(nb::module_& module) {
  nb::class_<Quantization>(module, "Quantization")
      .def("model", [](const Quantization& self) { return without_gil([&] { return self.model(); }); })
      .def("html_parts", &html_parts<Quantization>)
      .def("decisions", [](const Quantization& self) { return decision_rows(self.decisions()); })
      .def("sqnr_db", [](const Quantization& self) { return optional_number(self.sqnr_db()); })
      .def("meets_target",
           [](const Quantization& self) { return self.target_sqnr() ? nb::cast(self.meets_target()) : nb::none(); })
      .def("widened", [](const Quantization& self) { return layer_rows(self.widened()); })
      .def("to_text", [](const Quantization& self, bool verbose) { return to_python(self.to_text(verbose)); })
      .def("to_json", [](const Quantization& self) { return to_python(self.to_json()); })
      .def("save", [](const Quantization& self, nb::handle onnx, nb::handle encodings, nb::handle version) {
        const QuantizedPaths paths{to_string(onnx), to_string(encodings), to_string(version)};
        without_gil([&] { self.save(paths); });
      });
  module.def("quantize", [](const SourceModel& source, nb::handle given, const nb::dict& keywords) {
    const std::optional<Data> data = to_data(given);
    return without_gil([&, options = quantize_options(keywords)] { return quantize(source, data, options); });
  });
}

nb::tuple score_row(const OutputScore& it) {
  return nb::make_tuple(to_python(it.name), it.sqnr_db, it.cosine, it.max_error, optional_number(it.agreement),
                        optional_number(it.top1_agreement), optional_number(it.float_accuracy),
                        optional_number(it.accuracy));
}

nb::tuple blame_row(const Blame& it) {
  return nb::make_tuple(to_python(it.tensor), to_python(it.sources), to_python(it.cause), to_python(it.evidence),
                        to_python(it.advice));
}

void bind_validate(nb::module_& module) {
  nb::class_<Validation>(module, "Validation")
      .def("outputs", [](const Validation& self) { return rows(self.outputs(), score_row); })
      .def("blame", [](const Validation& self) { return rows(self.blame(), blame_row); })
      .def("suggested_layers", [](const Validation& self) { return layer_rows(self.suggested_layers()); })
      .def("metrics",
           [](const Validation& self) {
             nb::dict means;
             for (const auto& [name, mean] : self.metrics()) means[to_python(name)] = mean;
             return means;
           })
      .def("misses", [](const Validation& self) { return to_python(self.misses()); })
      .def("has_thresholds", &Validation::has_thresholds)
      .def("warnings", [](const Validation& self) { return to_python(self.warnings()); })
      .def("to_text", [](const Validation& self, bool verbose) { return to_python(self.to_text(verbose)); })
      .def("to_json", [](const Validation& self) { return to_python(self.to_json()); })
      .def("html_parts", &html_parts<Validation>);
  module.def("validate", [](const SourceModel& exact, nb::handle other, nb::handle given, const nb::dict& keywords) {
    const QuantizedModel quantized = nb::isinstance<CompiledModel>(other)
                                         ? QuantizedModel(nb::cast<const CompiledModel&>(other))
                                         : QuantizedModel(nb::cast<const SourceModel&>(other));
    const std::optional<Data> data = to_data(given);
    if (!data) throw UsageError("validate needs data");
    return without_gil(
        [&, options = validate_options(keywords)] { return validate(exact, quantized, *data, options); });
  });
}

}  // namespace
}  // namespace npuc::python

NB_MODULE(_native, module) {
  using namespace npuc;
  using namespace npuc::python;
  nb::set_leak_warnings(false);  // A daemon thread may well hold a session when Python ends.
  nb::register_exception_translator(translate_exception);
  module.attr("version") = NPUC_VERSION;
  module.def("is_context", [](const nb::bytes& head) { return is_context_file(span_of(head)); });
  module.def("spell_options_as_flags", spelled::use_flags);
  module.def("spelled_option", [](nb::handle keyword) { return to_python(spelled::option(to_string(keyword))); });
  module.def("html_body", [](const nb::list& parts) { return to_python(to_html_report(parts).body()); });
  module.def("html_page", [](const nb::list& parts) { return to_python(to_html_report(parts).page()); });
  module.def("save_html", [](const nb::list& parts, nb::handle path) { to_html_report(parts).save(to_string(path)); });
  module.def("printable", [](nb::handle text) { return to_python(printable(to_string(text))); });
  module.def("did_you_mean", [](nb::handle word, const nb::list& choices) {
    std::vector<std::string> names;
    for (const nb::handle choice : choices) names.push_back(to_string(choice));
    return to_python(did_you_mean(to_string(word), names));
  });
  bind_runtime(module);
  bind_compile(module);
  bind_device(module);
  bind_quantize(module);
  bind_validate(module);
  bind_open_shapes(module);
}
