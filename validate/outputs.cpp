#include "validate/outputs.h"

#include <algorithm>
#include <cmath>

#include "core/support/spelling.h"
#include "core/support/text.h"

namespace npuc::validation {
namespace {

double share(int64_t part, int64_t whole) { return static_cast<double>(part) / static_cast<double>(whole); }

void require_a_match(std::string_view keyword, const std::string& glob, const std::vector<std::string>& names) {
  if (std::ranges::any_of(names, [&](const std::string& name) { return matches_glob(glob, name); })) return;
  fail_usage("{} {} matches no output; there are {}{}", spelled::option(keyword), quote(glob), quote_list(names),
             did_you_mean(glob, names));
}

}  // namespace

OutputScores::OutputScores(const Graph& reference, const std::vector<size_t>& ports, const Request& request)
    : labels_(request.labels) {
  std::vector<std::string> names;
  for (const Port& port : reference.outputs()) names.push_back(port.name);
  for (const std::string& glob : request.ignore) require_a_match("ignore", glob, names);
  for (size_t port = 0; port < names.size(); ++port) {
    if (std::ranges::any_of(request.ignore, [&](const std::string& glob) { return matches_glob(glob, names[port]); }))
      continue;
    (std::ranges::binary_search(ports, port) ? outputs_ : lacking_).push_back(describe(reference, port, request));
  }
  for (const StatePorts& link : request.state) {
    require(std::ranges::binary_search(ports, link.output), "{} needs the output {}, which the quantized model lacks",
            spelled::option("state"), quote(names[link.output]));
  }
  if (outputs_.empty()) fail_usage("{} leaves no output to compare", spelled::option("ignore"));
  for (const Request::Threshold& threshold : request.min_sqnr) {
    require_a_match("min_sqnr", threshold.glob, names);
    apply(threshold);
  }
  if (!labels_.empty()) greatest_label_ = std::ranges::max(labels_);
  if (request.sample_count > 0) check_labels(request.sample_count);
}

// Classes are along the last axis, or along the channels of an image.
OutputScores::Output OutputScores::describe(const Graph& reference, size_t port, const Request& request) {
  const TensorType& type = reference.type(reference.outputs()[port].value);
  Output output{.port = port, .figures = {.name = reference.outputs()[port].name}, .is_integer = !holds_reals(type)};
  if (std::ranges::find(request.state, port, &StatePorts::output) != request.state.end()) return output;
  if (output.is_integer) output.predictions = type.elements();
  if (output.is_integer || type.rank() == 0 || type.elements() == 0) return output;
  const size_t axis = type.rank() == 4 ? 1 : type.rank() - 1;
  if (type.shape[axis] < 2) return output;
  output.classes = type.shape[axis];
  output.inner = strides_of(type.shape)[axis];
  output.predictions = type.elements() / output.classes;
  output.is_classifier = type.rank() <= 2 || (type.rank() == 4 && output.inner == 1);
  return output;
}

void OutputScores::apply(const Request::Threshold& threshold) {
  if (!std::isfinite(threshold.db))
    fail_usage("{} takes a number of dB, not {}", spelled::option("min_sqnr"), threshold.db);
  bool is_applied = false;
  for (std::vector<Output>* outputs : {&outputs_, &lacking_}) {
    for (Output& output : *outputs) {
      if (output.is_integer || !matches_glob(threshold.glob, output.figures.name)) continue;
      output.figures.min_sqnr_db = threshold.db;
      is_applied = true;
    }
  }
  if (!is_applied) {
    fail_usage("{} {} matches only outputs that are left out, or are integers and so judged by agreement",
               spelled::option("min_sqnr"), quote(threshold.glob));
  }
}

bool OutputScores::takes_labels(const Output& output, int64_t samples) const {
  return !labels_.empty() && output.predictions * samples == std::ssize(labels_) &&
         (output.is_integer || greatest_label_ < output.classes);
}

void OutputScores::check_labels(int64_t samples) const {
  if (labels_.empty()) return;
  require(greatest_label_ >= 0, "every label is negative, so none would count");
  std::vector<std::string> offers;
  for (const Output& output : outputs_) {
    if (takes_labels(output, samples)) return;
    if (output.predictions == 0) continue;
    offers.push_back(fmt::format("{} makes {}{}", quote(output.figures.name),
                                 count_of(output.predictions * samples, "prediction"),
                                 output.is_integer ? "" : fmt::format(" from 0 to {}", output.classes - 1)));
  }
  fail("there are {}, up to {}, and they fit no output: over {}, {}", count_of(std::ssize(labels_), "label"),
       greatest_label_, count_of(samples, "sample"), offers.empty() ? "none predicts a class" : join(offers));
}

Ints OutputScores::predictions(const Output& output, const Tensor& tensor) {
  if (output.is_integer) return tensor.to_integers();
  const std::vector<float> scores = tensor.to_floats();
  Ints best(output.predictions);
  for (int64_t i = 0; i < output.predictions; ++i) {
    const float* first = scores.data() + i / output.inner * output.classes * output.inner + i % output.inner;
    for (int64_t c = 1; c < output.classes; ++c) {
      if (first[c * output.inner] > first[best[i] * output.inner]) best[i] = c;
    }
  }
  return best;
}

std::vector<Difference> OutputScores::compare(std::span<const Tensor> expected, std::span<const Tensor> actual) const {
  std::vector<Difference> differences;
  for (const Output& output : outputs_) {
    const Tensor& wanted = expected[output.port];
    const Tensor& got = actual[output.port];
    differences.push_back(Difference::between(as_float32(wanted).values<float>(), as_float32(got).values<float>()));
    if (!output.is_integer) continue;
    // A float cannot tell large integers apart.
    const Ints left = wanted.to_integers();
    const Ints right = got.to_integers();
    differences.back().unequal = 0;
    for (size_t i = 0; i < left.size(); ++i) differences.back().unequal += left[i] != right[i] ? 1 : 0;
  }
  return differences;
}

void OutputScores::add(std::span<const Tensor> expected, std::span<const Tensor> actual) {
  const std::vector<Difference> differences = compare(expected, actual);
  for (size_t index = 0; index < outputs_.size(); ++index) {
    Output& output = outputs_[index];
    output.figures.difference += differences[index];
    if (output.predictions == 0 || (!output.is_classifier && labels_.empty())) continue;
    const Ints wanted = predictions(output, expected[output.port]);
    const Ints got = predictions(output, actual[output.port]);
    for (int64_t i = 0; i < output.predictions; ++i) {
      output.agreeing += wanted[i] == got[i] ? 1 : 0;
      const int64_t at = samples_ * output.predictions + i;
      if (at >= std::ssize(labels_) || labels_[at] < 0) continue;
      output.float_right += wanted[i] == labels_[at] ? 1 : 0;
      output.right += got[i] == labels_[at] ? 1 : 0;
    }
  }
  ++samples_;
}

double OutputScores::loss(const std::vector<Difference>& differences) const {
  constexpr double kRuined = 10;  // Caps each output's loss, so that a ruined one does not hide the others.
  double sum = 0;
  for (size_t index = 0; index < outputs_.size(); ++index) {
    const Difference& difference = differences[index];
    const Difference& whole = outputs_[index].figures.difference;
    if (outputs_[index].is_integer) {
      sum +=
          std::pow(difference.share(difference.unequal), 2);  // Mismatches grow with the noise's amplitude, not power.
    } else if (difference.broken > 0) {
      sum += kRuined;
    } else if (difference.noise > 0) {
      const double ratio = difference.noise / (whole.signal * share(difference.count, whole.count));
      sum += kRuined / (1 + kRuined / ratio);
    }
  }
  return sum;
}

double OutputScores::worst_db(const std::vector<Difference>& differences) const {
  const bool has_floats = !std::ranges::all_of(outputs_, &Output::is_integer);
  double worst = kMostDb;
  for (size_t index = 0; index < outputs_.size(); ++index) {
    if (!has_floats || !outputs_[index].is_integer) worst = std::min(worst, differences[index].sqnr_db());
  }
  return worst;
}

void OutputScores::report(Findings& findings) const {
  check_labels(samples_);
  const int64_t labelled = std::ranges::count_if(labels_, [](int64_t label) { return label >= 0; });
  for (const Output& output : lacking_) {
    if (output.figures.min_sqnr_db) findings.lacking.push_back(output.figures.name);
  }
  for (const Output& output : outputs_) {
    OutputFigures& figures = findings.outputs.emplace_back(output.figures);
    const bool has_labels = takes_labels(output, samples_);
    if (output.is_integer) {
      figures.agreement = 1 - figures.difference.share(figures.difference.unequal);
    } else if (output.is_classifier || has_labels) {
      figures.top1_agreement = share(output.agreeing, output.predictions * samples_);
    }
    if (!has_labels) continue;
    figures.float_accuracy = share(output.float_right, labelled);
    figures.accuracy = share(output.right, labelled);
  }
}

}  // namespace npuc::validation
