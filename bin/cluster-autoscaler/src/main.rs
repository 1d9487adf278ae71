//! A Kubernetes cluster autoscaler: the controller, and the commands that question and steer it.

mod command_line;
mod commands;
mod exit;
mod flags;
mod logging;
mod permissions;
mod providers;
mod running;
mod serve;
mod settings;

use std::process::ExitCode;

use command_line::Invocation;

/// They serve name lookups and credential plugins.
const BLOCKING_THREADS: usize = 8;

fn main() -> ExitCode {
    let invocation = command_line::parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    run(invocation).unwrap_or_else(|error| exit::report(&error))
}

fn now() -> model::Time {
    std::time::SystemTime::now().into()
}

fn run(invocation: Invocation) -> anyhow::Result<ExitCode> {
    // Planning blocks this thread. The one worker keeps the watches and the Lease going meanwhile.
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).max_blocking_threads(BLOCKING_THREADS).enable_all().build()?;
    let outcome = match invocation {
        Invocation::Controller { given, stray_words } => runtime.block_on(serve::run(&given, &stray_words)),
        Invocation::Command { given, command } => runtime.block_on(command.run(&given)),
    };
    // A lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
