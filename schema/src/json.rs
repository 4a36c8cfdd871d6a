//! Serialises payloads and results, and stops at the first thing that `jsonb` would refuse.

use std::io;

use serde::Serialize;

use crate::limits::MAX_JSON_BYTES;

const MAX_DEPTH: usize = 100;
/// `jsonb` writes exponents out in full, and overflows on far longer numbers.
const MAX_DIGITS: usize = 1000;

/// Returns compact JSON that PostgreSQL will store, or what is wrong with `what`.
pub fn to_checked_json(what: &str, value: &(impl Serialize + ?Sized)) -> Result<String, String> {
    let mut checker = Checker::default();
    let written = serde_json::to_writer(&mut checker, value);
    if let Err(problem) = checker.problem.map_or_else(|| checker.end_number(), Err) {
        return Err(format!("the {what} {problem}"));
    }
    written.map_err(|error| format!("the {what} cannot be written as JSON: {error}"))?;
    String::from_utf8(checker.json)
        .map_err(|error| format!("the {what} cannot be written as JSON: {error}"))
}

type Problem = &'static str;

#[derive(Clone, Copy, Default)]
enum Token {
    #[default]
    Structure,
    Number {
        start: usize,
    },
    Text,
    Escape,
    CodeUnit {
        value: u32,
        digits: u8,
    },
}

/// Follows well-formed JSON as it is written, so that a huge or deep value is refused early.
#[derive(Default)]
struct Checker {
    json: Vec<u8>,
    token: Token,
    depth: usize,
    exponent_digits: usize,
    awaits_low_surrogate: bool,
    problem: Option<Problem>,
}

impl Checker {
    fn push(&mut self, byte: u8) -> Result<(), Problem> {
        match self.token {
            Token::Number { .. }
                if matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-') => {}
            Token::Structure | Token::Number { .. } => {
                self.end_number()?;
                if byte.is_ascii_whitespace() {
                    return Ok(());
                }
                self.follow_structure(byte)?;
            }
            Token::Text | Token::Escape | Token::CodeUnit { .. } => self.follow_text(byte)?,
        }
        self.json.push(byte);
        self.check_size()
    }

    fn check_size(&self) -> Result<(), Problem> {
        if self.json.len() + self.exponent_digits > MAX_JSON_BYTES {
            return Err("is larger than the limit of 1 MiB");
        }
        Ok(())
    }

    fn follow_structure(&mut self, byte: u8) -> Result<(), Problem> {
        match byte {
            b'"' => self.token = Token::Text,
            b'-' | b'0'..=b'9' => self.token = Token::Number { start: self.json.len() },
            b'[' | b'{' if self.depth == MAX_DEPTH => {
                return Err("is nested deeper than the limit of 100");
            }
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Ok(())
    }

    fn follow_text(&mut self, byte: u8) -> Result<(), Problem> {
        const LONE_SURROGATE: Problem = "contains half of a UTF-16 surrogate pair";
        self.token = match (self.token, byte) {
            (Token::Text, b'\\') => Token::Escape,
            (Token::Escape, b'u') => Token::CodeUnit { value: 0, digits: 0 },
            (Token::CodeUnit { value, digits }, _) => {
                let value = value * 16 + char::from(byte).to_digit(16).unwrap_or(0);
                if digits < 3 {
                    Token::CodeUnit { value, digits: digits + 1 }
                } else if value == 0 {
                    return Err("contains NUL (\\u0000), which PostgreSQL cannot store");
                } else if (0xDC00..0xE000).contains(&value) != self.awaits_low_surrogate {
                    return Err(LONE_SURROGATE);
                } else {
                    self.awaits_low_surrogate = (0xD800..0xDC00).contains(&value);
                    Token::Text
                }
            }
            _ if self.awaits_low_surrogate => return Err(LONE_SURROGATE),
            (Token::Text, b'"') => Token::Structure,
            _ => Token::Text,
        };
        Ok(())
    }

    fn end_number(&mut self) -> Result<(), Problem> {
        let Token::Number { start } = self.token else { return Ok(()) };
        self.token = Token::Structure;
        let number = &self.json[start..];
        let exponent = number
            .iter()
            .skip_while(|byte| !byte.eq_ignore_ascii_case(&b'e'))
            .filter(|byte| byte.is_ascii_digit())
            .fold(0_usize, |sum, digit| {
                sum.saturating_mul(10).saturating_add(usize::from(digit - b'0'))
            });
        if number.len() > MAX_DIGITS || exponent > MAX_DIGITS {
            return Err("contains a number longer than the limit of 1,000 digits");
        }
        self.exponent_digits += exponent;
        self.check_size()
    }
}

impl io::Write for Checker {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.problem = bytes.iter().try_for_each(|byte| self.push(*byte)).err();
        self.problem.map_or(Ok(bytes.len()), |problem| Err(io::Error::other(problem)))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::{json, value::RawValue};

    use super::*;

    fn check(json: &str) -> Result<String, String> {
        to_checked_json("payload", &RawValue::from_string(json.to_owned()).unwrap())
    }

    #[test]
    fn limits_hold_to_the_byte_and_the_level() {
        assert!(to_checked_json("payload", &"x".repeat(MAX_JSON_BYTES - 2)).is_ok());
        assert!(
            to_checked_json("payload", &"x".repeat(MAX_JSON_BYTES - 1))
                .unwrap_err()
                .contains("1 MiB")
        );
        assert!(check(&("[".repeat(100) + &"]".repeat(100))).is_ok());
        assert!(check(&("[".repeat(101) + &"]".repeat(101))).unwrap_err().contains("deeper"));
    }

    #[test]
    fn what_jsonb_refuses_is_named() {
        for (json, cause) in [
            (r#"{"a\u0000": 1}"#, "NUL"),
            (r#""\ud800""#, "surrogate"),
            (r#""\ud800\n""#, "surrogate"),
            (r#""\udc00""#, "surrogate"),
            ("1e999999", "1,000 digits"),
            ("[1E-1001]", "1,000 digits"),
        ] {
            assert!(check(json).unwrap_err().contains(cause), "{json}");
        }
    }

    #[test]
    fn digits_and_text_are_kept_and_layout_is_dropped() {
        let json = "{ \"a b\": [12345678901234567890.10 , true],\r\n \"c\": \"\\\\u0000 \\ud83d\\ude00\" }";
        assert_eq!(
            check(json).unwrap(),
            r#"{"a b":[12345678901234567890.10,true],"c":"\\u0000 \ud83d\ude00"}"#
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn only_nul_is_refused_in_text(text in r#"[\x00-\x02 "\\u0\[{é]{0,12}"#, number: f64) {
            let value = json!({ &text: [&text, number] });
            let expected = (!text.contains('\0')).then(|| value.to_string());
            prop_assert_eq!(to_checked_json("payload", &value).ok(), expected);
        }
    }
}
