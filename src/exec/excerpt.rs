//! Cutting output down to what belongs in a message.

const MAX_BYTES: usize = 2000;

/// The start of an explanation.
pub(super) fn head(text: &str) -> &str {
    let text = text.trim();
    &text[..text.floor_char_boundary(MAX_BYTES)]
}

/// The end of a log.
pub(super) fn tail(text: &str) -> &str {
    let text = text.trim();
    &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_BYTES))..]
}
