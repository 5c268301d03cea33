#include "api/python/native/options.h"

#include <algorithm>
#include <cmath>

#include "api/python/native/gil.h"
#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::python {
namespace {

// A value, and what to call it in a message.
struct Given {
  std::string name;
  nb::handle value;

  [[noreturn]] void refuse(std::string_view wanted) const {
    constexpr size_t kLongest = 80;
    const std::string text = to_string(nb::repr(value));
    fail_usage("{} takes {}, not {}{}", name, wanted, printable(text.substr(0, kLongest)),
               text.size() > kLongest ? "..." : "");
  }

  template <class T>
  T as(std::string_view wanted) const {
    T result{};
    if (!nb::try_cast(value, result)) refuse(wanted);
    return result;
  }

  bool is_mapping() const { return nb::hasattr(value, "keys"); }

  template <class Take>
  void for_each_entry(Take take) const {
    if (!is_mapping()) refuse("a dict");
    for (const nb::handle key : value.attr("keys")()) {
      const std::string text = to_string(key);
      take(text, Given{fmt::format("{}[{}]", name, quote(text)), nb::object(value[key])});
    }
  }

  nb::handle function() const {
    if (PyCallable_Check(value.ptr()) == 0) refuse("a function");
    return value;
  }
};

void convert(const Given& given, bool& result) { result = given.as<bool>("True or False"); }
void convert(const Given& given, int& result) { result = given.as<int>("a whole number"); }
void convert(const Given& given, int64_t& result) { result = given.as<int64_t>("a whole number"); }

void convert(const Given& given, double& result) {
  result = given.as<double>("a number");
  if (!std::isfinite(result)) given.refuse("a finite number");
}

void convert(const Given& given, std::optional<double>& result) { convert(given, result.emplace()); }

void convert(const Given& given, std::string& result) {
  const nb::object text =
      nb::hasattr(given.value, "__fspath__") ? given.value.attr("__fspath__")() : nb::borrow(given.value);
  if (!nb::isinstance<nb::str>(text)) given.refuse("a string");
  result = to_string(text);
}

void convert(const Given& given, Precision& result) {
  std::string text;
  convert(given, text);
  if (text != "fp32" && text != "fp16") given.refuse("'fp32' or 'fp16'");
  result = text == "fp16" ? Precision::kFp16 : Precision::kFp32;
}

// One value stands for a list of one.
template <class T>
void convert(const Given& given, std::vector<T>& result) {
  if (nb::isinstance<nb::str>(given.value) || !nb::isinstance<nb::iterable>(given.value)) {
    return convert(given, result.emplace_back());
  }
  for (const nb::handle item : given.value) convert({given.name, item}, result.emplace_back());
}

// The elements of a number, a nested list or an array, in row-major order.
void convert(const Given& given, std::vector<double>& result) {
  if (nb::isinstance<nb::str>(given.value) || !nb::isinstance<nb::iterable>(given.value)) {
    return convert(given, result.emplace_back());
  }
  for (const nb::handle item : given.value) convert({given.name, item}, result);
}

void convert(const Given& given, std::vector<StateLink>& result) {
  given.for_each_entry([&](const std::string& output, const Given& input) {
    convert(input, result.emplace_back(StateLink{output}).input);
  });
}

void convert(const Given& given, std::vector<LayerScheme>& result) {
  given.for_each_entry([&](const std::string& glob, const Given& scheme) {
    convert(scheme, result.emplace_back(LayerScheme{glob}).scheme);
  });
}

void convert(const Given& given, std::vector<SqnrThreshold>& result) {
  const auto add = [&](const std::string& glob, const Given& db) {
    convert(db, result.emplace_back(SqnrThreshold{glob}).db);
  };
  given.is_mapping() ? given.for_each_entry(add) : add("*", given);
}

void convert(const Given& given, ProgressCallback& result) {
  result = [function = given.function()](int64_t done, int64_t total) {
    const WithGil gil;
    function(done, total);
  };
}

void convert(const Given& given, Metric& result) {
  result = [name = given.name, function = given.function()](int64_t sample, const Arrays& exact,
                                                            const Arrays& quantized) {
    const WithGil gil;
    const nb::object score = function(sample, to_python(exact), to_python(quantized));
    double number = NAN;
    if (!score.is_none() && !nb::try_cast(score, number)) {
      fail_usage("{} must return one number or None, not a {}", name, nb::inst_name(score).c_str());
    }
    return number;
  };
}

template <class T>
void convert(const Given& given, std::map<std::string, T>& result) {
  given.for_each_entry([&](const std::string& key, const Given& value) { convert(value, result[key]); });
}

class Keywords {
 public:
  explicit Keywords(nb::dict keywords) : keywords_(std::move(keywords)) {}

  template <class T>
  void read(const char* name, T& option) {
    known_.emplace_back(name);
    const nb::object value = keywords_.get(name, nb::none());
    if (!value.is_none()) convert({name, value}, option);
  }

  void read(ModelOptions& options) {
    read("target", options.target);
    read("input_shapes", options.input_shapes);
    read("dims", options.dims);
    read("input_values", options.input_values);
    read("cut_from", options.cut_from);
    read("cut_to", options.cut_to);
    read("max_memory", options.max_memory);
  }

  void refuse_others() const {
    for (const auto [key, value] : keywords_) {
      const std::string name = to_string(key);
      if (std::ranges::find(known_, name) != known_.end()) continue;
      const std::string guess = did_you_mean(name, known_);
      fail_usage("there is no option {}{}", quote(name), guess.empty() ? "; the options are " + join(known_) : guess);
    }
  }

 private:
  nb::dict keywords_;
  std::vector<std::string> known_;
};

}  // namespace

SessionOptions session_options(const nb::dict& keywords) {
  SessionOptions options;
  Keywords given(keywords);
  given.read("threads", options.threads);
  given.read("kernels", options.kernels);
  given.read("precision", options.precision);
  given.read("max_memory", options.max_memory);
  given.refuse_others();
  return options;
}

CompileOptions compile_options(const nb::dict& keywords) {
  CompileOptions options;
  Keywords given(keywords);
  given.read(options);
  given.read("strict", options.strict);
  given.read("verify", options.verify);
  given.read("keep_io_copies", options.keep_io_copies);
  given.read("quantize_io", options.quantize_io);
  given.read("int32_io", options.int32_io);
  given.read("channels_last", options.channels_last);
  given.read("disabled_passes", options.disabled_passes);
  given.read("dump_ir", options.dump_ir);
  given.read("state", options.state);
  given.read("tune", options.tune);
  given.refuse_others();
  return options;
}

QuantizeOptions quantize_options(const nb::dict& keywords) {
  QuantizeOptions options;
  Keywords given(keywords);
  given.read(options);
  given.read("scheme", options.scheme);
  given.read("ranges", options.ranges);
  given.read("percentile", options.percentile);
  given.read("rounding", options.rounding);
  given.read("bias_correction", options.bias_correction);
  given.read("find_state", options.find_state);
  given.read("trial_progress", options.trial_progress);
  given.read("block_size", options.block_size);
  given.read("layers", options.layers);
  given.read("target_sqnr", options.target_sqnr);
  given.read("state", options.state);
  given.read("encodings", options.encodings);
  given.read("verify", options.verify);
  given.read("disabled_passes", options.disabled_passes);
  given.read("dump_ir", options.dump_ir);
  given.read("threads", options.threads);
  given.read("progress", options.progress);
  given.refuse_others();
  return options;
}

ValidateOptions validate_options(const nb::dict& keywords) {
  ValidateOptions options;
  Keywords given(keywords);
  given.read(options);
  given.read("precision", options.precision);
  given.read("state", options.state);
  given.read("min_sqnr", options.min_sqnr);
  given.read("ignore", options.ignore);
  given.read("labels", options.labels);
  given.read("metrics", options.metrics);
  given.read("threads", options.threads);
  given.read("progress", options.progress);
  given.refuse_others();
  return options;
}

DeviceOptions device_options(const nb::dict& keywords) {
  DeviceOptions options;
  Keywords given(keywords);
  given.read("check", options.check);
  given.read("check_seconds", options.check_seconds);
  given.read("emit_fault", options.emit_fault);
  given.read("emit_unshared", options.emit_unshared);
  given.read("max_memory", options.max_memory);
  given.read("progress", options.progress);
  given.refuse_others();
  return options;
}

std::vector<StateLink> to_links(nb::handle state) {
  std::vector<StateLink> links;
  if (!state.is_none()) convert({"state", state}, links);
  return links;
}

std::optional<Data> to_data(nb::handle data) {
  const nb::handle items = nb::object(data.attr("items"));  // `data` holds it.
  if (items.is_none()) return std::nullopt;
  const bool separate_streams = nb::cast<bool>(data.attr("separate_streams"));
  if (nb::isinstance<nb::list>(items)) {
    DataFiles files{.native_raw = nb::cast<bool>(data.attr("native_raw")), .separate_streams = separate_streams};
    convert({"data", items}, files.paths);
    return files;
  }
  const DataFunction function = [items](int64_t index) -> std::optional<Arrays> {
    const WithGil gil;
    const nb::object item = items(index);
    if (item.is_none()) return std::nullopt;
    return to_arrays(item, Hold::kCopy);
  };
  return separate_streams ? Data(DataStreams{function}) : Data(function);
}

}  // namespace npuc::python
