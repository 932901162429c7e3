version: v2
clean: true
inputs:
  - directory: ../../protos
plugins:
  - local: protoc-gen-ts_proto
    out: src/generated
    strategy: all
    opt:
      - outputServices=nice-grpc
      - outputServices=generic-definitions
      - outputIndex=true
      - useExactTypes=false
      - esModuleInterop=true
      - importSuffix=.js
