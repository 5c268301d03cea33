find_package(ZLIB REQUIRED)  # For CRC-32. libzip depends on it.

npuc_module(arrays TOGETHER PUBLIC npuc_ir PRIVATE npuc_frontend ${NPUC_ZIP} ZLIB::ZLIB)
