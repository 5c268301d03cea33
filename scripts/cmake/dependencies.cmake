# debian-packages.txt lists the packages that hold these.
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(Protobuf REQUIRED)  # ONNX's package needs it first.
find_package(ONNX REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

find_program(NPUC_FLATC flatc REQUIRED)
find_library(NPUC_CPUINFO cpuinfo REQUIRED)
find_library(NPUC_XXHASH xxhash REQUIRED)
find_library(NPUC_ZIP zip REQUIRED)
