//! `limitador-front ADDRESS STORE direct|cached LIMIT SECONDS` answers Envoy's rate-limit filter
//! with one limit for each value of the descriptor entry `key`, in the domain `bench`.
//!
//! It has one thread, no logs and no metrics, so it costs no more than Limitador's own server.

mod protocol;

use std::convert::Infallible;
use std::error::Error;

use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use limitador::AsyncRateLimiter;
use limitador::limit::{Context, Expression, Limit};
use limitador::storage::AsyncCounterStorage;
use limitador::storage::redis::{AsyncRedisStorage, CachedRedisStorage};
use tokio::net::TcpListener;
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use protocol::{Descriptor, OK, OVER_LIMIT, Pair, Question, Verdict};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let [address, store, mode, limit, seconds] = &args[..] else {
        return Err("usage: limitador-front ADDRESS STORE direct|cached LIMIT SECONDS".into());
    };
    let storage: Box<dyn AsyncCounterStorage> = match mode.as_str() {
        "direct" => Box::new(AsyncRedisStorage::new(store).await?),
        "cached" => Box::new(CachedRedisStorage::new(store).await?),
        _ => return Err("the mode is `direct` or `cached`".into()),
    };
    let limiter = &*Box::leak(Box::new(AsyncRateLimiter::new_with_storage(storage)));
    let key = Expression::parse("descriptors[0].key")?;
    limiter.add_limit(Limit::new(
        "bench",
        limit.parse()?,
        seconds.parse()?,
        [],
        [key],
    ));

    let listener = TcpListener::bind(address).await?;
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let service = hyper::service::service_fn(move |call| async move {
            let method = tower::service_fn(move |question| decide(limiter, question));
            Ok::<_, Infallible>(Grpc::new(ProstCodec::default()).unary(method, call).await)
        });
        let server = http2::Builder::new(TokioExecutor::new());
        tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
    }
}

async fn decide(
    limiter: &AsyncRateLimiter,
    question: Request<Question>,
) -> Result<Response<Verdict>, Status> {
    let question = question.into_inner();
    let entries = |descriptor: Descriptor| {
        let pairs = descriptor.entries.into_iter();
        pairs.map(|pair| (pair.key, pair.value)).collect()
    };
    let mut context = Context::default();
    let descriptors = question.descriptors.into_iter().map(entries).collect();
    context.list_binding("descriptors".to_owned(), descriptors);
    let mut result = limiter
        .check_rate_limited_and_update(&question.domain.into(), &context, 1)
        .await
        .map_err(|error| Status::unavailable(error.to_string()))?;
    let headers = result.response_header().into_iter();
    Ok(Response::new(Verdict {
        overall_code: if result.limited { OVER_LIMIT } else { OK },
        response_headers_to_add: headers.map(|(key, value)| Pair { key, value }).collect(),
    }))
}
