//! Renders a plan for people and programs.
