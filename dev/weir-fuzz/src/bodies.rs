//! Request bodies, and the replies of a language model.

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::{LazyLock, Mutex, MutexGuard};

use serde_json::Value;
use weir_core::{
    Attribute, Body, BodyReading, Decision, End, Headers, Instant, Limiter, MemoryCells, Now,
    PlainResponse, Request, Setup,
};
use weir_policy::Span;

const NOW: Now = Now {
    monotonic: Instant(1),
    wall: Span::ZERO,
};

/// One serves every input, since making it takes far longer than reading one. Its limits keep nothing
/// of a request that has ended.
static LIMITER: LazyLock<Mutex<Limiter>> = LazyLock::new(|| {
    let text = "
keys: { user: { json: u, form: u, lowercase: true, show: true }, inner: { json: a.b } }
costs: { tokens: { llm: true, learn: false }, rows: { request_json: [n, a.*.n] } }
limits:
  - { name: a, per: [user, inner], cost: tokens, concurrency: { limit: 1000000000000 } }
  - { name: b, cost: rows, concurrency: { limit: 1000000000000 } }";
    let policy = weir_policy::parse(text).expect("a sound policy");
    Limiter::new(policy, Setup::default(), MemoryCells::default()).into()
});

struct Post<'a> {
    content_type: &'a [u8],
    body: &'a [u8],
    reading: BodyReading,
}

impl<'a> Post<'a> {
    fn new(content_type: &'a [u8], body: &'a [u8]) -> Self {
        Self {
            content_type,
            body,
            reading: BodyReading::default(),
        }
    }
}

impl Headers for Post<'_> {
    fn headers(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let headers: [(&[u8], &[u8]); 3] = [
            (b":method", b"POST"),
            (b":path", b"/v1/chat/completions"),
            (b"content-type", self.content_type),
        ];
        headers.into_iter()
    }
}

impl Request for Post<'_> {
    fn address(&self) -> Option<IpAddr> {
        None
    }

    fn body(&self) -> Body<'_> {
        Body::Whole(self.body, Some(&self.reading))
    }

    fn attribute(&self, _: Attribute<'_>) -> Option<Cow<'_, [u8]>> {
        None
    }
}

fn limiter() -> MutexGuard<'static, Limiter> {
    LIMITER.lock().expect("no earlier panic")
}

/// A content type on the first line, and then the body. If that is JSON and is admitted, its key must
/// be the one that a full parser finds, and asking for usage must change nothing else.
pub fn body(input: &[u8]) {
    let mut halves = input.splitn(2, |&byte| byte == b'\n');
    let post = Post::new(
        halves.next().unwrap_or_default(),
        halves.next().unwrap_or_default(),
    );
    let mut limiter = limiter();
    let Decision::Admit(admission) = limiter.handle_request(NOW, 0, &post) else {
        return;
    };
    limiter.handle_end(NOW, admission, End::HungUp);
    let Ok(Value::Object(mut parsed)) = serde_json::from_slice(post.body) else {
        return;
    };
    if let Some(user @ Value::String(_)) = parsed.get("u") {
        let plain = serde_json::json!({ "u": user }).to_string();
        let user = |post| limiter.caller(0, post).split(',').next().map(String::from);
        assert_eq!(
            user(&post),
            user(&Post::new(b"application/json", plain.as_bytes()))
        );
    }
    let mut edited = post.body.to_vec();
    if post.reading.edit(&mut edited) {
        let Ok(Value::Object(mut edited)) = serde_json::from_slice(&edited) else {
            panic!("the edit broke the JSON");
        };
        assert_eq!(
            edited.remove("stream_options").expect("options")["include_usage"],
            true
        );
        parsed.remove("stream_options");
        assert_eq!(edited, parsed);
    }
}

/// Neither the charge nor what the caller gets may depend on where the reply is cut.
pub fn llm_reply(input: &[u8]) {
    for content_type in [
        "application/json",
        "text/event-stream",
        "application/vnd.amazon.eventstream",
    ] {
        let response = PlainResponse {
            status: 200,
            headers: vec![("content-type".into(), content_type.into())],
        };
        let [whole, bytes, pieces] = [input.len().max(1), 1, 7].map(|size| {
            let (mut limiter, post) = (limiter(), Post::new(b"", br#"{"stream":true}"#));
            let Decision::Admit(mut admission) = limiter.handle_request(NOW, 0, &post) else {
                panic!("a lone request is admitted");
            };
            limiter.handle_response(NOW, &mut admission, &response);
            let mut sent = Vec::new();
            for piece in input.chunks(size) {
                admission.handle_body(piece);
                admission.edit_body(piece, false, &mut sent);
            }
            admission.edit_body(b"", true, &mut sent);
            assert!(sent == input || input.contains(&b'{'));
            let log = admission.log_costs("", false);
            limiter.handle_end(NOW, admission, End::HungUp);
            (log, sent)
        });
        assert_eq!((&whole, &whole), (&bytes, &pieces));
    }
}
