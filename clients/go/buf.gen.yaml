version: v2
inputs:
  - directory: ../../protos
managed:
  enabled: true
  override:
    - file_option: go_package
      value: hardbank/v1;hardbankv1
      path: hardbank
plugins:
  - local: protoc-gen-go
    out: .
    opt: module=hardbank
  - local: protoc-gen-go-grpc
    out: .
    opt: module=hardbank
