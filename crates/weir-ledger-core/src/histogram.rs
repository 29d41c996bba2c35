//! How many rows of a record have each value. Few values differ, so a sorted list will do.

#[derive(Default)]
pub(crate) struct Histogram(Vec<(u64, u64)>);

impl Histogram {
    pub fn add(&mut self, value: u64) {
        match self.place(value) {
            Ok(place) => self.0[place].1 += 1,
            Err(place) => self.0.insert(place, (value, 1)),
        }
    }

    pub fn remove(&mut self, value: u64) {
        if let Ok(place) = self.place(value) {
            self.0[place].1 -= 1;
            if self.0[place].1 == 0 {
                self.0.remove(place);
            }
        }
    }

    /// Each value that some row has, and how many have it.
    pub fn counts(&self) -> &[(u64, u64)] {
        &self.0
    }

    fn place(&self, value: u64) -> Result<usize, usize> {
        self.0.binary_search_by_key(&value, |entry| entry.0)
    }
}
