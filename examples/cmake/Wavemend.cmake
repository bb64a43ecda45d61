# wavemend_gate(TARGET SIZES manifest BASELINE baseline)
#
# After each link of TARGET, checks its GPU code against the two files, and fails the build on a
# difference. The target TARGET-accept records the present state in them.

find_program(WAVEMEND wavemend REQUIRED)

function(wavemend_gate target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "SIZES;BASELINE" "")
  cmake_path(ABSOLUTE_PATH arg_SIZES)
  cmake_path(ABSOLUTE_PATH arg_BASELINE)
  set(binary $<TARGET_FILE:${target}>)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${target}.wavemend)

  # Not POST_BUILD: a failure there deletes the binary, which is needed to see what changed.
  add_custom_command(
    OUTPUT ${stamp}
    COMMAND ${WAVEMEND} sizes ${binary} --check ${arg_SIZES}
    COMMAND ${WAVEMEND} audit ${binary} --baseline ${arg_BASELINE}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    DEPENDS ${target} ${arg_SIZES} ${arg_BASELINE}
    COMMENT "Checking the GPU code of ${target}"
    VERBATIM)
  add_custom_target(${target}-check ALL DEPENDS ${stamp})

  add_custom_target(
    ${target}-accept
    COMMAND ${WAVEMEND} sizes ${binary} --write ${arg_SIZES}
    COMMAND ${WAVEMEND} audit ${binary} --write-baseline ${arg_BASELINE}
    VERBATIM)
endfunction()
