npuc_module(support TOGETHER PUBLIC fmt::fmt PRIVATE ${NPUC_XXHASH})
