//! The items of a view as tests compare them.

use anabranch_types::*;

/// An item of a view, without what the order has no say in.
#[derive(Clone, Debug, PartialEq)]
pub struct Shown {
    pub place: Place,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    Record(Offset, Body),
    Report(Report),
}

impl Shown {
    pub fn of(place: &Place, event: &Event) -> Shown {
        let what = match event {
            Event::Record(record) => What::Record(record.offset, record.body.clone()),
            Event::Report(report) => What::Report(report.clone()),
        };
        Shown { place: place.clone(), what }
    }
}

/// Panics at the first item in which a view differs from the model's, and shows those around it.
#[track_caller]
pub fn assert_same(seen: &[Shown], expected: &[Shown], what: &str) {
    let Some(at) =
        (0..seen.len().max(expected.len())).find(|at| seen.get(*at) != expected.get(*at))
    else {
        return;
    };
    let around = |items: &[Shown]| {
        let items = items.iter().enumerate().skip(at.saturating_sub(6)).take(10);
        let line = |(index, Shown { place, what }): (usize, &Shown)| {
            format!("{index} {} {:?} {:.160}\n", place.stream, place.path, format!("{what:?}"))
        };
        items.map(line).collect::<String>()
    };
    let (seen, expected) = (around(seen), around(expected));
    panic!("{what} differs from the model at item {at}\nseen:\n{seen}expected:\n{expected}");
}
