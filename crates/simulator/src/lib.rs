//! Would this pod fit this node, and if not, why?
