//! Single decisions, and short runs of them, on small clusters. Every plan also goes through the checker.

mod budgets;
mod calm;
mod choosing;
mod devices;
mod evictions;
mod gangs;
mod grpc_expander;
mod headroom;
mod jobs;
mod later_filters;
mod never_preempting;
mod orders;
mod outcomes;
mod removing;
mod replacing;
mod requests;
mod saved_state;
mod scene;
mod schedulers;
mod steering;
mod storage;
mod templates;
mod upkeep;
