//! Reads the command line, with the syntax of Go's pflag.

use std::{
    ffi::{OsStr, OsString},
    path::Path,
};

use clap::{Arg, ArgAction, FromArgMatches, Subcommand, error::ErrorKind};
use clap_complete::Shell;
use model::{document::closest, parse_go_bool};

use crate::{
    commands::Command,
    flags::{self, Given},
};

pub const NAME: &str = "cluster-autoscaler";
/// What people try who know other tools. None is a value of any flag.
const GUESSED_COMMANDS: [&str; 12] =
    ["apply", "check", "delete", "describe", "diff", "drain", "get", "list", "plan", "preview", "show", "stop"];
const STRAY_WORDS: &str = "stray words";

const PROVIDER: &[&str] = &["cloud-provider", "cloud-config", "node-groups"];
const CLUSTER: &[&str] = &["kubeconfig", "context"];
const PLANNING: &[&str] = &[
    "nodes",
    "max-nodes-total",
    "expander",
    "balance-similar-node-groups",
    "scale-down-enabled",
    "scale-down-utilization-threshold",
    "consolidation",
];
const RUNNING: &[&str] = &["namespace", "scale-down-unneeded-time", "dry-run", "address", "v"];

pub enum Invocation {
    Controller { given: Given, stray_words: Vec<String> },
    Command { given: Given, command: Command },
}

/// The flags that a command's help shows. It accepts all the others too. `None` if it takes none.
fn shown_flags(command: &str) -> Option<Vec<&'static str>> {
    Some(match command {
        NAME => [PROVIDER, CLUSTER, PLANNING, RUNNING].concat(),
        "simulate" | "explain" | "cost" | "snapshot" => [PROVIDER, CLUSTER, PLANNING].concat(),
        "record" => [PROVIDER, CLUSTER, &["nodes"]].concat(),
        "replay" => [&["node-groups", "scale-down-unneeded-time"], PLANNING].concat(),
        "doctor" => [PROVIDER, CLUSTER, &["nodes", "namespace"]].concat(),
        "status" | "history" | "pause" | "resume" | "retire" => {
            [CLUSTER, &["namespace", "status-config-map-name"]].concat()
        }
        _ => return None,
    })
}

/// With `whole`, every flag that has an effect is shown, as completions need.
fn definition(whole: bool) -> clap::Command {
    let with_flags = |command: clap::Command| {
        let Some(shown) = shown_flags(command.get_name()) else { return command };
        let is_autoscaler_namespace = |name: &str| name == "namespace" && shown.contains(&name);
        let args = flags::rows().map(|row| {
            let name = row.name();
            let visible = shown.contains(&name.as_str()) || (whole && row.works());
            if is_autoscaler_namespace(&name) { row.arg().short('n') } else { row.arg().hide(!visible) }
        });
        command.args(args).after_help("These are the common flags. `cluster-autoscaler flags` lists them all.")
    };
    let root = clap::Command::new(NAME)
        .bin_name(NAME)
        .version(env!("CARGO_PKG_VERSION"))
        .override_usage(
            "cluster-autoscaler [FLAGS]            Run the controller\n       cluster-autoscaler COMMAND [FLAGS]",
        )
        .args_conflicts_with_subcommands(true)
        .arg(Arg::new(STRAY_WORDS).action(ArgAction::Append).hide(true));
    with_flags(Command::augment_subcommands(root).mut_subcommands(with_flags))
        .about("Grows and shrinks the node groups of a Kubernetes cluster")
}

pub fn completions(shell: Shell) -> String {
    // With a dash in the name, the generator's script for bash completes nothing after a command.
    let (stand_in, mut script) = (NAME.replace('-', ""), Vec::new());
    clap_complete::generate(shell, &mut definition(true).name(&stand_in), &stand_in, &mut script);
    String::from_utf8_lossy(&script).replace(&stand_in, NAME)
}

/// `arguments` begin with the program's name.
pub fn parse(arguments: impl IntoIterator<Item = OsString>) -> Result<Invocation, clap::Error> {
    let mut definition = definition(false);
    let commands: Vec<String> = definition.get_subcommands().map(|command| command.get_name().to_owned()).collect();
    let mut arguments: Vec<OsString> = arguments.into_iter().map(with_dashes).collect();
    // Manifests for upstream's image name the program again, in case the image has no entry point.
    if arguments.get(1).is_some_and(|word| is_own_path(word, &arguments[0])) {
        arguments.remove(1);
    }

    // As with kubectl, flags may come before the command. A mistyped command must never start the controller.
    if let Some((at, word)) = first_word(&arguments) {
        // A word that follows a flag may be a value that its author meant for that flag, which upstream ignores.
        let may_be_value = at > 1 && !GUESSED_COMMANDS.contains(&word.as_str());
        match closest(&word, commands.iter().map(String::as_str).chain(["help"])) {
            Some(command) if command == word => arguments[1..=at].rotate_right(1),
            Some(command) => {
                let message = format!("there is no command '{word}'; did you mean '{command}'?");
                return Err(definition.error(ErrorKind::InvalidSubcommand, message));
            }
            None if may_be_value || word.trim().is_empty() => {}
            None => {
                let message = format!("there is no command '{word}'; the commands are {}", commands.join(", "));
                return Err(definition.error(ErrorKind::InvalidSubcommand, message));
            }
        }
    }
    // Upstream's flags must go on reading such a value as a stray word, but this one would turn deletions on.
    if arguments
        .windows(2)
        .any(|pair| pair[0] == "--consolidation" && pair[1].to_str().and_then(parse_go_bool) == Some(false))
    {
        return Err(definition.error(ErrorKind::NoEquals, "a bool's value needs '=': write --consolidation=false"));
    }

    let matches = definition.try_get_matches_from_mut(arguments)?;
    Ok(match matches.subcommand() {
        Some((_, own)) => {
            Invocation::Command { given: Given::from_matches(own), command: Command::from_arg_matches(&matches)? }
        }
        None => Invocation::Controller {
            given: Given::from_matches(&matches),
            stray_words: matches.get_many(STRAY_WORDS).into_iter().flatten().cloned().collect(),
        },
    })
}

/// Upstream's binaries are also called `cluster-autoscaler-amd64` and the like.
fn is_own_path(word: &OsStr, program: &OsStr) -> bool {
    let Some(name) = Path::new(word).file_name() else { return false };
    let is_flag = word.to_string_lossy().starts_with('-');
    !is_flag && (name.to_string_lossy().contains(NAME) || Path::new(program).file_name() == Some(name))
}

/// Reads the controller's flags from one argument, as a shell would split it.
pub fn parse_flags(text: &str) -> Result<Given, String> {
    let words = shlex::split(text).ok_or("a quotation mark is not closed")?;
    let definition = clap::Command::new(NAME).no_binary_name(true).disable_help_flag(true);
    let words = words.into_iter().map(|word| with_dashes(word.into()));
    let matches = definition.args(flags::rows().map(flags::Row::arg)).try_get_matches_from(words).map_err(|error| {
        let message = error.to_string();
        message.trim_start_matches("error: ").lines().next().unwrap_or_default().to_owned()
    })?;
    Ok(Given::from_matches(&matches))
}

/// `_` in a flag's name is the same as `-`.
fn with_dashes(argument: OsString) -> OsString {
    let Some(flag) = argument.to_str().filter(|text| text.starts_with("--")) else { return argument };
    let (name, value) = flag.split_at(flag.find(['=', ' ']).unwrap_or(flag.len()));
    (name.replace('_', "-") + value).into()
}

/// The first word that is neither a flag nor a flag's value, with its position.
fn first_word(arguments: &[OsString]) -> Option<(usize, String)> {
    let takes_value = |word: &str| match word.strip_prefix("--") {
        Some(name) => flags::rows().any(|row| row.name() == name && !row.is_switch()),
        None => ["-v", "-n", "-o", "-f", "-l"].contains(&word),
    };
    let mut words = arguments.iter().map(|word| word.to_string_lossy()).enumerate().skip(1);
    while let Some((at, word)) = words.next().filter(|(_, word)| word != "--") {
        if !word.starts_with('-') && (at == 1 || parse_go_bool(&word).is_none()) {
            return Some((at, word.into_owned()));
        }
        if takes_value(&word) {
            words.next();
        }
    }
    None
}
