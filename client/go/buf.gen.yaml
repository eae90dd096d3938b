version: v2
inputs:
  - directory: ../../proto
    paths: [../../proto/tensord/v1]
managed:
  enabled: true
  override:
    - file_option: go_package
      path: tensord/v1
      value: tensord/tensordpb
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=tensord
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=tensord
