use anyhow::Result;
use clap::Args;
use postrider_admin::{
    Admin,
    audit::Signature,
    grants::{Role, statements},
};

use crate::{
    output::{note, print_json, print_line},
    settings::Settings,
};

#[derive(Args)]
pub(crate) struct Arguments {
    /// What the PostgreSQL role does
    #[arg(long, ignore_case = true)]
    role: Role,
    /// The PostgreSQL role, spelled as in pg_roles
    #[arg(long, value_name = "ROLE", value_parser = grantee)]
    to: String,
    /// Run the statements, as the schema's owner, rather than only print them
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    signature: Signature,
}

fn grantee(text: &str) -> Result<String, String> {
    let is_name = (1..=63).contains(&text.len()) && !text.contains(char::is_control);
    is_name
        .then(|| text.to_owned())
        .ok_or("a role's name has 1 to 63 bytes and no control characters".to_owned())
}

impl Arguments {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let statements = statements(self.role, &self.to);
        if self.apply {
            Admin::connect(settings.direct_pool().await?)
                .await?
                .grant(self.role, &self.to, &self.signature)
                .await?;
        }
        if settings.json { print_json(&statements) } else { print_line(statements.join("\n")) }?;
        note(if self.apply {
            "Granted."
        } else {
            "Nothing has been granted; run these statements, or add --apply."
        });
        Ok(())
    }
}
