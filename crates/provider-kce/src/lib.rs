//! Kingsoft Cloud scaling groups.
