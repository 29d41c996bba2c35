//! Why a request's body could not be read.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyFault {
    /// Over `max_body`.
    TooLarge,
    /// Over `body_timeout`.
    TooSlow,
    /// Over `body_memory`, with other bodies.
    NoRoom,
    Compressed,
    /// Its content type or charset is unknown, or can be read in two ways.
    ContentType,
    Json,
    Form,
    /// A name is nearly that of a wanted field.
    Name,
    /// A wanted field is a list, an object or a file, is too long, or has two values.
    Value,
    /// It follows an upgrade, or is followed by trailers.
    Framing,
}

impl BodyFault {
    pub fn status(self) -> u16 {
        match self {
            Self::TooLarge => 413,
            Self::TooSlow => 408,
            Self::NoRoom => 503,
            _ => 400,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::TooLarge => "body_too_large",
            Self::TooSlow => "body_too_slow",
            Self::NoRoom => "no_room_for_body",
            _ => "unreadable_body",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::TooLarge => "Content Too Large",
            Self::TooSlow => "Request Timeout",
            Self::NoRoom => "Service Unavailable",
            _ => "Bad Request",
        }
    }

    pub fn detail(self, policy: &weir_policy::Policy) -> String {
        let cause = match self {
            Self::TooLarge => &format!("is larger than {} bytes", policy.max_body),
            Self::TooSlow => &format!("did not arrive within {}", policy.body_timeout),
            Self::NoRoom => "cannot be held at present. Retry in 1 s",
            Self::Compressed => "must not be compressed",
            Self::ContentType => "must be JSON or a form, in UTF-8, with one Content-Type",
            Self::Json => "is not valid JSON",
            Self::Form => "is not a valid form",
            Self::Name => {
                "has a field whose name differs from an expected one only in case or punctuation"
            }
            Self::Value => {
                "has a list, an object, a file or two values where one short value is expected"
            }
            Self::Framing => {
                "must not come with an upgrade, nor with trailers and no Content-Length"
            }
        };
        format!("The request's body {cause}.")
    }
}
