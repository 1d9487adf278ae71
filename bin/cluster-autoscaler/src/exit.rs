//! Exit codes. Clap exits with 2 for a flag that is unknown or malformed.

use std::{io, process::ExitCode};

use crate::settings::Invalid;

/// `doctor` found a fault.
pub const UNHEALTHY: u8 = 3;
/// Go programs exit with this on a fatal error, and scripts may expect it.
const INVALID_FLAGS: u8 = 255;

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
    if error.is::<Invalid>() { INVALID_FLAGS.into() } else { ExitCode::FAILURE }
}
