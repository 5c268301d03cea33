#pragma once

#include <vector>

#include "api/runtime/internal.h"
#include "npuc/compiled_model.h"
#include "npuc/data.h"
#include "serializer/arrays/sample_reader.h"

// Between the public types for data and the reader's.
namespace npuc {

// With the state that the model has stored, and these links besides.
std::vector<Interface> interfaces_of(const CompiledModel& model, const std::vector<StateLink>& links = {});

// One pass over the data.
SampleReader open_samples(const Data& data, std::vector<Interface> interfaces);

Arrays to_arrays(const std::vector<NamedType>& ports, const std::vector<Tensor>& tensors);

}  // namespace npuc
