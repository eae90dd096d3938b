tensord_test(ops_test tensord_program)

# Every element of every example passes through these.
set_source_files_properties(array.cc examples.cc tolerance.cc PROPERTIES
  COMPILE_OPTIONS -O1 SKIP_PRECOMPILE_HEADERS ON)

# The longest test starts first.
set_tests_properties(ops_test PROPERTIES COST 100)
