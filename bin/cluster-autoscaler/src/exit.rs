//! Exit codes.

use std::{io, process::ExitCode};

use crate::settings::Invalid;

/// As clap exits for a flag that is unknown or malformed.
const MISUSE: u8 = 2;
/// `doctor` found a fault.
pub const UNHEALTHY: u8 = 3;
/// Go programs exit with this on a fatal error, and scripts may expect it.
const INVALID_FLAGS: u8 = 255;

/// A command's arguments are malformed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misuse(pub String);

/// Prints the error that ends the process.
pub fn report(error: &anyhow::Error) -> ExitCode {
    // The reader, such as `head`, has had enough.
    if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    if crate::logging::is_narrating() {
        tracing::error!("{error:#}");
    } else {
        eprintln!("error: {error:#}");
    }
    match error {
        _ if error.is::<Misuse>() => MISUSE.into(),
        _ if error.is::<Invalid>() => INVALID_FLAGS.into(),
        _ => ExitCode::FAILURE,
    }
}
