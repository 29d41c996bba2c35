//! Values in Envoy's metadata, as text. One host gets it as protobuf, and the other as JSON.

use serde_json::Value;

pub const JWT_FILTER: &str = "envoy.filters.http.jwt_authn";

pub trait Tree: Sized {
    fn member(&self, name: &str) -> Option<&Self>;

    fn members(&self) -> impl Iterator<Item = &Self>;

    /// `None` for null and for an object.
    fn leaf(&self) -> Option<Leaf<'_, Self>>;
}

pub enum Leaf<'a, T> {
    Text(&'a str),
    Number(f64),
    Truth(bool),
    List(&'a [T]),
}

pub fn text_at<'a>(top: &impl Tree, members: impl IntoIterator<Item = &'a str>) -> Option<Vec<u8>> {
    text(members.into_iter().try_fold(top, Tree::member)?)
}

/// `tokens` is the metadata of [`JWT_FILTER`].
pub fn claim(tokens: &impl Tree, name: &str) -> Option<Vec<u8>> {
    // `payload_in_metadata` names the payload, and every deployment names it differently.
    let mut payloads = tokens.member("payload").into_iter().chain(tokens.members());
    payloads.find_map(|claims| match claims.member(name) {
        Some(whole) => text(whole),
        None => text_at(claims, name.split('.')),
    })
}

fn text(value: &impl Tree) -> Option<Vec<u8>> {
    Some(match value.leaf()? {
        Leaf::Text(string) => string.into(),
        Leaf::Number(number) => number.to_string().into(),
        Leaf::Truth(truth) => truth.to_string().into(),
        Leaf::List(items) => Vec::from_iter(items.iter().filter_map(text)).join(&b','),
    })
}

impl Tree for Value {
    fn member(&self, name: &str) -> Option<&Self> {
        self.get(name)
    }

    fn members(&self) -> impl Iterator<Item = &Self> {
        self.as_object().into_iter().flat_map(|it| it.values())
    }

    fn leaf(&self) -> Option<Leaf<'_, Self>> {
        match self {
            Self::String(string) => Some(Leaf::Text(string)),
            Self::Number(number) => number.as_f64().map(Leaf::Number),
            Self::Bool(truth) => Some(Leaf::Truth(*truth)),
            Self::Array(items) => Some(Leaf::List(items)),
            Self::Null | Self::Object(_) => None,
        }
    }
}
