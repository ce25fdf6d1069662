circuitsweep_test(circuit SOURCES files_test.cpp select_test.cpp LIBRARIES cs_circuit)
