#include "serializer/context/container.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include <xxhash.h>

#include "core/support/checked.h"
#include "core/support/file_kind.h"
#include "core/support/spelling.h"
#include "serializer/context/serializer.h"

namespace npuc::serializer {
namespace {

static_assert(std::endian::native == std::endian::little, "constants are mapped as they are stored: little-endian");

// As in PNG, a transfer that drops the high bit or converts line ends cannot leave this whole.
constexpr std::array<char, 8> kMagic = {'\x89', 'N', 'P', 'U', 'C', '\r', '\n', '\x1a'};

// `magic`, `version` and `checksum` keep their places and meaning in every version. That is how a newer file is told
// from one whose version number is damaged.
struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t reserved;
  uint64_t description_size;
  uint64_t constants_offset;
  uint64_t constants_size;
  uint64_t description_checksum;  // With the padding after it.
  uint64_t constants_checksum;
  uint64_t checksum;  // Of the fields above.
};
static_assert(sizeof(Header) == kAlignment);

uint64_t checksum_of(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t checksum_of(const Header& header) { return XXH3_64bits(&header, offsetof(Header, checksum)); }

void write_padded(std::span<const std::byte> bytes, const Sink& sink) {
  static constexpr std::array<std::byte, kAlignment> kZeros{};
  sink(bytes);
  sink(std::span(kZeros).first(round_up(std::ssize(bytes), kAlignment) - bytes.size()));
}

void write_constants(std::span<const Buffer> constants, const Sink& sink) {
  for (const Buffer& constant : constants) write_padded(constant.bytes(), sink);
}

struct Measure {
  uint64_t size = 0;
  uint64_t checksum = 0;
};

// Of what `write` would write.
Measure measure(const std::function<void(const Sink&)>& write) {
  const std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t*)> state(XXH3_createState(), &XXH3_freeState);
  require(state != nullptr, "out of memory");
  XXH3_64bits_reset(state.get());
  Measure result;
  write([&](std::span<const std::byte> bytes) {
    XXH3_64bits_update(state.get(), bytes.data(), bytes.size());
    result.size += bytes.size();
  });
  result.checksum = XXH3_64bits_digest(state.get());
  return result;
}

[[noreturn]] void refuse_other_file(const Buffer& file) {
  const KnownFile* known = identify_file(file.bytes());
  require(known != nullptr, "it is not an npuc context; {} makes one from an ONNX model", spelled::command("compile"));
  require(known->kind != FileKind::kContext,
          "it is damaged: its first bytes have changed, as when copied in text mode");
  fail("it is not an npuc context: {}", known->explanation());
}

Header read_header(const Buffer& file) {
  require(file.size() > 0, "it is empty");
  Header header{};
  std::memcpy(&header, file.data(), std::min(file.size(), sizeof(Header)));
  const bool has_magic = std::memcmp(file.data(), kMagic.data(), std::min(file.size(), kMagic.size())) == 0;
  if (!has_magic) {
    header.magic = kMagic;
    if (header.checksum != checksum_of(header)) refuse_other_file(file);
  }
  require(file.size() >= sizeof(Header), "it is truncated: it ends inside its header, after {} bytes", file.size());
  require(has_magic && header.checksum == checksum_of(header), "it is damaged: its header fails its checksum");
  require(header.version <= kFormatVersion,
          "it comes from a newer npuc: its format version is {}, and this one reads up to {}; upgrade npuc, or compile "
          "the model again",
          header.version, kFormatVersion);
  return header;
}

void check_sections(const Header& header, uint64_t file_size) {
  constexpr uint64_t kLargest = uint64_t{1} << 62;
  require(header.version > 0 && header.reserved == 0 && header.constants_offset % kAlignment == 0 &&
              header.constants_offset >= sizeof(Header) && header.constants_offset < kLargest &&
              header.constants_size < kLargest && header.description_size <= header.constants_offset - sizeof(Header),
          "it is not valid: the fields of its header disagree");
  const uint64_t size = header.constants_offset + header.constants_size;
  require(file_size >= size, "it is truncated: it has {} of its {} bytes", file_size, size);
  require(file_size == size, "it is damaged: {} bytes follow its end", file_size - size);
}

}  // namespace

void write_container(uint32_t version, std::span<const std::byte> description, std::span<const Buffer> constants,
                     const Sink& sink) {
  const Measure first = measure([&](const Sink& into) { write_padded(description, into); });
  const Measure second = measure([&](const Sink& into) { write_constants(constants, into); });
  Header header{.magic = kMagic,
                .version = version,
                .description_size = description.size(),
                .constants_offset = sizeof(Header) + first.size,
                .constants_size = second.size,
                .description_checksum = first.checksum,
                .constants_checksum = second.checksum};
  header.checksum = checksum_of(header);
  sink(std::as_bytes(std::span(&header, 1)));
  write_padded(description, sink);
  write_constants(constants, sink);
}

Container open_container(Buffer file) {
  const Header header = read_header(file);
  check_sections(header, file.size());
  if (reinterpret_cast<uintptr_t>(file.data()) % alignof(uint64_t) != 0) file = Buffer::copy_of(file.bytes());

  const Buffer description = file.slice(sizeof(Header), header.constants_offset - sizeof(Header));
  const Buffer constants = file.slice(header.constants_offset, header.constants_size);
  require(checksum_of(description.bytes()) == header.description_checksum,
          "it is damaged: its graphs fail their checksum");
  require(checksum_of(constants.bytes()) == header.constants_checksum,
          "it is damaged: its constants fail their checksum");
  return {header.version, description.slice(0, header.description_size), constants};
}

}  // namespace npuc::serializer

uint32_t npuc::format_version_of(const Buffer& file) { return serializer::read_header(file).version; }
