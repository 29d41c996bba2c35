//! Envoy's `normalize_path` and `merge_slashes`.

/// `None` if Envoy would reject the target. The query is left as it is.
pub fn normalise(target: &str) -> Option<String> {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    if target.contains('#') || path.contains("%00") {
        return None;
    }
    let escaped = respell(path);
    let mut segments = Vec::new();
    let mut is_directory = false;
    for segment in escaped.split(['/', '\\']).skip(1) {
        is_directory = matches!(segment, "" | "." | "..");
        match segment {
            "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    // Slashes are merged last, so `..` can cancel an empty segment.
    segments.retain(|segment| !segment.is_empty());
    segments.extend(is_directory.then_some(""));
    Some(format!("/{}{query}", segments.join("/")))
}

/// Decodes the characters that need no escape, and escapes those that do.
fn respell(path: &str) -> String {
    let (mut spelled, mut rest) = (String::new(), path);
    while let Some(first) = rest.chars().next() {
        let decoded = (rest.strip_prefix('%').and_then(|rest| rest.get(..2)))
            .and_then(|hex| u8::from_str_radix(hex, 16).ok())
            .filter(|byte| byte.is_ascii_alphanumeric() || b"-._~".contains(byte));
        match decoded {
            Some(byte) => spelled.push(byte.into()),
            None if "\"<>^`{|}".contains(first) => spelled += &format!("%{:02X}", first as u8),
            None => spelled.push(first),
        }
        rest = &rest[decoded.map_or(first.len_utf8(), |_| 3)..];
    }
    spelled
}
