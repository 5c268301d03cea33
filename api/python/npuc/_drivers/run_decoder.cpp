// Runs the language model or the Whisper model in this folder, greedily. It needs C++17, ONNX Runtime, its QNN provider
// and nlohmann/json.
//
//   c++ -std=c++17 -O2 run_decoder.cpp -lonnxruntime -o run_decoder
//   run_decoder FOLDER libonnxruntime_providers_qnn.so libQnnHtp.so MOST_NEW_TOKENS TOKEN...
//   run_decoder FOLDER libonnxruntime_providers_qnn.so libQnnHtp.so MOST_NEW_TOKENS AUDIO.raw
//
// It prints token ids; tokenizer.json has their text. The audio is float32 at 16 kHz.
#include <algorithm>
#include <cmath>
#include <complex>
#include <fstream>
#include <iostream>
#include <map>

#include <nlohmann/json.hpp>

#include "qnn_session.h"

using Json = nlohmann::json;
using Shape = std::vector<int64_t>;
using Tokens = std::vector<int64_t>;

namespace {

constexpr uint16_t kZero = 32768;  // Keys, values and logits are uint16, and this stands for 0.

#if defined(__linux__) && defined(__x86_64__)
constexpr bool kIsSimulated = true;  // The simulator cannot load a binary that models share.
#else
constexpr bool kIsSimulated = false;
#endif

template <class T>
std::vector<T> read_file(const std::filesystem::path& path) {
  std::vector<T> values(std::filesystem::file_size(path) / sizeof(T));
  std::ifstream(path, std::ios::binary).read(reinterpret_cast<char*>(values.data()), values.size() * sizeof(T));
  return values;
}

bool contains(const Json& tokens, int64_t token) {
  return std::find(tokens.begin(), tokens.end(), token) != tokens.end();
}

// Whisper's spectrogram, [bins, frames], of one window.
std::vector<float> log_mel(const float* audio, int64_t length, const std::vector<float>& filters, const Json& given) {
  const int64_t size = given["fft"], hop = given["hop"], window = given["window"];
  const int64_t frames = window / hop, lines = size / 2 + 1, bins = filters.size() / lines;
  std::vector<std::complex<double>> turns;
  for (int64_t i = 0; i < size; ++i) turns.push_back(std::polar(1.0, -2 * std::acos(-1.0) * i / size));
  std::vector<float> levels(bins * frames);
  std::vector<double> frame(size);
  for (int64_t time = 0; time < frames; ++time) {
    for (int64_t i = 0; i < size; ++i) {
      const int64_t at = window - 1 - std::abs(window - 1 - std::abs(time * hop + i - size / 2));  // Reflected.
      frame[i] = at < length ? audio[at] * (1 - turns[i].real()) / 2 : 0;
    }
    for (int64_t line = 0; line < lines; ++line) {
      std::complex<double> sum;
      for (int64_t i = 0; i < size; ++i) sum += frame[i] * turns[i * line % size];
      for (int64_t bin = 0; bin < bins; ++bin) levels[bin * frames + time] += filters[bin * lines + line] * norm(sum);
    }
  }
  for (float& level : levels) level = std::log10(std::max(level, 1e-10F));
  const float least = *std::max_element(levels.begin(), levels.end()) - 8;
  for (float& level : levels) level = (std::max(level, least) + 4) / 4;
  return levels;
}

}  // namespace

class Decoder {
 public:
  Decoder(std::filesystem::path folder, QnnSessions& qnn)
      : folder_(std::move(folder)),
        manifest_(Json::parse(std::ifstream(folder_ / "manifest.json"))),
        qnn_(qnn),
        context_(manifest_["context"]),
        table_(folder_ / "embedding.bin", std::ios::binary),
        table_scales_(read_file<float>(folder_ / "embedding_scales.bin")),
        row_bytes_(std::filesystem::file_size(folder_ / "embedding.bin") / table_scales_.size()) {}

  bool is_whisper() const { return !manifest_["audio"].is_null(); }

  // The tokens that follow, up to an end token or the end of the context.
  Tokens complete(const Tokens& prompt, int64_t most) {
    clear_cache();
    return continuation(prompt, most);
  }

  // One window after another. It detects the language.
  Tokens transcribe(const std::vector<float>& audio, int64_t most) {
    const Json& given = manifest_["audio"];
    const std::vector<float> filters = read_file<float>(folder_ / "mel_filters.bin");
    const int64_t window = given["window"], frames = window / given["hop"].get<int64_t>(), length = audio.size();
    Tokens tokens;
    for (int64_t start = 0; start < length; start += window) {
      const std::vector<float> levels = log_mel(&audio[start], std::min(window, length - start), filters, given);
      const int64_t bins = levels.size() / frames;
      std::copy(levels.begin(), levels.end(), make<float>("features", {1, bins, frames}));
      for (const Json& part : manifest_["encoder"]) run(part, "model");
      clear_cache();
      Tokens prompt = {given["start"]};
      if (const Json& languages = given["languages"]; !languages.empty()) {
        const uint16_t* logits = feed(prompt);
        const auto is_less_likely = [&](int64_t a, int64_t b) { return logits[a] < logits[b]; };
        prompt[0] = *std::max_element(languages.begin(), languages.end(), is_less_likely);
      }
      prompt.insert(prompt.end(), given["task"].begin(), given["task"].end());
      for (const int64_t token : continuation(prompt, most)) tokens.push_back(token);
    }
    return tokens;
  }

 private:
  template <class T>
  T* make(const std::string& name, const Shape& shape, T fill = 0) {
    Ort::Value value = Ort::Value::CreateTensor<T>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
    T* data = value.GetTensorMutableData<T>();
    std::fill_n(data, value.GetTensorTypeAndShapeInfo().GetElementCount(), fill);
    tensors_.insert_or_assign(name, std::move(value));
    return data;
  }

  uint16_t* stored(const std::string& name) { return tensors_.at(name).GetTensorMutableData<uint16_t>(); }

  void clear_cache() {
    for (const auto& [name, shape] : manifest_["cache"].items()) make<uint16_t>(name, shape, kZero);
    // 0 hides a slot of the cache, and 65535 shows it. The new tokens come after the slots.
    std::fill_n(make<uint16_t>("mask", {1, 1, 1, context_ + manifest_["prefill"].get<int64_t>()}, 65535), context_, 0);
    length_ = 0;
  }

  void run(const Json& part, const std::string& entry) {
    const std::string model = part[entry];
    if (sessions_.count(model) == 0) {
      const bool is_shared = entry != "model";
      const std::filesystem::path path = (is_shared && kIsSimulated ? folder_ / "simulator" : folder_) / model;
      sessions_.emplace(model, qnn_.open_on_npu(path, is_shared && !kIsSimulated));
    }
    Ort::IoBinding binding(sessions_.at(model));
    const Ort::MemoryInfo cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    for (const std::string name : part["inputs"]) binding.BindInput(name.c_str(), tensors_.at(name));
    for (const std::string name : part["outputs"]) binding.BindOutput(name.c_str(), cpu);
    sessions_.at(model).Run(Ort::RunOptions(), binding);
    std::vector<Ort::Value> results = binding.GetOutputValues();
    for (size_t i = 0; i < results.size(); ++i) tensors_.insert_or_assign(part["outputs"][i], std::move(results[i]));
  }

  // At 4 bits, two values share a byte, the first in the low half.
  void embed(int64_t token, float* row, int64_t width) {
    const float scale = table_scales_.at(token);
    std::vector<int8_t> bytes(row_bytes_);
    table_.seekg(token * row_bytes_).read(reinterpret_cast<char*>(bytes.data()), row_bytes_);
    for (int64_t i = 0; i < width; ++i) {
      const int nibble = (bytes[i / 2] >> (i % 2 * 4)) & 15;
      row[i] = scale * (width == row_bytes_ ? bytes[i] : (nibble ^ 8) - 8);
    }
  }

  // One run of prefill, which is padded, or of decode. Only the new keys and values are written to the cache.
  void step(const int64_t* tokens, int64_t count) {
    const int64_t size = count == 1 ? 1 : manifest_["prefill"].get<int64_t>();
    const int64_t width = row_bytes_ * 8 / manifest_["embedding_bits"].get<int64_t>();
    float* embeddings = make<float>("embeddings", {1, size, width});
    int32_t* positions = make<int32_t>("positions", {1, size});
    for (int64_t i = 0; i < size; ++i) {
      embed(tokens[std::min(i, count - 1)], embeddings + i * width, width);
      positions[i] = length_ + std::min(i, count - 1);
    }
    for (const Json& part : manifest_["decoder"]) run(part, size == 1 ? "decode" : "prefill");
    for (const auto& [name, shape] : manifest_["cache"].items()) {
      const bool is_keys = name.rfind("keys", 0) == 0;
      const int64_t heads = shape[1], depth = shape[is_keys ? 2 : 3];
      const uint16_t* from = stored("new_" + name);  // [token, head, depth]
      uint16_t* cache = stored(name);
      for (int64_t slot = length_; slot < length_ + count; ++slot) {
        for (int64_t i = 0; i < heads * depth; ++i)
          cache[is_keys ? i * context_ + slot : (i / depth * context_ + slot) * depth + i % depth] = *from++;
      }
    }
    std::fill_n(stored("mask") + length_, count, 65535);
    length_ += count;
  }

  // Gives the logits after the last token.
  uint16_t* feed(const Tokens& tokens) {
    const int64_t prefill = manifest_["prefill"], size = tokens.size();
    if (size == 0 || length_ + size > context_)
      throw std::runtime_error("a prompt takes 1 to " + std::to_string(context_) + " tokens");
    for (int64_t start = 0; start < size; start += prefill) step(&tokens[start], std::min(prefill, size - start));
    return stored("logits") + (size - 1) % prefill * table_scales_.size();
  }

  Tokens continuation(Tokens prompt, int64_t most) {
    Tokens tokens;
    while (static_cast<int64_t>(tokens.size()) < most && (tokens.empty() || length_ < context_)) {
      uint16_t* logits = feed(prompt);
      if (is_whisper()) {
        for (const int64_t token : manifest_["audio"]["suppressed"]) logits[token] = 0;
        for (const int64_t token : manifest_["audio"]["suppressed_first"]) logits[token] *= tokens.empty() ? 0 : 1;
      }
      prompt = {std::max_element(logits, logits + table_scales_.size()) - logits};
      if (contains(manifest_["end_tokens"], prompt[0])) break;
      tokens.push_back(prompt[0]);
    }
    return tokens;
  }

  std::filesystem::path folder_;
  Json manifest_;
  QnnSessions& qnn_;
  int64_t context_;
  std::ifstream table_;
  std::vector<float> table_scales_;
  int64_t row_bytes_;
  std::map<std::string, Ort::Session> sessions_;
  std::map<std::string, Ort::Value> tensors_;
  int64_t length_ = 0;
};

int main(int argc, char** argv) try {
  if (argc < 6) throw std::runtime_error("usage: run_decoder FOLDER PROVIDER BACKEND MOST_NEW_TOKENS TOKEN...|AUDIO");
  QnnSessions qnn(argv[2], argv[3]);
  Decoder decoder(argv[1], qnn);
  const int64_t most = std::stoll(argv[4]);
  Tokens tokens;
  if (decoder.is_whisper()) {
    tokens = decoder.transcribe(read_file<float>(argv[5]), most);
  } else {
    for (int i = 5; i < argc; ++i) tokens.push_back(std::stoll(argv[i]));
    tokens = decoder.complete(tokens, most);
  }
  for (const int64_t token : tokens) std::cout << token << ' ';
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
