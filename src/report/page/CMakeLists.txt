circuitsweep_library(page
  SOURCES comparisons.cpp curves.cpp document.cpp drawing.cpp folders.cpp matrix.cpp portraits.cpp ranking.cpp
          report.cpp runs.cpp stored.cpp svg.cpp verdict_section.cpp verdicts.cpp words.cpp
  PUBLIC cs_report)

foreach(asset IN ITEMS report.css report.js)
  string(MAKE_C_IDENTIFIER ${asset} variable)
  file(READ ${asset} ${variable})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${asset})
endforeach()
configure_file(page_assets.h.in ${PROJECT_BINARY_DIR}/generated/page_assets.h @ONLY)
target_include_directories(cs_page SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
