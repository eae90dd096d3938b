/** The protocol's messages and its service, for Protobuf-ES and Connect. */

export * from "./gen/tensord/v1/nn_pb.js";
export * from "./gen/tensord/v1/ops_pb.js";
export * from "./gen/tensord/v1/program_pb.js";
export * from "./gen/tensord/v1/service_pb.js";
export * from "./gen/tensord/v1/table_pb.js";
export * from "./gen/tensord/v1/tensor_pb.js";
