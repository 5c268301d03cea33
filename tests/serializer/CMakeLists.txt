npuc_test(serializer npuc_serializer ${NPUC_XXHASH})
