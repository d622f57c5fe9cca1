//! Edits a real position of a view with links. It must be refused, or resume exactly after some item.

#![no_main]

use std::cell::RefCell;
use std::sync::Arc;

use anabranch_fuzz::samples::SAMPLES;
use anabranch_fuzz::*;
use anabranch_types::*;

thread_local! {
    static RIG: RefCell<Stepped> =
        Stepped::open(Arc::new(store_of(SAMPLES[0].clone())), usize::MAX, 1).unwrap().into();
}

libfuzzer_sys::fuzz_target!(|edit: (u8, u8, u8, &str)| {
    let (item, from_end, removed, inserted) = edit;
    RIG.with_borrow_mut(|rig| {
        let view = rig.view("root", Start::Oldest).unwrap();
        let mut text = view[usize::from(item) % view.len()].1.to_string();
        let at = text.len().saturating_sub(from_end.into());
        text.replace_range(at..text.len().min(at + usize::from(removed)), inserted);
        let position = FollowPosition::from(text.as_str());
        match rig.view("root", Start::After(position.clone())) {
            Ok(rest) => {
                // A mark names its item with any page before it. Otherwise the position is that of a
                // page, whose own mark has no checksum until the view has come to a link.
                let marked = view.iter().position(|(item, _)| Some(item.mark) == position.mark());
                let first = marked.map(|last| last + 1).unwrap_or_else(|| {
                    assert!(position.mark().is_none_or(|mark| mark as u32 == 0));
                    view.iter().position(|(_, it)| it.sealed() == position.sealed()).unwrap()
                });
                let expected = &view[first..];
                assert!(rest.iter().map(|it| &it.0).eq(expected.iter().map(|it| &it.0)));
            }
            Err(error) => assert_eq!(*error.kind(), ErrorKind::BadPosition),
        }
    });
});
