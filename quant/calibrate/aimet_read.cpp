#include <cmath>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "core/support/decode_text.h"
#include "core/support/file_kind.h"
#include "core/support/mapped_file.h"
#include "core/support/text.h"
#include "quant/calibrate/aimet.h"

namespace npuc::calibrate {
namespace {

using Json = nlohmann::json;

const Json& field(const Json& entry, const char* name) {
  require(entry.is_object() && entry.contains(name), "it has no field \"{}\"", name);
  return entry[name];
}

const std::string& text_of(const Json& value) {
  require(value.is_string(), "a {} stands where text should", value.type_name());
  return value.get_ref<const std::string&>();
}

double number_of(const Json& value) {
  require(value.is_number(), "a {} stands where a number should", value.type_name());
  return value.get<double>();
}

int64_t whole(double number, int64_t least, int64_t most) {
  require(number == std::trunc(number) && number >= static_cast<double>(least) && number <= static_cast<double>(most),
          "{} is not a whole number from {} to {}", number, least, most);
  return static_cast<int64_t>(number);
}

// A number, or lists of them to any depth, in row-major order.
std::vector<double> numbers_of(const Json& value) {
  std::vector<double> numbers;
  for (std::vector<const Json*> pending = {&value}; !pending.empty();) {
    const Json& next = *pending.back();
    pending.pop_back();
    if (!next.is_array()) numbers.push_back(number_of(next));
    for (size_t i = next.is_array() ? next.size() : 0; i-- > 0;) pending.push_back(&next[i]);
  }
  require(!numbers.empty(), "a list is empty");
  return numbers;
}

void add_scales(GivenEncoding& given, const Json& value) {
  for (const double number : numbers_of(value)) {
    require(number >= std::numeric_limits<float>::denorm_min() && number <= std::numeric_limits<float>::max(),
            "the scale {} is not a positive float", number);
    given.scale.push_back(static_cast<float>(number));
  }
}

void set_multipliers(GivenEncoding& given, const Json& value) {
  for (const double number : numbers_of(value)) given.multiplier.push_back(whole(number, 1, 255));
}

int bits_of(const Json& value) {
  const auto bits = static_cast<int>(whole(number_of(value), 1, 64));
  require(bits == 4 || bits == 8 || bits == 16 || bits == 32, "HTP has no {}-bit integers", bits);
  return bits;
}

// Before 2.0.0, offsets count on the unsigned grid, and have the other sign.
void set_offsets(GivenEncoding& given, const std::vector<double>& offsets, bool is_parameter) {
  const int64_t middle = int64_t{1} << (given.bits - 1);
  const auto is_middle = [&](double offset) { return offset == static_cast<double>(-middle); };
  given.is_signed = is_parameter && std::all_of(offsets.begin(), offsets.end(), is_middle);
  if (given.is_signed) return;
  require(given.bits < 32, "a 32-bit encoding must be a symmetric parameter");
  for (const double offset : offsets)
    given.zero_point.push_back(static_cast<int32_t>(-whole(offset, 1 - 2 * middle, 0)));
}

bool is_float_entry(const Json& entry, const char* width) {
  if (!entry.contains("dtype")) return false;
  const std::string& dtype = text_of(entry["dtype"]);
  if (dtype == "int" || dtype == "INT") return false;
  require(dtype == "float" || dtype == "FLOAT", "the dtype {} is unknown", quote(dtype));
  require(number_of(field(entry, width)) >= 16, "HTP has no float of {} bits", number_of(entry[width]));
  return true;
}

// AIMET can put the grid half a step off zero.
void refuse_shift(const Json& entry) {
  if (!entry.contains("zero_point_shift") || entry["zero_point_shift"].is_null()) return;
  for (const double shift : numbers_of(entry["zero_point_shift"])) {
    require(shift == 0, "its zero_point_shift is {}, and HTP's zero points are whole numbers", shift);
  }
}

void read_0_6(GivenEncoding& given, const Json& channels, bool is_parameter) {
  require(channels.is_array() && !channels.empty(), "it is not a list of channels");
  if (is_float_entry(channels[0], "bitwidth")) return;
  given.bits = bits_of(field(channels[0], "bitwidth"));
  std::vector<double> offsets;
  for (const Json& channel : channels) {
    require(bits_of(field(channel, "bitwidth")) == given.bits, "its channels differ in width");
    refuse_shift(channel);
    add_scales(given, field(channel, "scale"));
    offsets.push_back(number_of(field(channel, "offset")));
  }
  set_offsets(given, offsets, is_parameter);
}

void read_1_0(GivenEncoding& given, const Json& entry, bool is_parameter) {
  if (is_float_entry(entry, "bw")) return;
  const std::string& type = text_of(field(entry, "enc_type"));
  const bool has_blocks = type == "PER_BLOCK" || type == "LPBQ";
  require(has_blocks || type == "PER_TENSOR" || type == "PER_CHANNEL", "the enc_type {} is unknown", quote(type));
  given.bits = bits_of(field(entry, "bw"));
  add_scales(given, field(entry, "scale"));
  set_offsets(given, numbers_of(field(entry, "offset")), is_parameter);
  if (has_blocks) given.block_size = whole(number_of(field(entry, "block_size")), 1, kMaxElements);
  if (type != "LPBQ") return;
  require(given.is_signed, "LPBQ must be symmetric");
  given.bits = bits_of(field(entry, "compressed_bw"));
  set_multipliers(given, field(entry, "per_block_int_scale"));
}

void read_2(GivenEncoding& given, const Json& entry) {
  static const std::map<std::string, std::pair<int, bool>> kTypes = {{"int4", {4, true}},
                                                                     {"uint4", {4, false}},
                                                                     {"int8", {8, true}},
                                                                     {"uint8", {8, false}},
                                                                     {"int16", {16, true}},
                                                                     {"uint16", {16, false}},
                                                                     {"int32", {32, true}},
                                                                     {"float16", {kFloatBits, false}},
                                                                     {"float32", {kFloatBits, false}}};
  const std::string& dtype = text_of(field(entry, "output_dtype"));
  require(kTypes.contains(dtype), "HTP has no {}", quote(dtype));
  std::tie(given.bits, given.is_signed) = kTypes.at(dtype);
  if (given.bits == kFloatBits) return;
  const auto has = [&](const char* name) { return entry.contains(name) && !entry[name].is_null(); };
  if (has("per_block_int_scale")) {
    set_multipliers(given, entry["per_block_int_scale"]);
    add_scales(given, field(entry, "per_channel_float_scale"));
  } else if (const Json& scale = field(entry, "y_scale"); scale.is_object()) {
    require(!scale.contains("x_zero_point") || scale["x_zero_point"].is_null(),
            "block multipliers cannot have a zero point");
    set_multipliers(given, field(scale, "x"));
    add_scales(given, field(scale, "x_scale"));
  } else {
    add_scales(given, scale);
  }
  for (const double zero : has("y_zero_point") ? numbers_of(entry["y_zero_point"]) : std::vector<double>()) {
    given.zero_point.push_back(static_cast<int32_t>(whole(zero, -32768, 65535)));
  }
  if (has("block_size")) given.block_size = whole(number_of(entry["block_size"]), 0, kMaxElements);
  // QuantizeLinear's default.
  given.axis = has("axis") ? whole(number_of(entry["axis"]), -kMaxRank, kMaxRank) : 1;
}

std::vector<GivenEncoding> read_all(const Json& root) {
  require(root.is_object(), "it is not an encodings file");
  const std::string version = root.contains("version") ? text_of(root["version"]) : "0.4.0";
  const bool is_current = version.starts_with("2.0.") || version.starts_with("2.1.");
  require(is_current || version.starts_with("0.") || version.starts_with("1.0."),
          "version {} is unknown; 0.6.1, 1.0.0, 2.0.0 and 2.1.0 are read", quote(version));
  std::vector<GivenEncoding> result;
  for (const char* key :
       is_current ? std::vector{"encodings"} : std::vector{"activation_encodings", "param_encodings"}) {
    const Json& entries = field(root, key);
    const bool is_parameter = key == std::string_view("param_encodings");
    require(entries.is_structured(), "\"{}\" is a {}", key, entries.type_name());
    for (const auto& item : entries.items()) {
      GivenEncoding& given = result.emplace_back();
      given.name = entries.is_object() ? item.key() : text_of(field(item.value(), "name"));
      try {
        refuse_shift(item.value());
        if (is_current) {
          read_2(given, item.value());
        } else {
          (version.starts_with("0.") ? read_0_6 : read_1_0)(given, item.value(), is_parameter);
        }
      } catch (const Error& error) {
        fail("{}: {}", quote(given.name), error.what());
      }
    }
  }
  if (root.contains("float_tensors")) {
    for (const Json& name : root["float_tensors"]) result.push_back({text_of(name)});
  }
  return result;
}

// The parser skips // and /* comments. No line of JSON starts with #, so those can go too.
std::string without_hash_comments(std::string text) {
  for (size_t at = 0; at < text.size();) {
    at = std::min(text.find_first_not_of(" \t\r\n", at), text.size());
    const size_t end = std::min(text.find_first_of("\r\n", at), text.size());
    if (text[at] == '#') text.replace(at, end - at, end - at, ' ');
    at = end;
  }
  return text;
}

void refuse_other_files(const Buffer& bytes, const std::string& path) {
  const KnownFile* known = identify_file(bytes.bytes());
  if (known == nullptr) return;
  require(known->kind != FileKind::kStandIn, "{}: {}", quote(path), known->explanation());
  fail("{} is a model or data, and AIMET's JSON is needed here", quote(path));
}

void require_known(const std::vector<GivenEncoding>& encodings, const std::vector<std::string>& tensors) {
  const std::set<std::string> known(tensors.begin(), tensors.end());
  std::vector<std::string> unknown;
  for (const GivenEncoding& given : encodings) {
    if (!known.contains(given.name)) unknown.push_back(given.name);
  }
  if (unknown.empty()) return;
  fail("it names {} that the model does not have: {}{}", count_of(std::ssize(unknown), "tensor"), quote_list(unknown),
       did_you_mean(unknown[0], tensors));
}

}  // namespace

std::vector<GivenEncoding> read_encodings(const std::string& path, const std::vector<std::string>& tensors) {
  const Buffer bytes = map_file(path);
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  try {
    std::vector<GivenEncoding> encodings =
        read_all(Json::parse(without_hash_comments(decode_text(text)), nullptr, true, true));
    require_known(encodings, tensors);
    return encodings;
  } catch (const Json::exception& error) {
    refuse_other_files(bytes, path);
    const std::string_view message = error.what();
    fail("{} is not JSON:{}", quote(path), printable(message.substr(message.find(']') + 1, 200)));
  } catch (const Error& error) {
    fail("{}: {}", quote(path), error.what());
  }
}

}  // namespace npuc::calibrate
