//! The names that Kubernetes and registries take.

/// Kubernetes accepts a selector that no label could fit, and then nothing is limited.
pub fn label(text: &str) -> Result<(String, String), &'static str> {
    let is_word = |word: &str| {
        (word.bytes()).all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    match text.split_once('=') {
        Some((name, value))
            if !name.is_empty() && name.splitn(2, '/').all(is_word) && is_word(value) =>
        {
            Ok((name.to_owned(), value.to_owned()))
        }
        _ => Err("write one LABEL=VALUE, such as app=shop"),
    }
}

pub fn image(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("oci://").unwrap_or(text);
    if name.is_empty() || name.contains("://") {
        return Err("write REGISTRY/NAME:TAG, with no scheme");
    }
    Ok(name.to_owned())
}

/// Of a resource or a namespace.
pub fn name(text: &str) -> Result<String, &'static str> {
    let allowed =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    match !text.is_empty() && text.bytes().all(allowed) {
        true => Ok(text.to_owned()),
        false => Err("a name in Kubernetes has only lower-case letters, digits, `-` and `.`"),
    }
}
