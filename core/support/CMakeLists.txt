npuc_module(support PUBLIC fmt::fmt PRIVATE ${NPUC_XXHASH})
