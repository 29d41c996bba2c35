//! A reply about a job, as it is sent.

use weir_policy::Policy;

use super::cors;
use crate::jobs::JobReply;
use crate::refusal::Refusal;
use crate::request::Headers;

/// `None` if the refusal is not about a job, or is the answer to a preflight.
pub(crate) fn about_job(refusal: &mut Refusal, policy: &Policy) -> Option<JobReply> {
    let client = refusal.client.as_deref();
    let mut reply = *(refusal.job).take_if(|_| client.is_none_or(|it| it.preflight.is_none()))?;
    if policy.cors.is_some() {
        let message = &mut reply.message;
        // Those that an upstream sent were for the job's request, and not for this one.
        (message.headers).retain(|(name, _)| !name.starts_with(b"access-control-"));
        let name = |name| {
            (
                String::from_utf8_lossy(name).into_owned().into(),
                String::new(),
            )
        };
        let mut headers: Vec<_> = message.headers().map(|it| name(it.0)).collect();
        cors::add_headers(client, &mut headers);
        for (name, value) in headers.split_off(message.headers.len()) {
            message.add(&*name, value);
        }
    }
    Some(reply)
}
