#include "serializer/arrays/file_sets.h"

#include <algorithm>
#include <cctype>
#include <cstring>
#include <filesystem>

#include "core/support/text.h"
#include "serializer/arrays/stored_array.h"

namespace npuc::arrays {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestFolder = 4;

bool is_folder(const std::string& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

struct Listing {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

Listing list_folder(const std::string& folder) {
  std::vector<std::string> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with('.') && name != "__MACOSX") entries.push_back(entry->path());
  }
  require(!error, "cannot read {}: {}", quote(folder), error.message());
  std::ranges::sort(entries,
                    [](const std::string& a, const std::string& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  Listing listing;
  for (const std::string& path : entries) {
    if (is_folder(path)) {
      listing.folders.push_back(path);
    } else if (has_array_extension(path)) {
      listing.files.push_back(path);
    }
  }
  return listing;
}

// A file or a folder of files for each input, taken side by side.
std::vector<FileSet> side_by_side(const std::vector<DataFile>& named, const std::vector<NamedType>& inputs) {
  std::vector<FileSet> sets;
  std::vector<DataFile> first_state;
  const DataFile* counted = nullptr;
  for (const DataFile& item : named) {
    const std::vector<std::string> files = is_folder(item.path) ? list_folder(item.path).files : std::vector{item.path};
    require(!files.empty(), "{} holds no .npz, .npy, .pb or .raw file", quote(item.path));
    if (inputs[index_of_port(inputs, item.input)].is_state && named.size() > first_state.size() + 1) {
      first_state.push_back({files[0], item.input});
      continue;
    }
    if (counted == nullptr) {
      counted = &item;
      for (const std::string& file : files) sets.push_back({{}, quote(file)});
    }
    require(files.size() == sets.size(), "{} has {}, and {} has {}", quote(counted->path),
            count_of(std::ssize(sets), "file"), quote(item.path), files.size());
    for (size_t i = 0; i < files.size(); ++i) sets[i].files.push_back({files[i], item.input});
  }
  sets[0].files.insert(sets[0].files.end(), first_state.begin(), first_state.end());
  return sets;
}

// The entries that are named after inputs: x.npy, the folder x, or input_0.pb as in ONNX's test data.
std::vector<DataFile> named_after_inputs(const Listing& listing, const std::vector<NamedType>& inputs) {
  std::vector<DataFile> by_name;
  std::vector<DataFile> by_position;
  for (const std::string& file : listing.files) {
    const std::string stem = fs::path(file).stem();
    if (index_of_port(inputs, stem) < inputs.size() && !file.ends_with(".npz")) by_name.push_back({file, stem});
    if (!file.ends_with(".pb") || !stem.starts_with("input_")) continue;
    const bool is_next = stem == fmt::format("input_{}", by_position.size()) && by_position.size() < inputs.size();
    by_position.push_back({file, is_next ? inputs[by_position.size()].name : ""});
  }
  for (const std::string& folder : listing.folders) {
    const std::string name = fs::path(folder).filename();
    if (index_of_port(inputs, name) < inputs.size()) by_name.push_back({folder, name});
  }
  // If there are more numbered files than inputs, they are samples and not inputs.
  const auto is_placed = [](const DataFile& file) { return !file.input.empty(); };
  if (!by_position.empty() && std::all_of(by_position.begin(), by_position.end(), is_placed)) return by_position;
  return by_name;
}

void append(std::vector<FileSet> sets, FileSets& found) {
  std::move(sets.begin(), sets.end(), std::back_inserter(found.sets));
}

void add_list(const std::string& path, const std::vector<NamedType>& inputs, FileSets& found) {
  found.lists.push_back(path);
  append(read_input_list(path, inputs), found);
}

void add_folder(const std::string& folder, const std::vector<NamedType>& inputs, int depth, FileSets& found) {
  std::error_code error;
  if (const fs::path list = fs::path(folder) / "input_list.txt"; fs::exists(list, error)) {
    add_list(list, inputs, found);
    return;
  }
  const Listing listing = list_folder(folder);
  if (const std::vector<DataFile> named = named_after_inputs(listing, inputs); !named.empty()) {
    for (const std::string& file : listing.files) {
      // Refuses input.npy beside input2.npy: the first could be one sample of several, or the only file that is meant.
      const auto is_sibling = [&](const DataFile& other) {
        return inputs.size() == 1 && file != other.path && fs::path(file).stem().string().starts_with(other.input);
      };
      require(file.ends_with(".pb") || std::none_of(named.begin(), named.end(), is_sibling),
              "{} is named after the input, so it is not clear whether {} is a sample too; name the files one by one, "
              "and not their folder",
              quote(named[0].path), quote(file));
    }
    append(side_by_side(named, inputs), found);
    return;
  }
  for (const std::string& file : listing.files) {
    const bool is_expected_output = file.ends_with(".pb") && fs::path(file).stem().string().starts_with("output_");
    if (!is_expected_output) found.sets.push_back({{{file, ""}}, quote(file)});
  }
  for (const std::string& inner : listing.folders) {
    require(depth < kDeepestFolder, "{} is more than {} folders deep", quote(inner), kDeepestFolder);
    add_folder(inner, inputs, depth + 1, found);
  }
}

// Parses NAME=PATH. Any other text is a path, with no input name.
DataFile parse_named(const std::string& text, const std::vector<NamedType>& inputs) {
  std::error_code error;
  if (fs::exists(text, error)) return {text, ""};
  for (const NamedType& input : inputs) {
    for (const std::string& prefix : {input.name + "=", input.name + ":="}) {
      if (text.starts_with(prefix)) return {text.substr(prefix.size()), input.name};
    }
  }
  const size_t equals = text.find('=');
  require(equals == std::string::npos || !fs::exists(text.substr(equals + 1), error),
          "the model has no input {}; its inputs are {}{}", quote(text.substr(0, equals)), quote_list(names_of(inputs)),
          did_you_mean(text.substr(0, equals), names_of(inputs)));
  return {text, ""};
}

}  // namespace

std::vector<std::string> required_names(const std::vector<NamedType>& inputs) {
  std::vector<NamedType> required = inputs;
  std::erase_if(required, [](const NamedType& input) { return input.is_state; });
  return names_of(required);
}

FileSets find_file_sets(const std::vector<std::string>& paths, const std::vector<NamedType>& inputs) {
  std::vector<DataFile> named;
  FileSets found;
  for (const std::string& text : paths) {
    const DataFile item = parse_named(text, inputs);
    if (!item.input.empty()) {
      named.push_back(item);
    } else if (is_folder(text)) {
      const size_t before = found.sets.size();
      add_folder(text, inputs, 0, found);
      require(found.sets.size() > before, "{} holds no .npz, .npy, .pb or .raw file", quote(text));
    } else if (std::error_code error;
               has_array_extension(text) || (fs::is_regular_file(text, error) && is_numpy_file(text))) {
      found.sets.push_back({{item}, quote(text)});
    } else {
      add_list(text, inputs, found);
    }
  }
  if (named.empty()) return found;
  if (named.size() < paths.size()) fail_usage("give every path of the data as NAME=PATH, or none");
  return {side_by_side(named, inputs), {}};
}

}  // namespace npuc::arrays
