//! Mends frames that lapin cannot parse. RabbitMQ passes on short strings that are not UTF-8, and
//! lapin would end the connection at each delivery of such a message.

use sha2::{Digest, Sha256};

pub(crate) const METHOD: u8 = 1;
pub(crate) const HEADER: u8 = 2;
pub(crate) const BODY: u8 = 3;
pub(crate) const HEARTBEAT: u8 = 8;

const BASIC_DELIVER: [u8; 4] = [0, 60, 0, 60];
const BASIC_GET_OK: [u8; 4] = [0, 60, 0, 71];
/// The class, the weight and the body's size.
const HEADER_START: usize = 12;
const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy)]
enum Field {
    Text,
    Table,
    Bytes(usize),
}

use Field::{Bytes, Table, Text};

const DELIVER: [Field; 5] = [Bytes(4), Text, Bytes(9), Text, Text];
const GET_OK: [Field; 4] = [Bytes(13), Text, Text, Bytes(4)];
/// In the order of their flags, from the highest bit.
const PROPERTIES: [Field; 14] = [
    Text,
    Text,
    Table,
    Bytes(1),
    Bytes(1),
    Text,
    Text,
    Text,
    Text,
    Bytes(8),
    Text,
    Text,
    Text,
    Text,
];

/// Appends a frame's payload to `output`, with every short string made valid.
pub(crate) fn mend(frame_type: u8, payload: &[u8], output: &mut Vec<u8>) {
    let start = output.len();
    let mut copier = Copier { input: payload, output };
    let mended = match frame_type {
        HEADER => copier.header(),
        METHOD if payload.starts_with(&BASIC_DELIVER) => copier.fields(DELIVER),
        METHOD if payload.starts_with(&BASIC_GET_OK) => copier.fields(GET_OK),
        _ => copier.bytes(payload.len()).map(drop),
    };
    if mended.is_none() {
        output.truncate(start);
        match payload.get(..HEADER_START) {
            // The message goes on without its properties.
            Some(head) if frame_type == HEADER => output.extend([head, &[0, 0]].concat()),
            _ => output.extend(payload),
        }
    }
}

struct Copier<'a, 'b> {
    input: &'a [u8],
    output: &'b mut Vec<u8>,
}

impl<'a> Copier<'a, '_> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.input.split_off(..length)
    }

    fn take_long(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_be_bytes(self.take(4)?.try_into().ok()?);
        self.take(length as usize)
    }

    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        let bytes = self.take(length)?;
        self.output.extend(bytes);
        Some(bytes)
    }

    fn header(&mut self) -> Option<()> {
        self.bytes(HEADER_START)?;
        let flags = u16::from_be_bytes(self.bytes(2)?.try_into().ok()?);
        let present = (0..).zip(PROPERTIES).filter(|(bit, _)| flags & (0x8000 >> bit) != 0);
        self.fields(present.map(|(_, field)| field))
    }

    fn fields(&mut self, fields: impl IntoIterator<Item = Field>) -> Option<()> {
        for field in fields {
            match field {
                Text => self.text()?,
                Table => self.nested(true, 0)?,
                Bytes(length) => _ = self.bytes(length)?,
            }
        }
        Some(())
    }

    fn text(&mut self) -> Option<()> {
        let length = *self.take(1)?.first()?;
        let bytes = self.take(length.into())?;
        if str::from_utf8(bytes).is_ok() {
            self.output.push(length);
            self.output.extend(bytes);
        } else {
            let text = spelled_out(bytes);
            self.output.push(text.len() as u8);
            self.output.extend(text.bytes());
        }
        Some(())
    }

    /// A table, whose values have names, or an array.
    fn nested(&mut self, has_names: bool, depth: usize) -> Option<()> {
        let input = self.take_long().filter(|_| depth < MAX_DEPTH)?;
        let mut mended = Vec::with_capacity(input.len());
        let mut inner = Copier { input, output: &mut mended };
        while !inner.input.is_empty() {
            if has_names {
                inner.text()?;
            }
            inner.value(depth)?;
        }
        self.long(&mended);
        Some(())
    }

    fn value(&mut self, depth: usize) -> Option<()> {
        let length = match self.bytes(1)? {
            b"V" => 0,
            b"t" | b"b" | b"B" => 1,
            b"s" | b"u" | b"U" => 2,
            b"I" | b"i" | b"f" => 4,
            b"D" => 5,
            b"l" | b"L" | b"d" | b"T" => 8,
            b"S" | b"x" => return self.take_long().map(|bytes| self.long(bytes)),
            b"F" => return self.nested(true, depth + 1),
            b"A" => return self.nested(false, depth + 1),
            _ => return None,
        };
        self.bytes(length).map(drop)
    }

    fn long(&mut self, bytes: &[u8]) {
        self.output.extend((bytes.len() as u32).to_be_bytes());
        self.output.extend(bytes);
    }
}

/// Different bytes give different text, so that two binary ids are not taken for a repeat.
fn spelled_out(bytes: &[u8]) -> String {
    let text = bytes.escape_ascii().to_string();
    if text.len() <= u8::MAX.into() {
        return text;
    }
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}
