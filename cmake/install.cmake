# `cmake --install`, and the archive of `cpack`. The dependencies are not copied (docs/install.md).
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# The program looks for its libraries in its own prefix, and where they were when it was built. The link path
# leaves out folders in the checkout, such as an environment's. The build has the same path, since CMake would
# otherwise pad it with empty entries, which stand for the working directory.
set(library_path "$ORIGIN/../lib")
foreach(prefix IN LISTS torch_prefix CMAKE_PREFIX_PATH)
  if(IS_ABSOLUTE "${prefix}" AND IS_DIRECTORY "${prefix}/lib")
    list(APPEND library_path "${prefix}/lib")
  endif()
endforeach()
set_target_properties(circuitsweep PROPERTIES
  INSTALL_RPATH "${library_path}" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS circuitsweep)
add_dependencies(circuitsweep cs_library)  # so that the launcher's build can be installed

install(TARGETS cs_library cs_engine cs_kernels cs_gpu cs_stats cs_data cs_tasks cs_readers cs_tokenizer cs_circuit cs_hub
                cs_model cs_base
  EXPORT circuitsweep
  ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/circuitsweep
  FILE_SET HEADERS)

# The launcher builds the CUDA library apart from this project, so it is installed from where it lies.
install(DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ DESTINATION lib OPTIONAL USE_SOURCE_PERMISSIONS
  FILES_MATCHING PATTERN "libcircuitsweep_cuda*.so")
target_link_options(cs_gpu INTERFACE "$<INSTALL_INTERFACE:LINKER:-rpath,$<INSTALL_PREFIX>/lib>")

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/circuitsweep)
install(EXPORT circuitsweep NAMESPACE circuitsweep:: FILE circuitsweepTargets.cmake DESTINATION ${package_folder})

configure_file(cmake/install-config.cmake.in circuitsweepConfig.cmake @ONLY)
write_basic_package_version_file(circuitsweepConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/torch.cmake ${PROJECT_BINARY_DIR}/circuitsweepConfig.cmake ${PROJECT_BINARY_DIR}/circuitsweepConfigVersion.cmake
  DESTINATION ${package_folder})

set(data_folder ${CMAKE_INSTALL_DATADIR}/circuitsweep)
install(DIRECTORY docs examples jobs slurm DESTINATION ${data_folder} USE_SOURCE_PERMISSIONS)
install(FILES CHANGELOG.md LICENSE packages.txt DESTINATION ${data_folder})

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME circuitsweep-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
include(CPack)
