module hardbank

go 1.19

require (
	google.golang.org/grpc v1.85.0
	google.golang.org/protobuf v1.36.12
)
