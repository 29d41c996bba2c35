//! The numbers of a cost's terms.

use weir_policy::JsonTerm;

/// Labels one path of one term.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TermPath {
    term: usize,
    /// Where its numbers are added up, if it leads through an array.
    sum: Option<usize>,
}

impl TermPath {
    pub fn all(terms: &[JsonTerm]) -> impl Iterator<Item = (&[String], Self)> {
        let numbered = terms.iter().enumerate();
        let paths = numbered.flat_map(|(term, it)| it.any.iter().map(move |path| (term, path)));
        paths.scan(0, |sums, (term, path)| {
            let sum = path.iter().any(|name| name == "*").then_some(*sums);
            *sums += usize::from(sum.is_some());
            Some((&path[..], Self { term, sum }))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    /// The greatest number of each term. Usage only grows, and a later event may repeat a field as 0.
    seen: Vec<Option<f64>>,
    /// Within the current document.
    sums: Vec<f64>,
}

fn slot<T: Default + Clone>(list: &mut Vec<T>, index: usize) -> &mut T {
    if index >= list.len() {
        list.resize(index + 1, T::default());
    }
    &mut list[index]
}

impl Terms {
    pub fn begin_document(&mut self) {
        self.sums.clear();
    }

    pub fn record(&mut self, path: TermPath, mut value: f64) {
        if let Some(sum) = path.sum.map(|sum| slot(&mut self.sums, sum)) {
            value = (*sum + value).min(f64::MAX);
            *sum = value;
        }
        let seen = slot(&mut self.seen, path.term);
        *seen = Some(seen.map_or(value, |seen| seen.max(value)));
    }

    pub fn get(&self, term: usize) -> Option<f64> {
        *self.seen.get(term)?
    }

    /// `None` if no term has seen a number.
    pub fn total(&self, times: impl Iterator<Item = f64>) -> Option<f64> {
        let terms = self.seen.iter().zip(times);
        (terms.filter_map(|(number, times)| Some((*number)? * times))).reduce(|sum, it| sum + it)
    }
}
