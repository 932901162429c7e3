"""The web console: pages rendered on the server, from what the gRPC services say. See docs/console.md."""
