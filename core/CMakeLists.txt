# allot_layer(NAME layers...): the sources of one directory. They can include only its own headers and those of the
# listed layers, with what those list in turn. docs/architecture.md describes each.
function(allot_layer name)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(core_${name} STATIC ${sources})
  allot_unity_build(core_${name} ${sources})
  allot_expose_headers(core_${name} ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  list(TRANSFORM ARGN PREPEND core_ OUTPUT_VARIABLE dependencies)
  target_link_libraries(core_${name} PUBLIC ${dependencies} absl::btree absl::flat_hash_map absl::flat_hash_set
                        absl::function_ref absl::hash absl::inlined_vector absl::node_hash_map absl::strings
                        absl::str_format absl::time)
endfunction()

allot_layer(base)
allot_layer(resources base)
allot_layer(api resources)
allot_layer(partitions api)
allot_layer(queues partitions)
allot_layer(cluster queues)
allot_layer(feasibility cluster)
allot_layer(placement feasibility)
allot_layer(pending placement)
allot_layer(preemption pending)
allot_layer(lifecycle preemption)
allot_layer(scheduling lifecycle)
allot_layer(reservations cluster)
allot_layer(activation scheduling reservations)
allot_layer(protocol scheduling)
allot_layer(reports activation)
allot_layer(engine protocol reports)

# Strategies register themselves, so nothing refers to them and the linker must be told to keep them.
file(GLOB strategies CONFIGURE_DEPENDS placement/strategies/*.cc)
add_library(allot_strategies OBJECT ${strategies})
target_link_libraries(allot_strategies PRIVATE core_placement)

add_library(allot_core INTERFACE)
target_link_libraries(allot_core INTERFACE $<TARGET_OBJECTS:allot_strategies> core_engine)
add_dependencies(allot_core allot_strategies)
