use std::io::Write;

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

#[derive(Args)]
pub(crate) struct Arguments {
    /// The shell that the script is for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Arguments {
    pub(super) fn run(self) -> Result<()> {
        // Not straight to the output, since the library panics at a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut crate::Arguments::command(),
            "postrider",
            &mut script,
        );
        Ok(std::io::stdout().write_all(&script)?)
    }
}
