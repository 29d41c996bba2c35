//! The secrets that let a proxy lease, and an operator read and change accounts.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;
use subtle::ConstantTimeEq;

/// The `authorization` header that is required, if any is.
pub struct Token(Option<String>);

impl Token {
    pub fn new(token: Option<&str>, listen: SocketAddr) -> Result<Self> {
        // A secret made from a file often ends in a newline.
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        ensure!(
            token.is_some() || listen.ip().to_canonical().is_loopback(),
            "{listen} is beyond loopback, where anyone could spend every limit; \
             set WEIR_LEDGER_TOKEN here and in each proxy"
        );
        Self::required("WEIR_LEDGER_TOKEN", token)
    }

    /// `None` if there is no token, and so no operator.
    pub fn for_operators(token: Option<&str>, proxies: &Self) -> Result<Option<Self>> {
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        let token = Some(Self::required("WEIR_ADMIN_TOKEN", token)?).filter(|it| it.0.is_some());
        ensure!(
            token.as_ref().is_none_or(|token| token.0 != proxies.0),
            "WEIR_ADMIN_TOKEN must differ from WEIR_LEDGER_TOKEN, which every proxy holds"
        );
        Ok(token)
    }

    fn required(variable: &str, token: Option<&str>) -> Result<Self> {
        ensure!(
            token.is_none_or(|token| token.bytes().all(|byte| byte.is_ascii_graphic())),
            "{variable} must be printable ASCII without spaces"
        );
        Ok(Self(token.map(|token| format!("Bearer {token}"))))
    }

    pub fn admits(&self, headers: &HeaderMap) -> bool {
        self.0.as_ref().is_none_or(|required| {
            let given = headers.get(AUTHORIZATION);
            given.is_some_and(|given| given.as_bytes().ct_eq(required.as_bytes()).into())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(token: Option<&str>, listen: &str) -> Result<Token> {
        Token::new(token, listen.parse().unwrap())
    }

    #[test]
    fn only_loopback_may_go_without_a_token() {
        for listen in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.1]:1"] {
            assert!(token(None, listen).unwrap().admits(&HeaderMap::new()));
        }
        for listen in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            assert!(token(None, listen).is_err());
            assert!(token(Some(" \n"), listen).is_err());
            assert!(token(Some("secret"), listen).is_ok());
        }
    }

    #[test]
    fn only_the_whole_token_is_admitted() {
        let token = token(Some("secret\r\n"), "127.0.0.1:1").unwrap();
        let admits = |value: &str| {
            token.admits(&HeaderMap::from_iter([(
                AUTHORIZATION,
                value.parse().unwrap(),
            )]))
        };
        assert!(admits("Bearer secret"));
        for wrong in [
            "",
            "secret",
            "Bearer secre",
            "Bearer secrets",
            "Bearer Secret",
        ] {
            assert!(!admits(wrong), "{wrong}");
        }
        assert!(!token.admits(&HeaderMap::new()));
    }
}
