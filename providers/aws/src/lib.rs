//! Amazon EC2 Auto Scaling groups.
//!
//! It needs three actions: to describe groups, to resize one and to terminate a member. Every other call only makes
//! templates, prices or failures better known, and may be denied. The rules for resizing are in [`scaling_group`].

mod activities;
mod api;
mod catalog;
mod credentials;
mod groups;
mod machine_types;
mod members;
mod prices;
mod selection;
mod template;

use std::sync::Arc;

pub use machine_types::machine_types;
use provider::{ConfigError, Provider, Settings};
use scaling_group::ScalingGroups;

pub async fn connect(settings: &Settings) -> Result<Arc<dyn Provider>, ConfigError> {
    let selection = selection::Selection::new(settings)?;
    let client = api::Client::new(settings).await?;
    Ok(Arc::new(ScalingGroups::new(groups::Groups::new(client, selection))))
}
