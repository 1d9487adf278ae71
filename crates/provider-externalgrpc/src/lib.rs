//! Any cloud behind the external gRPC contract.
