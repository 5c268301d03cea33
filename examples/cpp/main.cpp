#include <cmath>
#include <iostream>

#include <npuc/session.h>

// Runs the denoiser of examples/denoiser on two seconds of a tone.
int main(int argc, char** argv) try {
  const npuc::Session session(npuc::CompiledModel::load(argc > 1 ? argv[1] : "denoiser.npuc"));
  const npuc::TensorInfo& input = session.model().graphs().at(0).inputs.at(0);

  std::vector<float> tone(input.shape.back());
  for (size_t i = 0; i < tone.size(); ++i) tone[i] = 0.3F * std::sin(0.2F * static_cast<float>(i));

  for (const auto& [name, output] : session.run({{input.name, npuc::Array(input.shape, tone)}})) {
    const std::span<const float> values = output.values<float>();
    std::cout << name << ": " << values.size() << " values, the middle one " << values[values.size() / 2] << '\n';
  }
} catch (const npuc::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
