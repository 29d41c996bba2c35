//! Whether a request fits a match.

use std::net::IpAddr;

use weir_policy::{KeyId, Match, PathPattern};

use super::glob::text_fits;
use super::{Facts, Reading, address};
use crate::request::Request;

impl<R: Request> Facts<'_, R> {
    /// Whether any of `matches` holds. `scope` is the limit's own `match`, which names path parameters.
    #[inline(always)]
    pub fn fits_any(&self, matches: &[Match], reading: Reading, scope: &[Match]) -> bool {
        matches
            .iter()
            .any(|conditions| self.fits(conditions, reading, scope))
    }

    /// Whether one of `matches` holds for all the requests of this caller.
    pub fn caller_always_fits(&self, matches: &[Match], scope: &[Match]) -> bool {
        (matches.iter())
            .any(|it| !it.is_about_request(self.keys) && self.fits(it, Reading::Strict, scope))
    }

    /// Whether one holds for some request that this caller could make.
    pub fn caller_may_fit(&self, matches: &[Match], scope: &[Match]) -> bool {
        (matches.iter()).any(|it| self.fits(&it.about_caller(self.keys), Reading::Generous, scope))
    }

    pub fn reads_path(&self, path: &PathPattern) -> bool {
        matches!(self.method(), b"GET" | b"HEAD") && self.path().is(path, Reading::Unambiguous)
    }

    /// Whether a browser asks for leave to read this path.
    pub fn asks_to_read(&self, path: &PathPattern) -> bool {
        self.method() == b"OPTIONS" && self.path().is(path, Reading::Unambiguous)
    }

    #[inline(never)]
    pub fn fits(&self, conditions: &Match, reading: Reading, scope: &[Match]) -> bool {
        let Match {
            methods,
            hosts,
            paths,
            prefixes,
            routes,
            ips,
            keys,
            present,
            absent,
        } = conditions;
        let is_present = |key: &KeyId| !self.value(*key, scope).is_empty();
        any_of(methods, |method| {
            self.method().eq_ignore_ascii_case(method.as_bytes())
        }) && any_of(paths, |pattern| self.path().is(pattern, reading))
            && any_of(prefixes, |pattern| {
                self.path().starts_with(pattern, reading)
            })
            && any_of(hosts, |pattern| host_fits(self.host(), pattern))
            && any_of(routes, |route| text_fits(self.route(), route, self.secret))
            && any_of(ips, |network| {
                self.addresses(reading)
                    .is_some_and(|ips| ips.iter().any(|ip| network.contains(ip)))
            })
            && keys.iter().all(|(key, values)| {
                let value = self.value(*key, scope);
                values
                    .iter()
                    .any(|wanted| text_fits(value, wanted, self.secret))
            })
            && present.iter().all(is_present)
            && !absent.iter().any(is_present)
    }

    /// The address as it came, and the IPv4 client in it. Anyone can be the far end of a tunnel, so
    /// the address inside one earns no exception.
    fn addresses(&self, reading: Reading) -> Option<[IpAddr; 2]> {
        let address = self.address()?;
        Some(match reading {
            Reading::Generous => [address, address::client(address)],
            Reading::Unambiguous | Reading::Strict => [address, address::translated(address)],
        })
    }
}

fn any_of<T>(list: &[T], holds: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(holds)
}

fn host_fits(host: &[u8], pattern: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(suffix) => host.len() > suffix.len() && host.ends_with(suffix.as_bytes()),
        None => host == pattern.as_bytes(),
    }
}
