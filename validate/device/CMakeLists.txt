npuc_module(device_check TOGETHER OPTIMIZE -O1 PUBLIC npuc_device_file npuc_rewrite
            PRIVATE npuc_delegate npuc_interpreter npuc_onnx_writer npuc_quant npuc_validate ${NPUC_XXHASH})
