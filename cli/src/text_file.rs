//! Reads files as people save them.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// UTF-8 or, with a byte order mark, UTF-16. The path `-` is standard input.
pub(crate) fn open(path: &Path) -> io::Result<impl Read + Send + use<>> {
    let bytes: Box<dyn Read + Send> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Ok(decode(bytes))
}

pub(crate) fn decode<R: Read>(bytes: R) -> impl Read + use<R> {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub(crate) fn read(path: &Path, max_mebibytes: u64) -> Result<String> {
    let (mut bytes, most) = (Vec::new(), max_mebibytes << 20);
    let unreadable =
        |cause: &dyn std::fmt::Display| anyhow!("cannot read {}: {cause}", path.display());
    open(path)
        .and_then(|file| file.take(most + 1).read_to_end(&mut bytes))
        .map_err(|error| unreadable(&error))?;
    ensure!(
        bytes.len() as u64 <= most,
        "{} is larger than the limit of {max_mebibytes} MiB",
        path.display()
    );
    String::from_utf8(bytes).map_err(|error| unreadable(&format!("{error}; save it as UTF-8")))
}
