//! How a policy wants Weir's own replies to look.

use crate::Template;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RefusalFormat {
    pub body: RefusalBody,
    /// Names are in lower case. Each replaces Weir's own header of that name.
    pub headers: Vec<(String, Template)>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum RefusalBody {
    /// RFC 9457.
    #[default]
    Problem,
    OpenAi,
    Anthropic,
    Own {
        content_type: String,
        template: Template,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cors {
    pub origins: Vec<OriginPattern>,
}

/// In lower case and without a default port, as browsers send origins.
#[derive(Clone, Debug, PartialEq)]
pub enum OriginPattern {
    Any,
    Exact(String),
    /// What stands before and after the `*` of `https://*.example.com`.
    Subdomains(String, String),
}

impl Cors {
    /// The value of `Access-Control-Allow-Origin`, if this origin may read replies. It is `*` for an
    /// origin that only `*` allows, which keeps browsers from showing it a reply to a user's cookies.
    pub fn allow<'a>(&self, origin: &'a str) -> Option<&'a str> {
        let is_label = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        let names = |pattern: &OriginPattern| match pattern {
            OriginPattern::Any => false,
            OriginPattern::Exact(exact) => exact == origin,
            OriginPattern::Subdomains(before, after) => origin
                .strip_prefix(before.as_str())
                .and_then(|rest| rest.strip_suffix(after.as_str()))
                .is_some_and(|labels| !labels.is_empty() && labels.bytes().all(is_label)),
        };
        match self.origins.iter().any(names) {
            true => Some(origin),
            false => self.origins.contains(&OriginPattern::Any).then_some("*"),
        }
    }
}
