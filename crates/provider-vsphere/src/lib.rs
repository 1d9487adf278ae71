//! Virtual machines on vSphere.
