//! The HTTP client that cloud providers share.
