//! Chooses the provider.

use std::sync::Arc;

use provider::Provider;

use crate::{flags::Flags, settings::Invalid};

pub const NAMES: &str = "clusterapi, externalgrpc, kce, magnum, tencentcloud or vsphere";

/// `None` without `--cloud-provider`. It fails only on bad configuration: an unreachable cloud shows later.
pub async fn connect(flags: &Flags) -> anyhow::Result<Option<Arc<dyn Provider>>> {
    let Some(name) = flags.cloud_provider.as_deref() else { return Ok(None) };
    let settings = flags.provider_settings()?;
    let provider = match name {
        "clusterapi" => provider_clusterapi::connect(&settings).await,
        "externalgrpc" => provider_externalgrpc::connect(&settings).await,
        "kce" => provider_kce::connect(&settings).await,
        "magnum" => provider_magnum::connect(&settings).await,
        "tencentcloud" => provider_tencentcloud::connect(&settings).await,
        "vsphere" => provider_vsphere::connect(&settings).await,
        _ => return Err(Invalid::flag("cloud-provider", name, format_args!("choose {NAMES}")).into()),
    };
    Ok(Some(provider?))
}
