tensord_program(cpp_runner runner.cc tensord_client)
