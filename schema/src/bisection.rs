//! Finds the bad rows of a batch that PostgreSQL has refused. `isolate.sql` does so on the server.

/// The parts of a batch that have yet to be tried, in order. It starts as the whole batch.
#[derive(Debug)]
pub struct Bisection<'a, T> {
    /// The next is last.
    parts: Vec<&'a [T]>,
}

impl<'a, T> Bisection<'a, T> {
    /// An empty batch has no part.
    pub fn of(batch: &'a [T]) -> Self {
        Self { parts: if batch.is_empty() { Vec::new() } else { vec![batch] } }
    }

    /// The next part to try.
    pub fn next_part(&mut self) -> Option<&'a [T]> {
        self.parts.pop()
    }

    /// Takes back a part that has failed. If it cannot be split, it is the bad row.
    pub fn split(&mut self, part: &'a [T]) -> Option<&'a T> {
        if let [bad] = part {
            return Some(bad);
        }
        let (first, second) = part.split_at(part.len() / 2);
        self.parts.extend([second, first]);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn good_rows_go_through_in_order_and_bad_ones_are_found() {
        let rows: Vec<u32> = (0..100).collect();
        let is_bad = |row: &u32| [0, 41, 42, 99].contains(row);
        let (mut parts, mut good, mut bad) =
            (Bisection::of(&rows), Vec::<u32>::new(), Vec::<u32>::new());
        while let Some(part) = parts.next_part() {
            if part.iter().any(is_bad) {
                bad.extend(parts.split(part));
            } else {
                good.extend(part);
            }
        }
        assert_eq!((bad, good), rows.into_iter().partition(is_bad));
    }
}
