#include "core/support/sharing.h"

#include <mutex>
#include <unordered_map>

#include <xxhash.h>

namespace npuc {

// At 128 bits, two digests are never equal by accident.
ContentKey& ContentKey::add(std::span<const std::byte> bytes) {
  const XXH128_hash_t digest = XXH3_128bits(bytes.data(), bytes.size());
  digests_.append(reinterpret_cast<const char*>(&digest), sizeof(digest));
  return *this;
}

ContentKey::Held ContentKey::find_or_make(const std::string& key, const std::function<Held()>& make) {
  static std::mutex mutex;
  static std::unordered_map<std::string, std::weak_ptr<const void>> known;
  static size_t size_after_sweep = 0;
  {
    const std::lock_guard lock(mutex);
    if (Held found = known[key].lock()) return found;
  }
  Held made = make();
  const std::lock_guard lock(mutex);
  known[key] = made;
  if (known.size() > 2 * size_after_sweep) {
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
    size_after_sweep = known.size();
  }
  return made;
}

Buffer deduplicated(Buffer bytes) {
  constexpr size_t kLeastWorthSharing = 4096;
  if (bytes.size() < kLeastWorthSharing) return bytes;
  const auto alignment = static_cast<int64_t>(reinterpret_cast<uintptr_t>(bytes.data()) % alignof(int64_t));
  const std::shared_ptr<const Buffer> first =
      ContentKey().add(bytes.bytes()).add({alignment}).shared([&] { return bytes; });
  return {first, first->bytes()};
}

}  // namespace npuc
