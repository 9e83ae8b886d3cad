# allot_unity_build(TARGET sources...): compiles the sources of each directory as one translation unit. Most of a file's
# compile time goes to instantiating library templates, which its siblings share. File-local names must therefore be
# unique within a directory.
function(allot_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, in which a member of a file-local type would be an error.
  target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  foreach(source ${ARGN})
    cmake_path(GET source PARENT_PATH directory)
    cmake_path(GET directory FILENAME group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# allot_expose_headers(TARGET DIRECTORY): gives the target and its dependents an include path that holds a link to that
# directory alone. Including a directory that is not a dependency then fails to compile.
function(allot_expose_headers target directory)
  file(RELATIVE_PATH relative_path ${PROJECT_SOURCE_DIR} ${directory})
  set(root ${PROJECT_BINARY_DIR}/include/${target})
  cmake_path(GET relative_path PARENT_PATH parent)
  file(MAKE_DIRECTORY ${root}/${parent})
  file(CREATE_LINK ${directory} ${root}/${relative_path} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${root})
endfunction()

# allot_library(NAME [PUBLIC deps...] [PRIVATE deps...]): a library of every source under the current directory.
function(allot_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  allot_unity_build(${name} ${sources})
  allot_expose_headers(${name} ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(${name} ${ARGN})
endfunction()

# allot_embed(TARGET NAME files...): lets the target's sources #include "NAME.inc", a list of the files as string literals.
function(allot_embed target name)
  set(text "")
  foreach(file ${ARGN})
    file(READ ${file} contents)
    string(APPEND text "R\"embedded(${contents})embedded\",\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT embedded/${name}.inc CONTENT "@text@" @ONLY)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()

# allot_tests(NAME deps...): one GoogleTest program of every source in the current directory.
function(allot_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  allot_unity_build(${name} ${sources})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE -O0) # Compiling tests takes longer than running them.
  target_link_libraries(${name} PRIVATE GTest::gmock GTest::gtest_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# cpp-httplib is header-only and set up by macros, which must agree in every file that includes it.
add_library(allot_httplib INTERFACE)
target_compile_definitions(allot_httplib INTERFACE
  CPPHTTPLIB_OPENSSL_SUPPORT
  CPPHTTPLIB_LISTEN_BACKLOG=1024           # A burst of binds opens one connection each.
  CPPHTTPLIB_THREAD_POOL_IDLE_TIMEOUT=10)  # In seconds. Threads outlive the gaps between bursts.
target_link_libraries(allot_httplib INTERFACE OpenSSL::SSL OpenSSL::Crypto Threads::Threads)
