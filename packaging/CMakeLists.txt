# The program with every library but the C library, which must match the host's loader.
install(TARGETS allot RUNTIME_DEPENDENCIES
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|resolv)\\.so"
  RUNTIME DESTINATION bin
  LIBRARY DESTINATION lib)
# Not INSTALL_RPATH, which would keep the environment's path that conda's compiler adds.
install(CODE [[file(RPATH_SET FILE "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/bin/allot" NEW_RPATH "$ORIGIN/../lib")]])

# That path's length would still decide the program's layout. Padded to a fixed length, the installed program is the
# same from every checkout.
file(REAL_PATH ${PROJECT_SOURCE_DIR}/.env environment_prefix)
string(LENGTH ${environment_prefix} prefix_length)
math(EXPR padding_length "256 - ${prefix_length}") # conda's limit for a prefix is 255.
string(REPEAT / ${padding_length} padding)
target_link_options(allot PRIVATE LINKER:-rpath,/nonexistent${padding})
set_target_properties(allot PROPERTIES SKIP_BUILD_RPATH ON)
