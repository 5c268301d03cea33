npuc_test(serializer npuc_serializer PkgConfig::xxhash)
