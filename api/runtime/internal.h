#pragma once

#include <functional>
#include <memory>

#include "core/ir/program.h"
#include "npuc/compiled_model.h"
#include "npuc/session_options.h"
#include "runtime/executors/executor.h"

// Between the public types and the IR's. None of these copies a tensor's bytes.
namespace npuc {

// Saving it may replace none of the files that it was made from.
CompiledModel make_compiled_model(Program program, std::vector<std::string> made_from = {});

using OpenExecutor = std::function<std::unique_ptr<const Executor>(const SessionOptions&)>;

// A file that another executor than the interpreter runs. The program has only its ports.
CompiledModel make_foreign_model(Program ports, OpenExecutor open, std::vector<std::string> loaded_from);

// Empty unless it is such a model.
const OpenExecutor& foreign_executor_of(const CompiledModel& model);

// Refuses such a model, for which `purpose` cannot be done.
void require_context(const CompiledModel& model, std::string_view purpose);

std::vector<StatePair> to_pairs(const std::vector<StateLink>& links);

// Lives as long as the model or a copy of it.
const Program& program_of(const CompiledModel& model);

// The files that it was made from, or loaded from.
std::vector<std::string> files_of(const CompiledModel& model);

ElementType to_element_type(DataType dtype);
DataType to_data_type(ElementType type);

// The stored elements; an encoding is dropped.
Array to_array(const Tensor& tensor);
Tensor to_tensor(const Array& array);

// The index of the graph that takes these inputs. Otherwise it says what is wrong with them.
size_t choose_graph(const CompiledModel& model, const Arrays& inputs);

// The source model's tensor that this one holds: dequantized, and in the source's layout.
Tensor as_in_source(const Tensor& tensor, const Origin& origin);

}  // namespace npuc
