use std::sync::LazyLock;

use regex::Regex;

static CREDENTIALS: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(://[^/\s:@]*:)[^/\s]*(@)|(?i:\b(bearer\s+))[^\s"',;]+"#).ok());

/// The default redactor of error text: it hides passwords in URLs, and bearer tokens.
///
/// ```
/// let text = postrider_worker::redact_credentials("https://shop:p@ss@pay.example/ refused Bearer abc.123");
/// assert_eq!(text, "https://shop:***@pay.example/ refused Bearer ***");
/// ```
pub fn redact_credentials(text: &str) -> String {
    CREDENTIALS.as_ref().map_or_else(String::new, |pattern| {
        pattern.replace_all(text, "${1}${3}***${2}").into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_credentials_are_hidden() {
        for (text, shown) in [
            ("redis://:secret@cache:6379/0 is down", "redis://:***@cache:6379/0 is down"),
            (r#"{"authorization": "BEARER a-b_c=="}"#, r#"{"authorization": "BEARER ***"}"#),
            (
                "http://api:8080/users/ann@example.com gave 404",
                "http://api:8080/users/ann@example.com gave 404",
            ),
        ] {
            assert_eq!(redact_credentials(text), shown);
        }
    }
}
