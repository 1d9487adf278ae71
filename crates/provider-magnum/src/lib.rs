//! OpenStack Magnum node groups.
