#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <typeinfo>

#include "core/support/buffer.h"

// Keeps one copy, in the whole process, of large things that are made from the same bytes: the weights of graphs of
// several shapes, or of the steps of an LSTM. Nothing is kept longer than its last holder.
namespace npuc {

// A hash of everything that a shared object is made from.
class ContentKey {
 public:
  ContentKey& add(std::span<const std::byte> bytes);
  ContentKey& add(std::span<const int64_t> numbers) { return add(std::as_bytes(numbers)); }
  ContentKey& add(std::initializer_list<int64_t> numbers) { return add(std::span(numbers)); }

  // What another caller made under an equal key and still holds, or else what make() gives. Any thread may ask.
  template <class Make, class Made = std::invoke_result_t<Make>>
  std::shared_ptr<const Made> shared(Make make) const {
    const auto make_shared = [&] { return std::make_shared<const Made>(make()); };
    return std::static_pointer_cast<const Made>(find_or_make(digests_ + typeid(Made).name(), make_shared));
  }

 private:
  using Held = std::shared_ptr<const void>;
  static Held find_or_make(const std::string& key, const std::function<Held()>& make);

  std::string digests_;
};

// The same bytes, in a buffer that earlier callers with equal bytes share.
Buffer deduplicated(Buffer bytes);

}  // namespace npuc
