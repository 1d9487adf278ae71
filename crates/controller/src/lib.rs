//! Decides when to plan, and carries plans out.
