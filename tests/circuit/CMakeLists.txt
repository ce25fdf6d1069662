circuitsweep_test(circuit SOURCES files_test.cpp select_test.cpp variants_test.cpp torch_file_test.cpp LIBRARIES cs_circuit)
