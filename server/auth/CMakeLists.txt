tensord_library(tensord_auth tensord_host tensord_runtime gRPC::grpc++ OpenSSL::SSL)
