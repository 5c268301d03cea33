#include "serializer/arrays/zip_writer.h"

#include <algorithm>

#include "core/support/error.h"
#include "core/support/text.h"

// The records are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
namespace npuc::arrays {
namespace {

constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kInExtraField = 0xFFFFFFFF;

std::string little_endian(uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

std::string u16(uint64_t value) { return little_endian(value, 2); }
std::string u32(uint64_t value) { return little_endian(value, 4); }
std::string u64(uint64_t value) { return little_endian(value, 8); }

// Python reads a name without the mark as code page 437, and refuses one that has the mark and is not UTF-8.
bool needs_utf8_mark(std::string name) {
  // Masks control codes, which are valid UTF-8 but which printable() escapes.
  for (size_t i = 0; i < name.size(); ++i) {
    const auto byte = static_cast<unsigned char>(name[i]);
    if (byte < 0x20 || byte == 0x7f) name[i] = ' ';
    if (i > 0 && name[i - 1] == '\xc2' && byte >= 0x80 && byte < 0xa0) name[i] = '\xa0';
  }
  return printable(name) == name && std::ranges::any_of(name, [](unsigned char byte) { return byte >= 0x80; });
}

}  // namespace

void ZipWriter::begin_member(const std::string& name, uint64_t size, uint32_t crc32) {
  constexpr uint64_t kNameIsUtf8 = 0x800;
  constexpr uint64_t kFirstOf1980 = 0x21;
  require(name.size() <= 0xFFFF && name.find('\0') == std::string::npos, "an .npz cannot hold the name {}",
          quote(name.substr(0, 80)));
  const std::string shared = u16(kZip64Version) + u16(needs_utf8_mark(name) ? kNameIsUtf8 : 0) + u16(0) + u16(0) +
                             u16(kFirstOf1980) + u32(crc32) + u32(kInExtraField) + u32(kInExtraField) +
                             u16(name.size());
  const std::string sizes = u64(size) + u64(size);
  const std::string header = "PK\3\4" + shared + u16(20) + name + u16(1) + u16(16) + sizes;
  directory_ += "PK\1\2" + u16(kZip64Version) + shared + u16(28) + u16(0) + u16(0) + u16(0) + u32(0) +
                u32(kInExtraField) + name + u16(1) + u16(24) + sizes + u64(offset_);
  file_.write(header);
  offset_ += header.size() + size;
  ++members_;
}

void ZipWriter::finish() {
  const std::string end64 = "PK\6\6" + u64(44) + u16(kZip64Version) + u16(kZip64Version) + u32(0) + u32(0) +
                            u64(members_) + u64(members_) + u64(directory_.size()) + u64(offset_);
  const std::string locator = "PK\6\7" + u32(0) + u64(offset_ + directory_.size()) + u32(1);
  const std::string members = u16(std::min<uint64_t>(members_, 0xFFFF));
  const std::string end = "PK\5\6" + u32(0) + members + members +
                          u32(std::min<uint64_t>(directory_.size(), kInExtraField)) +
                          u32(std::min(offset_, kInExtraField)) + u16(0);
  file_.write(directory_ + end64 + locator + end);
}

}  // namespace npuc::arrays
