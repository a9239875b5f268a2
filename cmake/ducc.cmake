# The FFT of ducc0, from its source package. Only files under the BSD licence are unpacked: the rest
# of that package is under the GPL.
set(ducc_version 0.42.0)
set(ducc_sha256 4e11c59b53a43355b053aebb2a62ee16eebeed026575f7d216cf09d437ce52ef)
set(ducc_files fft/fft.h fft/fft1d_impl.h fft/fftnd_impl.h infra/aligned_array.h
               infra/error_handling.h infra/mav.cc infra/mav.h infra/misc_utils.h infra/simd.h
               infra/string_utils.h infra/threading.h infra/useful_macros.h math/cmplx.h
               math/unity_roots.h)

set(ducc_folder ${PROJECT_BINARY_DIR}/ducc)
set(ducc_include ${ducc_folder}/ducc0-${ducc_version}/src)
set(TAPER_DUCC_ARCHIVE "$ENV{TAPER_DUCC_ARCHIVE}"
    CACHE FILEPATH "ducc0-${ducc_version}.tar.gz, for a build without a network")

function(taper_fetch_ducc)
  set(archive ${TAPER_DUCC_ARCHIVE})
  if(NOT archive)
    set(archive ${ducc_folder}/ducc0-${ducc_version}.tar.gz)
    find_program(TAPER_PYTHON NAMES python3 python REQUIRED)
    file(WRITE ${ducc_folder}/requirements.txt
         "ducc0==${ducc_version} --hash=sha256:${ducc_sha256}\n")
    # While pip builds Taper, PYTHONPATH hides pip itself.
    execute_process(
      COMMAND ${CMAKE_COMMAND} -E env --unset=PYTHONPATH ${TAPER_PYTHON} -m pip download --quiet
              --no-deps --no-binary ducc0 --require-hashes --requirement requirements.txt
      WORKING_DIRECTORY ${ducc_folder} RESULT_VARIABLE failed)
    if(failed)
      message(FATAL_ERROR "pip could not download ducc0 ${ducc_version}. Without a network, set "
                          "TAPER_DUCC_ARCHIVE to its source package.")
    endif()
  endif()
  file(SHA256 ${archive} digest)
  if(NOT digest STREQUAL ducc_sha256)
    message(FATAL_ERROR "${archive} is not the source package of ducc0 ${ducc_version}")
  endif()
  list(TRANSFORM ducc_files PREPEND ducc0-${ducc_version}/src/ducc0/)
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${ducc_folder} PATTERNS ${ducc_files})
endfunction()

if(NOT EXISTS ${ducc_include}/ducc0/math/unity_roots.h)
  taper_fetch_ducc()
endif()

# Links a copy of the library into `target`, in the namespace `name` and with further options.
function(taper_link_ducc target name)
  add_library(${name} STATIC ${PROJECT_SOURCE_DIR}/taper/backends/cpu/fft/ducc/transform.cpp
                             ${ducc_include}/ducc0/infra/mav.cc)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
                                           CXX_VISIBILITY_PRESET hidden)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(${name} SYSTEM PRIVATE ${ducc_include})
  target_compile_definitions(${name} PRIVATE DUCC0_NAMESPACE=${name})
  target_compile_options(${name} PRIVATE -ffunction-sections ${ARGN})
  target_link_libraries(${target} PRIVATE ${name})
endfunction()
