//! Decides what to buy and what to remove.
