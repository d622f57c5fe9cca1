"""The messages of the gRPC protocol. Generated."""
