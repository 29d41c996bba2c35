//! Turns a script into a response.

use std::io;
use std::iter::Peekable;
use std::vec::IntoIter;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::Response;
use hyper::body::Frame;

use super::Visit;
use super::script::{Script, Step};

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(super) async fn play(script: Script, visit: Visit) -> io::Result<Response<Body>> {
    let mut player = Player {
        steps: script.steps.into_iter().peekable(),
        visit: Some(visit),
    };
    let body = match player.next_frame().await.transpose()? {
        None => Body::default(),
        Some(first) => {
            let rest = stream::unfold(player, |mut player| async {
                Some((player.next_frame().await?, player))
            });
            let frames = futures_util::StreamExt::chain(stream::iter([Ok(first)]), rest);
            StreamBody::new(frames).boxed_unsync()
        }
    };
    let mut response = Response::new(body);
    *response.status_mut() = script.status.try_into().expect("a status");
    *response.headers_mut() = script.headers;
    Ok(response)
}

struct Player {
    steps: Peekable<IntoIter<Step>>,
    visit: Option<Visit>,
}

impl Player {
    async fn next_frame(&mut self) -> Option<io::Result<Frame<Bytes>>> {
        let frame = loop {
            match self.steps.next() {
                Some(Step::Sleep(time)) => tokio::time::sleep(time).await,
                Some(Step::Wait(gate)) => gate.opened().await,
                Some(Step::Data(bytes)) => break Some(Ok(Frame::data(bytes))),
                Some(Step::Trailers(trailers)) => break Some(Ok(Frame::trailers(trailers))),
                Some(Step::Reset) => break Some(Err(io::ErrorKind::ConnectionReset.into())),
                None => break None,
            }
        };
        // Leave before Envoy can see the end, or its next request would be counted beside this one.
        if self.steps.peek().is_none() {
            self.visit.take();
        }
        frame
    }
}
