#include "serializer/arrays/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/support/checked.h"
#include "core/support/text.h"

namespace npuc::arrays {
namespace {

// In the order of DataType.
constexpr auto kTypeCodes =
    std::to_array<std::string_view>({"f4", "f2", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "b1"});

std::string_view skipping(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The header is a Python dict. This gives the text from a key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t found = header.find(key);
  require(found != std::string_view::npos, "its header is damaged: it has no {}", key);
  return skipping(header.substr(found + key.size()), "'\": ");
}

void parse_type(std::string_view text, NpyHeader& header) {
  require(!text.starts_with('['), "it holds records; save each field as an array of its own");
  header.big_endian = text.starts_with('>');
  const std::string_view code = skipping(text.substr(0, text.find_first_of("'\"")), "<>|=");
  require(!code.starts_with('O'),
          "it holds pickled Python objects, which are never loaded; save plain arrays, with numpy.savez for several");
  const auto* found = std::find(kTypeCodes.begin(), kTypeCodes.end(), code);
  require(found != kTypeCodes.end(), "its elements have the type {}, and only real numbers and bools can be read",
          quote(code));
  header.type.dtype = static_cast<DataType>(found - kTypeCodes.begin());
}

Shape parse_shape(std::string_view text) {
  require(text.starts_with('('), "its header is damaged: the shape is no tuple");
  Shape shape;
  for (text = skipping(text.substr(1), " "); !text.starts_with(')');) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), shape.emplace_back());
    require(error == std::errc(), "its header is damaged: a dimension is no number");
    text = skipping(text.substr(end - text.data()), "L, ");  // Python 2 wrote 3L.
  }
  check_shape(shape);
  return shape;
}

}  // namespace

NpyHeader read_npy_header(ByteSource& source) {
  constexpr int64_t kLongestHeader = 1 << 20;
  require(source.remaining() >= 10 && as_text(source.read(kNpyMagic.size())) == kNpyMagic, "it is not a NumPy array");
  const auto version = static_cast<int>(source.read(2).data()[0]);
  require(version >= 1 && version <= 3, "it is in version {} of NumPy's format, and 1 to 3 can be read", version);
  const Buffer length_bytes = source.read(version == 1 ? 2 : 4);
  int64_t length = 0;
  for (size_t i = 0; i < length_bytes.size(); ++i) length |= static_cast<int64_t>(length_bytes.data()[i]) << (8 * i);
  require(length <= kLongestHeader, "its header is damaged: it claims {} bytes", length);

  const Buffer text = source.read(length);
  NpyHeader header;
  parse_type(value_of(as_text(text), "descr"), header);
  header.fortran_order = value_of(as_text(text), "fortran_order").starts_with("True");
  header.type.shape = parse_shape(value_of(as_text(text), "shape"));
  const int64_t extra = source.remaining() - header.type.bytes();
  require(extra >= 0, "it is cut short: {} needs {} more bytes", to_string(header.type), -extra);
  require(extra == 0, "{} bytes follow its {}; was more than one array saved to it?", extra, to_string(header.type));
  return header;
}

std::string npy_header(const TensorType& type) {
  constexpr int64_t kPrefix = 10;  // The magic, the version and the length.
  std::string dict = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                 size_of(type.dtype) == 1 ? '|' : '<', kTypeCodes[static_cast<size_t>(type.dtype)],
                                 join(type.shape), type.rank() == 1 ? "," : "");
  dict.resize(round_up(kPrefix + std::ssize(dict) + 1, 64) - kPrefix, ' ');
  dict.back() = '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dict.size() & 0xFFU),
                                          static_cast<char>(dict.size() >> 8U)};
  return std::string(kNpyMagic) + version_and_length + dict;
}

}  // namespace npuc::arrays
