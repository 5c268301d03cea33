#include <algorithm>
#include <climits>
#include <filesystem>

#include "core/support/text.h"
#include "serializer/arrays/file_sets.h"
#include "serializer/arrays/stored_array.h"
#include "serializer/arrays/text_lines.h"

// A line is a sample: a path, several in the order of the inputs, or name:=path items. Lines that start with # or %
// name outputs for Qualcomm's tools, or are comments.
namespace npuc::arrays {
namespace {

namespace fs = std::filesystem;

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
    require(index_of_port(inputs, name) < inputs.size(), "the model has no input {}; its inputs are {}{}", quote(name),
            quote_list(names_of(inputs)), did_you_mean(name, names_of(inputs)));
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
  const fs::path folder = fs::path(path).parent_path();
  std::vector<FileSet> sets;
  for (const TextLine& line : read_text_lines(path, "an .npz, .npy, .pb or .raw file, nor an input list")) {
    if (line.text[0] == '%') continue;
    const auto is_long = [](const std::string& word) { return word.size() > PATH_MAX; };
    const std::vector<std::string> words = words_of(line.text);
    const bool is_table =
        std::ranges::any_of(words, is_long) || (words.size() > 64 && words.size() > 4 * inputs.size());
    require(!is_table,
            "{} is too long to name a sample's files; if it holds the values themselves, as a CSV file does, "
            "save them with numpy.save",
            line.where);
    sets.push_back({at_place(line.where, [&] { return files_of(line.text, inputs, folder); }), line.where});
  }
  require(!sets.empty(), "{} lists no samples{}", quote(path),
          fs::is_fifo(path) ? "; a pipe can be read only once" : "");
  return sets;
}

}  // namespace npuc::arrays
