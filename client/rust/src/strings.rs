//! Strings as they travel: each is its length in 4 little-endian bytes, and then its text.

use std::iter;

use crate::{Code, Error, Result};

/// Leaves out a string whose length cannot be written, so that its tensor is short of an element
/// and is refused.
pub(crate) fn encode(texts: &[impl AsRef<str>]) -> Vec<u8> {
    let texts = texts.iter().map(AsRef::as_ref);
    let mut data = Vec::with_capacity(texts.clone().map(|text| 4 + text.len()).sum());
    for text in texts {
        if let Ok(length) = u32::try_from(text.len()) {
            data.extend(length.to_le_bytes());
            data.extend(text.as_bytes());
        }
    }
    data
}

pub(crate) fn decode(mut data: &[u8]) -> Result<Vec<String>> {
    let read = |(position, text)| {
        str::from_utf8(text).map(String::from).map_err(|error| {
            Error::new(Code::InvalidArgument, "INVALID_UTF8", format!("string {position}: {error}"))
        })
    };
    iter::from_fn(|| take(&mut data)).enumerate().map(read).collect()
}

/// The number of strings, unless the last is cut short.
pub(crate) fn count(mut data: &[u8]) -> Option<usize> {
    let count = iter::from_fn(|| take(&mut data)).count();
    data.is_empty().then_some(count)
}

/// Removes the first string, if there is a whole one.
fn take<'a>(data: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = data.split_first_chunk()?;
    let (text, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *data = rest;
    Some(text)
}
