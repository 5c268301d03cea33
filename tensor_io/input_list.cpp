#include <algorithm>
#include <filesystem>

#include "support/mapped_file.h"
#include "support/text.h"
#include "tensor_io/file_sets.h"
#include "tensor_io/stored_array.h"

// A line is a sample: a path, several in the order of the inputs, or name:=path items. Lines that start with # or %
// name outputs for Qualcomm's tools, or are comments.
namespace npuc::tensor_io {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kBlank = " \t\f\v";

void append_utf8(uint32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = 1 + (code >= 0x800 ? 1 : 0) + (code >= 0x10000 ? 1 : 0);
  text += static_cast<char>((0xFF80U >> trailing) | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80U | ((code >> (6 * i)) & 0x3FU));
}

// Windows PowerShell writes UTF-16 when output is redirected.
std::string as_utf8(std::string_view bytes) {
  const bool big_endian = bytes.starts_with("\xFE\xFF");
  if (!big_endian && !bytes.starts_with("\xFF\xFE")) return std::string(bytes);
  const auto unit = [&](size_t at) -> uint32_t {
    const uint32_t first = static_cast<unsigned char>(bytes[at]);
    const uint32_t second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8U | second : second << 8U | first;
  };
  std::string text;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if (code >= 0xD800 && code < 0xDC00 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code - 0xD800) << 10U | (unit(at) & 0x3FFU));
    }
    append_utf8(code, text);
  }
  return text;
}

std::string trimmed(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  text.remove_prefix(std::min(text.find_first_not_of(kBlank), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(kBlank) + 1));
}

// Split at blanks, but not inside double quotes, up to a word that starts a comment.
std::vector<std::string> words_of(const std::string& line) {
  std::vector<std::string> words(1);
  bool quoted = false;
  for (const char letter : line) {
    if (letter == '#' && !quoted && words.back().empty()) break;
    if (letter == '"') {
      quoted = !quoted;
    } else if (quoted || kBlank.find(letter) == std::string_view::npos) {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

// From the working directory, or else from the list's own folder. Empty if it is in neither.
std::string located(const std::string& path, const fs::path& list_folder) {
  std::string with_slashes = path;
  std::replace(with_slashes.begin(), with_slashes.end(), '\\', '/');
  for (const fs::path& candidate :
       {fs::path(path), list_folder / path, fs::path(with_slashes), list_folder / with_slashes}) {
    std::error_code error;
    if (fs::is_regular_file(candidate, error)) return candidate;
  }
  return {};
}

// A word with no := continues the path before it, which has a blank in it.
std::vector<DataFile> named_items(const std::vector<std::string>& words, const std::vector<NamedType>& inputs) {
  std::vector<DataFile> items;
  for (const std::string& word : words) {
    const size_t mark = word.find(":=");
    if (mark == std::string::npos) {
      require(!items.empty(), "{} has no input name, where others on the line have; write name:=path", quote(word));
      items.back().path += (items.back().path.empty() ? "" : " ") + word;
      continue;
    }
    const std::string name = word.substr(0, mark);
    require(index_of_port(inputs, name) < inputs.size(), "the model has no input {}; its inputs are {}", quote(name),
            quote_list(names_of(inputs)));
    items.push_back({word.substr(mark + 2), name});
  }
  return items;
}

std::vector<DataFile> bare_items(const std::vector<std::string>& words, const std::vector<NamedType>& inputs,
                                 const fs::path& folder) {
  if (words.size() == 1 || !located(join(words, " "), folder).empty()) return {{join(words, " "), ""}};
  const std::vector<std::string> names = words.size() == inputs.size() ? names_of(inputs) : required_names(inputs);
  require(words.size() == names.size(), "{} is no file, nor one path for each of the model's inputs ({})",
          quote(join(words, " ")), quote_list(names));
  std::vector<DataFile> items;
  for (size_t i = 0; i < words.size(); ++i) items.push_back({words[i], names[i]});
  return items;
}

std::vector<DataFile> files_of(const std::string& line, const std::vector<NamedType>& inputs, const fs::path& folder) {
  if (std::string whole = located(line, folder); !whole.empty()) return {{std::move(whole), ""}};
  const std::vector<std::string> words = words_of(line);
  std::vector<DataFile> items =
      line.find(":=") != std::string::npos ? named_items(words, inputs) : bare_items(words, inputs, folder);
  require(!items.empty(), "it names no file");
  for (DataFile& item : items) {
    const std::string path = located(item.path, folder);
    require(!path.empty(), "there is no file {}{}", quote(item.path),
            fs::path(item.path).is_absolute() ? "" : ", from the working directory or from the list's folder");
    item.path = path;
  }
  return items;
}

}  // namespace

std::vector<FileSet> read_input_list(const std::string& path, const std::vector<NamedType>& inputs) {
  const std::string text = as_utf8(as_text(map_file(path)));
  require(text.find('\0') == std::string::npos, "{} is not an .npz, .npy, .pb or .raw file, nor an input list",
          quote(path));
  std::vector<FileSet> sets;
  int64_t number = 0;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n\x1A", begin), text.size());
    const std::string line = trimmed(std::string_view(text).substr(begin, end - begin));
    begin = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
    const std::string where = fmt::format("{}, line {}", quote(path), ++number);
    if (line.empty() || line[0] == '#' || line[0] == '%') continue;
    sets.push_back({at_place(where, [&] { return files_of(line, inputs, fs::path(path).parent_path()); }), where});
  }
  require(!sets.empty(), "{} lists no samples", quote(path));
  return sets;
}

}  // namespace npuc::tensor_io
