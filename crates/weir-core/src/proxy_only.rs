//! What only a real proxy uses. The feature `rehearsal` leaves it out of the page's download.

use std::ops::{Deref, DerefMut};

pub(crate) const IS_BUILT: bool = !cfg!(feature = "rehearsal");

#[cfg(not(feature = "rehearsal"))]
const PROOF: Option<Proof> = Some(());
#[cfg(not(feature = "rehearsal"))]
type Proof = ();

#[cfg(feature = "rehearsal")]
const PROOF: Option<Proof> = None;
#[cfg(feature = "rehearsal")]
type Proof = std::convert::Infallible;

/// With that feature it has no value, so the compiler drops all code that needs one.
pub(crate) struct ProxyOnly<T>(Box<T>, Proof);

impl<T> ProxyOnly<T> {
    pub fn new(is_wanted: bool, make: impl FnOnce() -> T) -> Option<Self> {
        let proof = PROOF.filter(|_| is_wanted);
        proof.map(|proof| Self(Box::new(make()), proof))
    }
}

impl<T> Deref for ProxyOnly<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for ProxyOnly<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
