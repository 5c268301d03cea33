#include "api/python/native/values.h"

#include <algorithm>
#include <memory>

#include "core/support/error.h"
#include "core/support/text.h"

namespace npuc::python {
namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

class BufferView {
 public:
  BufferView(nb::handle object, int flags) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags | PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
  }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(&view_); }

  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(view_.buf), static_cast<size_t>(view_.len)}; }
  std::vector<int64_t> shape() const { return {view_.shape, view_.shape + view_.ndim}; }

 private:
  Py_buffer view_{};
};

ElementType element_type(const std::string& name, nb::handle array) {
  const std::string dtype = to_string(array.attr("dtype").attr("name"));
  for (int index = 0; index <= static_cast<int>(ElementType::kBool); ++index) {
    if (npuc::to_string(static_cast<ElementType>(index)) == dtype) return static_cast<ElementType>(index);
  }
  fail("{} has the type {}, which no model takes", quote(name), dtype);
}

}  // namespace

nb::str to_python(const std::string& text) {
  return nb::borrow<nb::str>(checked(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogateescape")));
}

std::string to_string(nb::handle text) {
  if (!nb::isinstance<nb::str>(text)) fail_usage("a name must be a string, not {}", nb::repr(text).c_str());
  const auto bytes = nb::borrow<nb::bytes>(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

nb::list to_python(const std::vector<std::string>& texts) {
  nb::list list;
  for (const std::string& text : texts) list.append(to_python(text));
  return list;
}

nb::dict to_python(const Arrays& arrays) {
  const nb::object empty = nb::module_::import_("numpy").attr("empty");
  nb::dict dict;
  for (const auto& [name, array] : arrays) {
    nb::list shape;
    for (const int64_t size : array.shape()) shape.append(size);
    const nb::object copy = empty(shape, to_python(std::string(npuc::to_string(array.type()))));
    std::ranges::copy(array.bytes(), BufferView(copy, PyBUF_WRITABLE).bytes().begin());
    dict[to_python(name)] = copy;
  }
  return dict;
}

Arrays to_arrays(nb::handle arrays, Hold hold) {
  Arrays result;
  nb::object dtype;
  ElementType type{};
  for (const auto [key, array] : nb::borrow<nb::dict>(arrays)) {
    const std::string name = to_string(key);
    // NumPy is slow to name a type, and a decoder passes dozens of arrays of one type for each token.
    if (const nb::object own = array.attr("dtype"); !own.is(dtype)) {
      type = element_type(name, array);
      dtype = own;
    }
    const BufferView view(array, PyBUF_SIMPLE);
    result.emplace(name, hold == Hold::kCopy ? Array(type, view.shape(), view.bytes())
                                             : Array(type, view.shape(), view.bytes(), nullptr));
  }
  return result;
}

}  // namespace npuc::python
