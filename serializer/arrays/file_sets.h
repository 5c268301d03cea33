#pragma once

#include <string>
#include <vector>

#include "serializer/arrays/interface.h"

// Resolves the paths that the user gave into the files of each sample. Nothing here reads an array.
namespace npuc::arrays {

struct DataFile {
  std::string path;
  std::string input;  // Empty if the file's own array names decide.
};

// Files that between them hold every input of one or more samples.
struct FileSet {
  std::vector<DataFile> files;
  std::string where;  // For messages.
};

struct FileSets {
  std::vector<FileSet> sets;
  std::vector<std::string> lists;  // The input lists that were read.
};

// Each path is a file, a folder or an input list; or each is NAME=PATH. docs/data.md has the rules.
FileSets find_file_sets(const std::vector<std::string>& paths, const std::vector<NamedType>& inputs);

// Qualcomm's input_list.txt.
std::vector<FileSet> read_input_list(const std::string& path, const std::vector<NamedType>& inputs);

// The inputs that the data must have: all but state.
std::vector<std::string> required_names(const std::vector<NamedType>& inputs);

}  // namespace npuc::arrays
