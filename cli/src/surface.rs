//! Tests of all commands at once.

use clap::{Arg, Command, CommandFactory};

use crate::Arguments;

/// Each with its whole name.
fn commands() -> Vec<(String, Command)> {
    fn add(name: String, command: &Command, all: &mut Vec<(String, Command)>) {
        all.push((name.clone(), command.clone()));
        for inner in command.get_subcommands().filter(|inner| inner.get_name() != "help") {
            add(format!("{name} {}", inner.get_name()), inner, all);
        }
    }
    let (mut root, mut all) = (Arguments::command(), Vec::new());
    root.build();
    add("postrider".to_owned(), &root, &mut all);
    all
}

#[test]
fn each_help_has_examples_that_the_command_takes() {
    for (name, command) in commands() {
        let help = command
            .get_after_help()
            .map(ToString::to_string)
            .unwrap_or_default()
            .replace("\\\n", "");
        let examples: Vec<_> =
            help.lines().filter(|line| line.starts_with(&format!("  {name}"))).collect();
        assert!(!examples.is_empty(), "{name} has no example");
        for example in examples {
            let words = shlex::split(example)
                .unwrap()
                .into_iter()
                .take_while(|word| word != ">" && word != "|");
            Arguments::command()
                .try_get_matches_from(words)
                .unwrap_or_else(|error| panic!("{example}\n{error}"));
        }
    }
}

fn describe(argument: &Arg) -> String {
    let choices: Vec<_> =
        argument.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
    let takes_value = argument.get_action().takes_values();
    let notes = [
        argument.is_required_set().then(|| "required".to_owned()),
        (takes_value && !choices.is_empty()).then(|| choices.join("|")),
        argument
            .get_default_values()
            .first()
            .filter(|_| takes_value)
            .map(|value| format!("default {}", value.display())),
        argument.get_env().map(|name| format!("${}", name.display())),
    ];
    notes.into_iter().flatten().fold(argument.to_string(), |text, note| format!("{text} ({note})"))
}

#[test]
fn commands_and_flags_match_their_snapshot() {
    let line = |(name, command): (String, Command)| {
        let is_own = |argument: &&Arg| {
            argument.get_id() != "help" && (name == "postrider" || !argument.is_global_set())
        };
        let arguments: Vec<_> = command.get_arguments().filter(is_own).map(describe).collect();
        format!("{name}: {}", arguments.join(", ")).trim_end_matches([':', ' ']).to_owned() + "\n"
    };
    postrider_testbed::expect_surface(
        "commands.txt",
        &commands().into_iter().map(line).collect::<String>(),
    );
}
